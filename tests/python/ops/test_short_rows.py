"""Reductions along rows so short that a few threads take several at once."""

import numpy as np
import pytest

import ferrokern as fk
from support.closures import checked_sum, least_negated, norm2
from support.compare import assert_same
from support.devices import on_gpu_kernels
from support.dtypes import DTYPES, FLOATS, non_finite_values, random_values, small_integers
from support.layouts import DEVICE, SHIFTED, STEPPED, Layout, unmergeable
from support.oracle import REDUCTIONS, SEARCHES, check_reduction

pytestmark = on_gpu_kernels

# Around a thread's share of a row, each size of a group of threads, and the longest short row.
WIDTHS = [2, 3, 4, 5, 8, 9, 16, 17, 31, 32, 33, 63, 64, 65]


@pytest.mark.parametrize(("name", "dtype"), [("sum", "int16"), ("argmax", "float32")])
def test_every_width(device, name, dtype):
    for width in range(2, 131):
        values = random_values((67, width), dtype, width)
        check_reduction(name, getattr(fk, name)(DEVICE(values, device), 1), values, 1)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_reduction_with_every_dtype(device, dtype):
    for width in (7, 24):
        values = random_values((40, width), dtype, width, non_finite_values(dtype))
        for name in REDUCTIONS:
            check_reduction(name, getattr(fk, name)(DEVICE(values, device), 1), values, 1)


@pytest.mark.parametrize(("width", "rows_in_a_block"), [(3, 1024), (8, 512), (64, 64)])
def test_counts_of_rows_around_a_block(device, width, rows_in_a_block):
    quarter = rows_in_a_block // 4
    for rows in (2, quarter, quarter + 1, 4 * quarter - 1, 4 * quarter, 9 * quarter + 1):
        values = random_values((rows, width), "int64")
        for layout in (SHIFTED, STEPPED):
            out, buffer = layout.with_buffer(np.zeros(rows, np.int64), device)
            fk.sum(DEVICE(values, device), 1, out=out)
            assert_same(buffer, layout.with_buffer(values.sum(1), device)[1])


@pytest.mark.parametrize("name", SEARCHES)
def test_the_first_index_breaks_ties(device, name):
    for width in WIDTHS:
        # Row i has winners from column i on, and the last row has none.
        wins = ~np.tri(width + 1, width, -1, bool)
        for winner in (1 if name == "argmax" else -1, np.nan):
            values = np.where(wins, winner, 0).astype(np.float32)
            for layout in (DEVICE, Layout(on_device=True, steps=(-1,))):
                result = getattr(fk, name)(layout(values, device), 1)
                assert_same(result, np.arange(width + 1) % width)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_alignment_does_not_change_the_rounding(device, dtype):
    for width in WIDTHS:
        values = random_values((30, width), dtype)
        aligned = fk.sum(DEVICE(values, device), 1)
        check_reduction("sum", aligned, values, 1)
        for margin in (1, 2, 4):
            assert_same(fk.sum(Layout(on_device=True, margin=margin)(values, device), 1), aligned)


def test_more_axes(device):
    values = random_values((3, 5, 7, 2, 6), "int32")
    for x in (DEVICE(values, device), unmergeable(values, device), STEPPED(values, device)):
        check_reduction("argmin", fk.argmin(x, -1), values, -1)
        check_reduction("sum", fk.sum(x, (3, 4), keepdims=True), values, (3, 4), keepdims=True)


def test_closures_see_each_element_once_and_nothing_else(device):
    for width in WIDTHS:
        x = small_integers((70, width), "float64")
        assert_same(norm2(SHIFTED(x, device), 1), np.sum(x * x, 1))
        x = x.astype(np.float32) - 3
        assert_same(least_negated(DEVICE(x, device), 1), np.min(-x, 1))


def test_a_panic_in_a_closure(device):
    x = np.ones((70, 13), np.int32)
    x[-1, -1] = -1
    with pytest.raises(fk.KernelPanic):
        checked_sum(x, 1, device=device)
    assert_same(checked_sum(DEVICE(x, device)[:, :-1], 1), np.full(70, 12, np.int32))
