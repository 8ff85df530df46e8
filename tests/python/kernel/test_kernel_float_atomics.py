"""Atomic operations on floats give the same on every device, and get the GPU's best instruction."""

import re

import numpy as np
import pytest

import ferrokern as fk
from support.dtypes import BFLOAT16, FLOATS, special_values
from support.kernels import KERNELS, function_in, refused
from support.ptxas import ptxas_report

HALVES = [np.dtype(np.float16), BFLOAT16]
WIDE = [np.dtype(np.float32), np.dtype(np.float64)]


@pytest.fixture(scope="module")
def kernels():
    return fk.load(KERNELS / "float_atomics.rs")


def atomics_in(kernels, name):
    """The kernel's own atomic instructions, without the two that report a panic."""
    found = set(re.findall(r"\s((?:atom|red)\.\S+)", function_in(getattr(kernels, name).ptx, name)))
    return found - {"atom.max.u32", "atom.global.exch.b32"}


def assert_same(found, expected):
    """Any NaN is as good as another, but the signs of zeros count."""
    found, expected = found.astype(np.float64), expected.astype(np.float64)
    np.testing.assert_array_equal(found, expected)
    assert (np.signbit(found) == np.signbit(expected))[~np.isnan(expected)].all()


def all_pairs(values):
    return (axis.ravel() for axis in np.meshgrid(values, values))


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_no_addition_is_lost_and_no_neighbour_changes(kernels, device, dtype):
    # The sums are exact even in bfloat16. As 16-bit floats, the first and the last of them each
    # share a 32-bit word with an element that the kernel does not get.
    values = np.tile(np.array([1, 2, -1, 0.5], dtype), 120)
    memory = fk.asarray(np.array([7, 0, 0, 0, 0, 9], dtype), device=device)
    getattr(kernels, f"scatter_{dtype}")(values, memory[1:5], grid=5, block=64, device=device)
    assert memory.tolist() == [7, 120, 240, -120, 60, 9]


@pytest.mark.parametrize("dtype", HALVES, ids=str)
def test_a_16_bit_addition_rounds_once_in_every_memory(kernels, device, dtype):
    ordinary = np.random.default_rng(0).normal(size=20).astype(dtype)
    old, values = all_pairs(np.concatenate([special_values(dtype), ordinary]))
    cells, out = old.copy(), np.zeros((len(old), 3), dtype)
    getattr(kernels, f"add_{dtype}")(values, cells, out, grid=4, device=device)
    with np.errstate(all="ignore"):
        expected = (old.astype(np.float64) + values.astype(np.float64)).astype(dtype)
    assert_same(out[:, 0], old)
    for sums in (cells, out[:, 1], out[:, 2]):
        assert_same(sums, expected)


def test_a_16_bit_atomic_takes_only_its_own_dtype(kernels):
    with refused(TypeError, "sums", "AtomicBF16|bfloat16", "float16"):
        kernels.scatter_bfloat16(np.ones(2, BFLOAT16), np.ones(2, np.float16), grid=1, device="cpu")


@pytest.mark.parametrize("dtype", WIDE, ids=str)
def test_maximum_and_minimum_order_zeros_and_nans(kernels, device, dtype):
    old, values = all_pairs(np.append(special_values(dtype), dtype.type(-np.nan)))
    cells = np.stack([old, old], 1)
    returned = np.zeros_like(cells)
    getattr(kernels, f"extremes_{dtype}")(values, cells, returned, device=device)

    def rank(x):
        sign = np.copysign(1, x)
        return (sign, 0, 0) if np.isnan(x) else (0, x, sign)

    expected = [
        [new if np.isnan(new) else choose(stored, new, key=rank) for choose in (max, min)]
        for stored, new in zip(old, values, strict=True)
    ]
    assert_same(cells, np.array(expected))
    assert returned.tobytes() == np.stack([old, old], 1).tobytes()


@pytest.mark.parametrize("special", [0.0, np.nan, -np.nan], ids=["none", "nan", "negative nan"])
def test_many_threads_find_the_extremes(kernels, device, special):
    values = np.random.default_rng(0).normal(size=5000).astype(np.float32)
    values[1234] = special
    extremes, count = np.array([-np.inf, np.inf], np.float32), np.zeros(1, np.uint64)
    kernels.summarise(values, extremes, count, grid=8, block=64, device=device)
    assert_same(extremes, np.array([values.max(), values.min()]))
    assert count[0] == len(values)


def test_an_atomic_whose_result_is_unused_is_a_reduction(kernels):
    assert atomics_in(kernels, "scatter_float32") == {"red.global.add.f32"}
    assert atomics_in(kernels, "scatter_float64") == {"red.global.add.f64"}
    assert atomics_in(kernels, "scatter_float16") == {"red.global.add.noftz.f16"}
    operations = ["max.s32", "max.u32", "min.s32", "min.u32", "add.u64"]
    assert atomics_in(kernels, "summarise") == {f"red.global.{name}" for name in operations}


def test_an_atomic_before_a_fence_still_reads(kernels):
    # The result of the addition in shared memory is unused.
    assert atomics_in(kernels, "add_float32") >= {"atom.global.add.f32", "atom.shared.add.f32"}


@pytest.mark.parametrize("is_global", [False, True])
def test_an_address_in_either_space_stays_generic(kernels, device, is_global):
    assert atomics_in(kernels, "add_in_either") == {"atom.add.f32"}
    cells = np.zeros(1, np.float32)
    kernels.add_in_either(is_global, cells, grid=1, device=device)
    assert cells[0] == is_global


@pytest.mark.parametrize("name", ["add_float16", "add_bfloat16"])
def test_a_16_bit_atomic_has_only_instructions_of_16_bits(kernels, tmp_path, name):
    ptx = getattr(kernels, name).ptx
    assert {opcode[-2:] for opcode in atomics_in(kernels, name)} == {"16"}
    (tmp_path / "kernel.ptx").write_text(ptx)
    target = re.search(r"^\.target (\w+)", ptx, re.MULTILINE)[1]
    assert name in ptxas_report(tmp_path / "kernel.ptx", target)
