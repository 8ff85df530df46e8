"""Scans, sorts and selections along the rows of tiles, and sums and scans across blocks."""

import numpy as np
import pytest

import ferrokern as fk
from ferrokern.testing import assert_race_free
from support.compare import assert_same
from support.dtypes import BFLOAT16
from support.kernels import KERNELS, panic_of
from support.layouts import STEPPED

SHAPES = {37: (41, 37), 1300: (3, 1300)}
SCAN_PART = 32768


@pytest.fixture(scope="module")
def kernels():
    return fk.load(KERNELS / "tile_order.rs")


@pytest.fixture
def random():
    return np.random.default_rng(0)


def functions(random, *shape):
    """Pairs `(a, b)` for `x -> a * x + b`. No product of odd factors wraps to zero."""
    return random.integers(0, 2**32, (*shape, 2), np.uint32) | np.uint32([1, 0])


def then(first, second):
    factor, offset = second[..., 0], second[..., 1]
    return np.stack([first[..., 0] * factor, first[..., 1] * factor + offset], axis=-1)


def scanned(items):
    """The inclusive scan along the axis before the pairs, by doubling."""
    items, distance = items.copy(), 1
    while distance < items.shape[-2]:
        items[..., distance:, :] = then(items[..., :-distance, :], items[..., distance:, :])
        distance *= 2
    return items


@pytest.mark.parametrize("width", SHAPES)
def test_a_scan_keeps_the_order_of_each_row(kernels, device, random, width):
    x, start = functions(random, *SHAPES[width]), np.uint32([3, 5])
    out = np.empty((*SHAPES[width], 2, 2), np.uint32)
    getattr(kernels, f"scans_of_{width}")(x, start, out, device=device)
    assert_same(out[:, :, 0], scanned(x))
    assert_same(out[:, :, 1], scanned(np.insert(x, 0, start, axis=1))[:, :-1])


@pytest.mark.parametrize("width", SHAPES)
def test_sorts_and_selections_keep_the_order_of_equal_items(kernels, device, random, width):
    special = [np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0, 1e-45, -1e-45]
    x = random.integers(-9, 9, SHAPES[width]).astype(np.float32)
    x[0], x[1, 10:18], x[2] = -7, special, random.standard_normal(width)
    out = np.empty((*x.shape, 4), np.uint32)
    getattr(kernels, f"orders_of_{width}")(x, out, device=device)

    downwards = width - 1 - np.argsort(x[:, ::-1], kind="stable")[:, ::-1]
    np.testing.assert_array_equal(out[..., 0], downwards)
    np.testing.assert_array_equal(out[:, :5, 1], downwards[:, :5])
    np.testing.assert_array_equal(out[..., 2], np.argsort(~(x > 0), kind="stable"))
    np.testing.assert_array_equal(out[:, 0, 3], (x > 0).sum(axis=1))


def test_the_race_detector_finds_nothing(kernels, random):
    x = random.integers(-9, 9, (2, 37)).astype(np.float32)
    assert_race_free(kernels.orders_of_37, x, np.zeros((*x.shape, 4), np.uint32))


@pytest.mark.parametrize("dtype", [np.int8, BFLOAT16, np.int64], ids=str)
def test_keys_of_each_width_are_sorted_in_place(kernels, device, random, dtype):
    scale = 2**56 if dtype == np.int64 else 1
    x = (random.integers(-128, 128, (3, 4, 50)) * scale).astype(dtype)
    expected = np.sort(x.astype(np.int64)).astype(dtype)
    kernels.sort(x, device=device)
    assert_same(x, expected)


@pytest.mark.parametrize("length", [0, 1, SCAN_PART, 2 * SCAN_PART + 4099])
def test_a_whole_array_is_scanned_in_order(kernels, device, random, length):
    x = functions(random, length)
    totals, out = np.empty((-(-length // SCAN_PART), 2), np.uint32), np.empty_like(x)
    kernels.totals(x, totals, device=device)
    kernels.scan(x, totals, out, device=device)
    assert_same(out, scanned(x))


def test_a_scan_says_how_many_totals_it_needs(kernels, device, random):
    x, totals = functions(random, SCAN_PART + 1), functions(random, 1)
    panic = panic_of(kernels.totals, x, totals, device=device)
    assert panic.message == "this scan needs 2 totals, but has 1"


@pytest.mark.parametrize("shape", [(0, 3), (1, 1), (700, 45)])
def test_columns_are_summed_in_bands_with_the_same_bits(kernels, device, random, shape):
    x = random.random(shape, np.float32)

    def total(device):
        bands, sums = np.empty((4, shape[1]), np.float32), np.empty((1, shape[1]), np.float32)
        kernels.column_sums(STEPPED(x, device), bands, device=device)
        kernels.column_sums(bands, sums, device=device)
        return sums[0]

    np.testing.assert_allclose(total(device), x.sum(axis=0, dtype=np.float64), rtol=1e-6)
    assert_same(total(device), total("cpu"))


@pytest.mark.parametrize("mask", [0xFFFF_FFFF, 0xFFFF_0301, 0xFFFF_0000], ids=hex)
def test_passes_by_digits_make_a_stable_radix_sort(kernels, device, random, mask):
    x = random.integers(0, 2**32, (2, 768), np.uint32) & np.uint32(mask)
    out, starts = np.empty_like(x), np.empty((2, 256), np.uint32)
    kernels.two_digits(x, out, starts, device=device)
    assert_same(out, np.take_along_axis(x, np.argsort(x & 0xFFFF, stable=True), 1))
    is_before = (x >> 8 & 0xFF)[:, None] < np.arange(256)[:, None]
    assert_same(starts, is_before.sum(2, np.uint32))


def test_a_sort_by_digits_has_no_race(kernels, random):
    x = random.integers(0, 700, 768, np.uint32)
    assert_race_free(kernels.two_digits, x, np.empty_like(x), np.empty(256, np.uint32))


def test_a_negative_index_counts_from_the_end(kernels, device):
    x, out = np.uint32([5, 6, 7]), np.empty(4, np.uint32)
    kernels.pick(x, np.int64([-3, -1, 0, 2]), out, device=device)
    assert out.tolist() == [5, 7, 5, 7]
    for bad in (3, -4, -(2**63)):
        with pytest.raises(fk.KernelPanic, match=f"index {bad} is out of bounds .* size 3"):
            kernels.pick(x, np.int64([0, 0, bad, 0]), out, device=device)
