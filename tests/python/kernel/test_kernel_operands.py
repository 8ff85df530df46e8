"""Stacked operands, `Operand::take`, and the arithmetic on pairs that unpacks quantised weights."""

import functools

import numpy as np
import pytest

import ferrokern as fk
from support.compare import assert_same
from support.dtypes import BFLOAT16
from support.kernels import KERNELS, assert_place, every_form, panic_of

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


def taken_inputs():
    random = np.random.default_rng(0)
    x = random.integers(0, 2**32, (20, 48, 16), dtype=np.uint32)
    indices = random.integers(0, [16, 48], (64, 32, 2), dtype=np.uint8)
    return x, indices, np.empty((20, 64, 32), np.uint32)


@every_form
def test_take_reads_any_items_of_an_operand(target):
    x, indices, out = taken_inputs()
    kernels().take(x, indices, out, device=target, grid=2)
    assert_same(out, x[:, indices[..., 1], indices[..., 0]])


@every_form
@pytest.mark.parametrize(("axis", "name", "length"), [(0, "row", 16), (1, "column", 48)])
def test_take_checks_its_indices(target, axis, name, length):
    x, indices, out = taken_inputs()
    indices[37, 5, axis] = length
    panic = panic_of(kernels().take, x, indices, out, device=target)
    assert panic.message == f"`take` reads {name} {length} of an operand that has {length}"


def test_a_stage_is_filled_again_only_after_take_has_read_it():
    fk.testing.assert_race_free(kernels().take, *taken_inputs(), grid=1)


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
