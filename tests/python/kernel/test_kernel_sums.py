"""`Sums`, operands from registers or of one row, and stores from a matrix to a `Scatter`."""

import functools

import numpy as np
import pytest

import ferrokern as fk
from support.compare import assert_same
from support.kernels import KERNELS, every_form, panic_of
from support.layouts import DEVICE, HOST, PADDED, SHIFTED, TRANSPOSED


@functools.cache
def kernels():
    return fk.load(KERNELS / "sums.rs")


def noise(shape, dtype=np.float16):
    """Small integers, whose sums are exact in any order."""
    return np.random.default_rng(shape).integers(-3, 4, shape).astype(dtype)


@every_form
@pytest.mark.parametrize("layout", [DEVICE, HOST, PADDED, SHIFTED, TRANSPOSED])
def test_splits_add_up_in_any_layout_and_nothing_else_is_written(target, layout):
    a, b, old = noise((2, 260, 40)), noise((2, 40, 100)), noise((2, 260, 100), np.float32)
    out, buffer = layout.with_buffer(old, target)
    kernels().split_k(a, b, 0, out, device=target)
    expected = layout.with_buffer(old + a.astype(np.float32) @ b, target)[1]
    assert_same(np.asarray(buffer), np.asarray(expected), signed_zeros=False)


@pytest.mark.parametrize("grid", [1, 5, 200])
@pytest.mark.parametrize("shape", [(3, 600, 50, 7), (0, 5, 5, 5), (1, 0, 5, 5), (1, 5, 0, 5)])
def test_any_grid_takes_each_split_once(place, grid, shape):
    batch, rows, depth, columns = shape
    a, b = np.ones((batch, rows, depth), np.float16), np.ones((batch, depth, columns), np.float16)
    out = np.zeros((batch, rows, columns), np.float32)
    kernels().split_k(a, b, 0, out, device=place, grid=grid)
    assert_same(out, np.full_like(out, depth))


def test_too_many_splits_are_a_panic(device):
    a, out = noise((2, 1, 1)), np.zeros((2, 1, 1), np.float32)
    panic = panic_of(kernels().split_k, a, a, 2**30, out, device=device)
    assert panic.message == f"{2**30 + 1} splits of each tile are too many"


def gram_arguments(at):
    outputs = [np.full(shape, 7, np.float32) for shape in [(384, 128), (300, 3), (140, 136)]]
    return noise((384, 128), np.int8), noise((2, 120)), at, *outputs


@every_form
@pytest.mark.parametrize("at", [(0, 0), (30, 12), (140, 0), (2**32, 0), (0, 2**40)], ids=str)
def test_a_matrix_becomes_an_operand_and_is_added_where_it_fits(target, at):
    x, bias, _, out, totals, grams = arguments = gram_arguments(at)
    kernels().gram(*arguments, device=target, grid=2)
    y = x.astype(np.float32) + np.pad(bias[1], (0, 8))
    tiles = y.reshape(3, 128, 128).swapaxes(1, 2)
    assert_same(out, (tiles + tiles.max(1, keepdims=True)).reshape(out.shape), signed_zeros=False)
    assert_same(totals[:, 1], y[:300].sum(1), signed_zeros=False)
    assert (totals[:, ::2] == 7).all()
    expected = np.full_like(grams, 7)
    part = expected[at[0] :, at[1] :][:128, :128]
    part += (y.T @ y)[: len(part), : part.shape[1]]
    assert_same(grams, expected, signed_zeros=False)


def test_an_origin_between_two_chunks_or_before_the_array_is_a_panic(device):
    panic = panic_of(kernels().gram, *gram_arguments((0, 6)), device=device)
    assert panic.message == "a tile starts at column 6, not at a multiple of 4"
    for at in (2**64 - 1, 0), (0, 2**64 - 4):
        panic = panic_of(kernels().gram, *gram_arguments(at), device=device)
        assert panic.message.endswith("cannot start before the array")


def test_neither_the_scratch_nor_the_sums_have_a_race():
    fk.testing.assert_race_free(kernels().gram, *gram_arguments((0, 0)), grid=2)
