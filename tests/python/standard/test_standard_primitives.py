"""Scans, sorts and masks, at sizes around their tiles."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ferrokern as fk
from support import strategies as draw
from support.dtypes import BFLOAT16
from support.standard import (
    COMPLEX,
    NUMPY_REALS,
    any_values,
    assert_close,
    assert_equal,
    few_values,
)

any_dtypes = st.sampled_from(NUMPY_REALS + COMPLEX)


@pytest.mark.parametrize("shape", [(20001,), (3, 9001), (700, 13), (2, 4096), (9000, 1)], ids=str)
@pytest.mark.parametrize("dtype", ["int8", "float32", "float64"])
def test_cumulative_sums_within_and_across_tiles(device, shape, dtype):
    values = few_values(shape, dtype)
    assert_equal(fk.cumulative_sum(fk.asarray(values, device=device), axis=-1), values.cumsum(-1))


@pytest.mark.parametrize("dtype", ["uint8", "float32", "complex64"])
def test_cumulative_products_across_tiles(device, dtype):
    factors = {"uint8": [1, 3, 5], "float32": [1, -1], "complex64": [1, 1j, -1]}[dtype]
    values = np.random.default_rng(0).choice(factors, (5001, 2)).astype(dtype)
    result = fk.cumulative_prod(fk.asarray(values, device=device), axis=0)
    assert_equal(result, values.cumprod(0), signed_zeros=False)


def test_a_row_that_spans_groups_of_tiles(device):
    values = few_values((2, 255 * 2048 // 2 + 5000), "int16")
    assert_equal(fk.cumulative_sum(fk.asarray(values, device=device), axis=1), values.cumsum(1))


@pytest.mark.gpu
@pytest.mark.parametrize("shape", [(2**25 + 3,), (5, 2**22 + 1)], ids=str)
def test_a_long_scan_is_accurate_and_has_the_same_bits_in_every_run(shape):
    values = np.random.default_rng(0).random(shape, np.float32)
    x = fk.asarray(values, device="cuda")
    first = fk.cumulative_sum(x, axis=-1)
    assert_close(first, values.cumsum(-1, np.float64), first.dtype, 16)
    for _ in range(20):
        assert fk.all(fk.cumulative_sum(x, axis=-1) == first)


def check_sorts(x, values, axis, descending):
    __tracebackhide__ = True
    order = np.argsort(np.flip(values, axis) if descending else values, axis, stable=True)
    if descending:
        order = values.shape[axis] - 1 - np.flip(order, axis)
    assert_equal(fk.argsort(x, axis=axis, descending=descending), order)
    assert_equal(
        fk.sort(x, axis=axis, descending=descending), np.take_along_axis(values, order, axis)
    )


@draw.few_examples
@given(data=st.data())
def test_sorts_of_any_dtype_and_layout_are_stable(device, data):
    shape, dtype = data.draw(draw.shapes(min_rank=1)), data.draw(any_dtypes)
    values = any_values(shape, dtype, data.draw(draw.seeds), specials=True)
    axis = data.draw(st.integers(-len(shape), len(shape) - 1))
    check_sorts(
        data.draw(draw.device_layouts)(values, device), values, axis, data.draw(st.booleans())
    )


@pytest.mark.parametrize(
    ("shape", "dtype"),
    [
        *(((2, 4099), dtype) for dtype in ("bool", "int8", "float16", "float32")),
        ((2051,), "float64"),
        ((4096,), "int32"),
        ((1500, 3), "uint16"),
        ((5, 1000), "int64"),
    ],
    ids=str,
)
def test_sorts_around_a_tile(device, shape, dtype):
    values = any_values(shape, dtype, specials=True)
    check_sorts(fk.asarray(values, device=device), values, -1, descending=dtype == "float16")


@pytest.mark.gpu
@pytest.mark.parametrize("shape", [(3_000_001,), (300, 4096), (7, 100_003), (100_000, 9)], ids=str)
@pytest.mark.parametrize("dtype", ["uint8", "int16", "float32", "float64"])
def test_large_sorts(shape, dtype):
    values = any_values(shape, dtype, specials=True)
    check_sorts(fk.asarray(values, device="cuda"), values, -1, descending=dtype == "int16")


def test_bfloat16_is_sorted_by_its_values(device):
    values = any_values(200, BFLOAT16, specials=True)
    order = np.argsort(values.astype(np.float32), stable=True)
    assert_equal(fk.argsort(fk.asarray(values, device=device)), order)


@draw.few_examples
@given(
    dtypes=st.tuples(*[st.sampled_from(NUMPY_REALS)] * 2), side=st.sampled_from(["left", "right"])
)
def test_searchsorted(device, dtypes, side):
    known, wanted = (any_values((9, 7), dtype, specials=True) for dtype in dtypes)
    known = known.ravel()
    x, order = fk.asarray(known, device=device), np.argsort(known)
    expected = np.searchsorted(known, wanted, side, order)
    assert_equal(fk.searchsorted(x, wanted, side=side, sorter=order), expected)
    assert_equal(fk.searchsorted(x[:0], wanted), np.zeros_like(expected))


@pytest.mark.parametrize("dtype", ["bool", "float16", "float32", "int64", "complex128"])
@pytest.mark.parametrize("share", [0, 0.3, 1])
def test_masks_across_tiles(device, dtype, share):
    values, mask = any_values((3, 3001), dtype), np.random.default_rng(0).random((3, 3001)) < share
    assert_equal(fk.asarray(values, device=device)[fk.asarray(mask, device=device)], values[mask])


def test_any_byte_but_zero_is_true(device):
    mask = fk.asarray([0, 2, 1, 0, 255], fk.uint8, device=device).view(bool)
    assert fk.nonzero(mask)[0].tolist() == [1, 2, 4]
    assert fk.argsort(mask).tolist() == [0, 3, 1, 2, 4]
    assert fk.cumulative_sum(mask).tolist() == [0, 1, 2, 2, 3]
    assert (~mask).tolist() == [True, False, False, True, False]
    assert fk.where(mask, 1, 0).tolist() == [0, 1, 1, 0, 1]


def test_each_nan_is_distinct_but_not_for_numpy(device):
    x = fk.asarray([np.nan, 0.0, 1.0, -0.0, np.nan], device=device)
    assert_equal(fk.unique_counts(x), (np.array([0, 1, np.nan, np.nan]), np.array([2, 1, 1, 1])))
    assert_equal(np.unique(x, return_counts=True), (np.array([0, 1, np.nan]), np.array([2, 1, 2])))


def test_a_graph_replays_the_primitives_that_need_no_wait(device):
    x, indices = fk.zeros(5000, device=device), fk.asarray([4, -1, 4], device=device)
    with fk.Stream(device), fk.Graph() as graph:
        x[x < 0] = 0
        sums = fk.cumulative_sum(x)
        picked = fk.sort(x[:100])[indices]
        x[indices] = picked + fk.arange(3, device=device)
    for seed in (1, 2):
        values = few_values((5000,), "float64", seed) - 1
        x[...] = values
        graph.replay()
        values = np.maximum(values, 0)
        assert_equal(sums, values.cumsum())
        values[[4, -1, 4]] = np.sort(values[:100])[[4, -1, 4]] + np.arange(3)
        assert_equal(x, values)


@pytest.mark.parametrize("call", [lambda x: x[x > 0], fk.nonzero, fk.unique_values])
def test_what_waits_for_its_size_says_so_in_a_graph(device, call):
    x = fk.ones(4, device=device)
    with pytest.raises(ValueError, match="wait for the size"), fk.Stream(device), fk.Graph():
        call(x)


@pytest.mark.gpu
def test_more_than_2_to_the_31_elements():
    count = 2**31 + 4099
    if fk.memory_info("cuda").free < 16 * count:
        pytest.skip("the card has too little memory")
    x = fk.zeros(count, fk.float32, device="cuda")
    places = fk.asarray([5, 2**31 + 7, -1], device="cuda")
    x[places] = fk.asarray([1, 2, 4], fk.float32, device="cuda")
    assert x[x > 0].tolist() == x[places].tolist() == [1, 2, 4]
    assert fk.nonzero(x)[0].tolist() == [5, 2**31 + 7, count - 1]
    assert fk.cumulative_sum(x)[places].tolist() == [1, 3, 7]
    assert float(fk.var(x)) == pytest.approx(21 / count, rel=1e-6)
    del x
    fk.empty_cache("cuda")
