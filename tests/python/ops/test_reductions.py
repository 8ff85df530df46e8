"""Reductions against NumPy, and against exact sums where NumPy's stall."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ferrokern as fk
from support import strategies
from support.compare import assert_kind, assert_same
from support.dtypes import DTYPES, FLOATS, non_finite_values, random_values, special_values
from support.layouts import DEVICE, LAYOUTS, SHIFTED, STEPPED, unmergeable
from support.oracle import REDUCTIONS, SEARCHES, check_reduction

each_reduction = pytest.mark.parametrize("name", REDUCTIONS)

# A shape and an axis for each way in which the work is shared out.
CUTS = {
    "short rows": ((300, 3), 1),
    "rows of a warp": ((9, 520), 1),
    "rows of a block": ((3, 5000), 1),
    "split rows": ((2, 140_001), 1),
    "split whole": ((371, 400), None),
    "short columns": ((3, 1030), 0),
    "columns": ((100, 132), 0),
    "split columns": ((700, 131), 0),
    "split narrow columns": ((9000, 3), 0),
    "middle axis": ((5, 300, 12), 1),
    "channels": ((9, 300, 3), 1),
    "split channels": ((8, 40_001, 2), 1),
}


@each_reduction
@strategies.more_examples
@given(st.data(), strategies.shapes(empty=False), strategies.dtypes, strategies.layouts)
def test_reductions_match_numpy(device, name, data, shape, dtype, layout):
    specials = non_finite_values if name in ("sum", "mean") else special_values
    values = data.draw(strategies.values(shape, dtype, specials))
    axis = data.draw(strategies.axes(len(shape), tuples=name not in SEARCHES))
    keepdims = data.draw(st.booleans())
    x = layout(values, device)

    result = getattr(fk, name)(x, axis, keepdims=keepdims, device=device)

    assert_kind(result, [x], device)
    check_reduction(name, result, values, axis, keepdims)


@each_reduction
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_dtype_along_rows_and_split_columns(device, name, dtype):
    values = random_values((2100, 20), dtype)
    x = fk.asarray(values, device=device)
    check_reduction(name, getattr(fk, name)(x, 0), values, 0)
    check_reduction(name, getattr(fk, name)(x[:50], 1), values[:50], 1)


@pytest.mark.parametrize("cut", CUTS)
@pytest.mark.parametrize(
    ("name", "dtype"), [("sum", "uint8"), ("mean", "float32"), ("min", "f2"), ("argmax", "int64")]
)
def test_every_cut_of_the_work(device, name, dtype, cut):
    shape, axis = CUTS[cut]
    values = random_values(shape, dtype)
    for layout in ("device", "device-shifted", "device-stepped"):
        result = getattr(fk, name)(LAYOUTS[layout](values, device), axis)
        check_reduction(name, result, values, axis)


@pytest.mark.parametrize(("name", "dtype"), [("sum", "int16"), ("max", "int8"), ("argmin", "f4")])
@pytest.mark.parametrize("width", [1028, 1030])
def test_every_height_of_a_column_into_any_output(device, name, dtype, width):
    for height, layout in zip(range(2, 35), itertools.cycle([DEVICE, SHIFTED, STEPPED])):
        values = random_values((height, width), dtype, height)
        expected = getattr(np, name)(values, 0)
        out, buffer = layout.with_buffer(np.zeros_like(expected), device)
        getattr(fk, name)(DEVICE(values, device), 0, out=out)
        assert_same(buffer, layout.with_buffer(expected, device)[1])


@pytest.mark.parametrize("height", [23, 100])
def test_so_many_columns_that_few_threads_share_each(device, height):
    values = random_values((height, 2**17 + 4), "int8")
    assert_same(fk.sum(DEVICE(values, device), 0), values.sum(0))


@pytest.mark.parametrize("cut", CUTS)
@pytest.mark.parametrize("name", SEARCHES)
def test_the_first_index_breaks_ties(device, name, cut):
    shape, axis = CUTS[cut]
    draws = np.random.default_rng(0).random(shape)
    # About four of the elements behind each result share the win.
    wins = draws < 4 / (draws.size if axis is None else shape[axis])
    for winner in (1 if name == "argmax" else -1, np.nan):
        values = np.where(wins, winner, 0).astype(np.float32)
        for layout in ("device-transposed", "host-reversed"):
            result = getattr(fk, name)(LAYOUTS[layout](values, device), axis, device=device)
            check_reduction(name, result, values, axis)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_no_value_is_taken_for_a_sentinel(device, dtype):
    values = np.repeat(special_values(dtype)[:, None], 37, axis=1)
    for name in ("min", "max", *SEARCHES):
        check_reduction(name, getattr(fk, name)(values, 1, device=device), values, 1)
        check_reduction(name, getattr(fk, name)(values.T.copy(), 0, device=device), values.T, 0)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_nan_wins(device, dtype):
    x = fk.asarray(np.array([4, np.nan, np.inf, np.nan, -np.inf]).astype(dtype), device=device)
    assert (fk.argmax(x).item(), fk.argmin(x).item()) == (1, 1)
    for reduce in (fk.min, fk.max, fk.sum, fk.mean):
        assert np.isnan(float(reduce(x)))


def test_zeros_of_both_signs_tie(device):
    for zeros in ([0.0, -0.0], [-0.0, 0.0]):
        assert fk.argmax(zeros, device=device) == fk.argmin(zeros, device=device) == 0
    assert_same(fk.sum([-0.0, -0.0], device=device), np.float64(0))


@pytest.mark.parametrize("axis", [0, 1])
def test_accumulators_are_wide_along_every_axis(device, axis):
    def total(value, dtype):
        x = fk.full((5000, 4) if axis == 0 else (4, 5000), value, dtype, device=device)
        return fk.sum(x, axis)

    assert_same(total(200, "uint8"), np.full(4, 1_000_000, np.uint64))
    assert_same(total(-(2**31), "int32"), np.full(4, -5000 * 2**31))
    assert_same(total(True, "bool"), np.full(4, 5000))
    assert_same(total(1, "float16"), np.full(4, 5000, np.float16))


@pytest.mark.parametrize("axis", [None, 0])
def test_long_float32_sums_do_not_drift(device, axis):
    values = np.full((500_000, 2), 0.1, np.float32)
    check_reduction("sum", fk.sum(values, axis, device=device), values, axis)


def test_a_mean_does_not_overflow_where_the_sum_would(device):
    assert fk.mean(np.full(1000, 60000, np.float16), device=device) == 60000
    assert fk.mean(np.full(4, 2**62), device=device) == 2.0**62


@each_reduction
def test_any_byte_but_zero_is_true(device, name):
    raw = np.tile(np.uint8([[2, 255, 1, 128], [0, 2, 255, 0], [7, 1, 0, 9]]), 9)
    for axis in (None, 0, 1):
        result = getattr(fk, name)(raw.view(bool), axis, device=device)
        check_reduction(name, result, raw != 0, axis)


def test_big_endian_values(device):
    assert fk.max(np.array([3, -1, 258], ">i2"), device=device) == 258


@each_reduction
def test_broadcast_inputs(device, name):
    values = np.broadcast_to(random_values((6, 1), "int16"), (5, 6, 70))
    for axis in (None, 0, 1, 2):
        check_reduction(name, getattr(fk, name)(values, axis, device=device), values, axis)


@pytest.mark.parametrize("dtype", ["bool", "uint8", "float16", "float64"])
@pytest.mark.parametrize("name", ["sum", "mean"])
def test_sums_and_means_of_nothing(device, name, dtype):
    values = np.empty((0, 3), dtype)
    for x in (values, fk.asarray(values, device=device)):
        for axis in (None, 0, 1, (), (0, 1)):
            check_reduction(name, getattr(fk, name)(x, axis, device=device), values, axis)


@pytest.mark.parametrize("name", ["min", "max", *SEARCHES])
def test_extremes_of_nothing(device, name):
    x = fk.empty((0, 3), device=device)
    assert_same(getattr(fk, name)(x, 1), getattr(np, name)(np.empty((0, 3)), 1))
    for axis in (None, 0):
        with pytest.raises(ValueError, match=r"\(0, 3\)"):
            getattr(fk, name)(x, axis)


@each_reduction
def test_rank_0_stays_rank_0(device, name):
    value = np.array(5, np.int8)
    for keepdims in (False, True):
        result = getattr(fk, name)(fk.asarray(value, device=device), keepdims=keepdims)
        check_reduction(name, result, value)


@pytest.mark.parametrize(
    ("name", "axis"),
    [("sum", None), ("argmax", None), ("sum", tuple(range(1, 18))), ("max", 17), ("argmin", 0)],
    ids=str,
)
def test_more_axes_than_one_launch_takes(device, name, axis):
    values = random_values((2,) * 18, "int32")
    check_reduction(name, getattr(fk, name)(unmergeable(values, device), axis), values, axis)


@each_reduction
def test_64_dimensions(device, name):
    values = random_values((2, 3) + (1,) * 61 + (5,), "int32")
    for axis in (None, 0, 40, 63, -64) + (() if name in SEARCHES else ((1, 63),)):
        result = getattr(fk, name)(values, axis, keepdims=True, device=device)
        check_reduction(name, result, values, axis, keepdims=True)


def test_numpy_integers_are_axes(device):
    values = np.arange(24).reshape(2, 3, 4)
    assert_same(fk.sum(values, np.int8(-1), device=device), values.sum(-1))
    assert_same(fk.sum(values, axis=(np.int64(0), 2), device=device), values.sum((0, 2)))
