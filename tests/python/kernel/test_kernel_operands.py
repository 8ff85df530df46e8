"""Stacked operands, thin products, and the arithmetic on pairs that unpacks quantised weights."""

import functools

import numpy as np
import pytest

import ferrokern as fk
from support.compare import assert_same
from support.dtypes import BFLOAT16
from support.examples import EXAMPLES
from support.kernels import KERNELS, assert_place, every_form, launched_ptx, panic_of

SOURCE = KERNELS / "operands.rs"


@functools.cache
def kernels():
    return fk.load(SOURCE)


def stacked_inputs():
    """Parts inside the array, across each of its edges, and in none of its matrices."""
    random = np.random.default_rng(0)
    x = random.integers(1, 999, (3, 40, 56), dtype=np.int16)
    origins = random.integers([-1, -20, -2], [4, 44, 4], (40, 4, 3)) * [1, 1, 8]
    origins[0] = [[2, 24, 8], [0, 0, 0], [1, 3, 0], [0, 0, 0]]
    return x, origins, np.empty((40 * 64, 48), np.int16)


@every_form
def test_each_part_of_a_stacked_operand_has_its_own_origin(target):
    x, origins, out = stacked_inputs()
    kernels().stack(x, origins, out, device=target, grid=2)
    padded = np.pad(x, [(1, 1), (20, 20), (16, 16)])
    parts = [padded[i + 1, j + 20 :, k + 16 :][:16, :48] for i, j, k in origins.reshape(-1, 3)]
    assert_same(out, np.concatenate(parts))


def test_the_column_of_every_part_must_be_aligned(device):
    x, origins, out = stacked_inputs()
    origins[20, 3, 2] = 4
    panic = panic_of(kernels().stack, x, origins, out, device=device)
    assert panic.message == "a tile starts at column 4, not at a multiple of 8"
    assert_place(panic, SOURCE, "load(origins)")


def thin_inputs(chunks):
    """Integers, whose sums are exact. The kernel indexes them, so it may ask for no other chunk."""
    random = np.random.default_rng(0)
    x, w = (random.integers(-127, 128, (rows, chunks, 12), dtype=np.int8) for rows in (16, 32))
    return x.astype(np.float16), w, np.empty((16, 32), np.float32)


@every_form
@pytest.mark.parametrize(("rows", "columns"), [(8, 32), (16, 16)])
def test_a_thin_product_is_exact_however_the_warps_share_its_chunks(target, rows, columns):
    for chunks in (0, 4, 36, 164):
        x, w, out = thin_inputs(chunks)
        kernels().thin(x, w, out, M=rows, N=columns, device=target, grid=1)
        assert_same(out, np.einsum("mcl,ncl->mn", x, w, dtype=np.float32))


@every_form
def test_a_panic_in_a_thin_product_is_reported(target):
    thin = functools.partial(kernels().thin, M=16, N=16)
    x, w, out = thin_inputs(100)
    w[5, 41, 7] = -128
    assert panic_of(thin, x, w, out, device=target).message == "a weight broke"
    panic = panic_of(thin, *thin_inputs(6), device=target)
    assert panic.message == "the chunks of a thin product must be a multiple of 4, not 6"
    assert_place(panic, SOURCE, "tile::thin_product")


def test_only_a_thin_product_that_can_panic_looks_for_missing_lanes():
    assert "vote.sync.ballot" in launched_ptx(kernels())
    ptx = launched_ptx(fk.load(EXAMPLES / "int4.rs"))
    assert "mma.sync" in ptx
    assert "vote.sync.ballot" not in ptx


def test_the_warps_of_a_thin_product_add_their_sums_without_a_race():
    fk.testing.assert_race_free(kernels().thin, *thin_inputs(32), M=16, N=16, grid=1)


def mul_add_pairs(operands, device):
    """`operands` has a row of `a`, `b` and `c` for each result."""
    words = np.ascontiguousarray(operands.reshape(-1, 2, 3).swapaxes(1, 2)).view(np.uint32)
    out = np.empty(len(words), np.uint32)
    kernels().mul_add_pairs(words[..., 0], operands.dtype == BFLOAT16, out, device=device)
    return out.view(operands.dtype)


@every_form
@pytest.mark.parametrize("dtype", [np.float16, BFLOAT16])
def test_pairs_are_multiplied_and_added(target, dtype):
    # Every result is exact in float32, and most need rounding to 16 bits.
    operands = (np.random.default_rng(0).integers(-255, 256, (1000, 3)) / 16).astype(dtype)
    subnormal = np.uint16(0x00F0).view(dtype)
    operands[:3] = [[subnormal, 1024, 0], [np.inf, 0, 1], [np.inf, -1, 1]]
    a, b, c = operands.astype(np.float32).T
    with np.errstate(invalid="ignore"):
        assert_same(mul_add_pairs(operands, target), (a * b + c).astype(dtype))


def test_pairs_are_rounded_once(device):
    # 7 * 37 is halfway between two bfloat16, so even the tiniest addend decides.
    operands = np.array([[7, 37, -1e-30], [7, 37, 1e-30]], BFLOAT16)
    assert mul_add_pairs(operands, device).tolist() == [258, 260]
