"""Elementwise functions against NumPy."""

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import ferrokern as fk
from support import strategies
from support.compare import assert_kind, assert_same
from support.dtypes import DTYPES, FLOATS, random_values, special_values
from support.layouts import DEVICE, LAYOUTS, PADDED, STEPPED, unmergeable
from support.oracle import BINARY, TRANSCENDENTAL, UNARY, check_elementwise, is_defined


def with_each_dtype(names):
    return [
        pytest.param(name, dtype, id=f"{name}-{dtype}")
        for name in names
        for dtype in DTYPES
        if is_defined(name, dtype)
    ]


@pytest.mark.parametrize("name", BINARY)
@given(data=st.data(), shape=strategies.shapes(), dtype=strategies.dtypes)
def test_binary_functions_match_numpy(device, name, data, shape, dtype):
    dtypes = [dtype, data.draw(st.just(dtype) | strategies.dtypes)]
    assume(is_defined(name, *dtypes))
    values = [
        data.draw(strategies.values(data.draw(strategies.broadcasting_to(shape)), dtype))
        for dtype in dtypes
    ]
    operands = [data.draw(strategies.layouts)(each, device) for each in values]

    result = getattr(fk, name)(*operands, device=device)

    assert_kind(result, operands, device)
    check_elementwise(name, result, *values)
    for operand, before in zip(operands, values, strict=True):
        assert_same(operand, before)


@pytest.mark.parametrize("name", UNARY)
@given(st.data(), strategies.shapes(), strategies.dtypes, strategies.layouts)
def test_unary_functions_match_numpy(device, name, data, shape, dtype, layout):
    assume(is_defined(name, dtype))
    values = data.draw(strategies.values(shape, dtype))
    x = layout(values, device)

    result = getattr(fk, name)(x, device=device)

    assert_kind(result, [x], device)
    check_elementwise(name, result, values)


@pytest.mark.parametrize(("name", "dtype"), with_each_dtype(BINARY))
def test_every_pair_of_special_values(device, name, dtype):
    a, b = (grid.ravel() for grid in np.meshgrid(special_values(dtype), special_values(dtype)))
    for layout in (DEVICE, STEPPED):
        check_elementwise(name, getattr(fk, name)(layout(a, device), layout(b, device)), a, b)


@pytest.mark.parametrize(("name", "dtype"), with_each_dtype(UNARY))
def test_every_special_value(device, name, dtype):
    x = np.concatenate([special_values(dtype), random_values(50, dtype)])
    for layout in (DEVICE, STEPPED):
        check_elementwise(name, getattr(fk, name)(layout(x, device)), x)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("name", ["sqrt", "square", *TRANSCENDENTAL])
def test_accuracy_over_the_whole_range(device, name, dtype):
    if dtype.itemsize == 2:
        x = np.arange(2**16, dtype=np.uint16).view(dtype)
    else:
        any_bits = random_values(5000, f"u{dtype.itemsize}").view(dtype)
        near = random_values(5000, dtype)
        x = np.concatenate([any_bits, near, near / 1000, 1 + near / 1000, near * 30, near * 300])
    check_elementwise(name, getattr(fk, name)(x, device=device), x)


@pytest.mark.parametrize("dtype", ["uint8", "float16", "float32", "int64"])
def test_lengths_around_a_vector_and_a_block(device, dtype):
    edges = [bytes_ // np.dtype(dtype).itemsize for bytes_ in (16, 4096, 8192, 3 * 8192)]
    for length in (edge + offset for edge in edges for offset in (-1, 0, 1)):
        a, b = random_values(length, dtype, 1), random_values(length, dtype, 2)
        for name, values in (("add", [a, b]), ("square", [a])):
            out, buffer = PADDED.with_buffer(np.zeros_like(a), device)
            getattr(fk, name)(*(DEVICE(each, device) for each in values), out=out)
            assert_same(buffer, PADDED.with_buffer(getattr(np, name)(*values), device)[1])


@pytest.mark.parametrize("dtype", ["int8", "float16", "float32", "float64"])
def test_slices_at_every_alignment(device, dtype):
    values = random_values(100, dtype)
    x = fk.asarray(values, device=device)
    for i in range(17):
        for j in (0, i, i + 2):
            assert_same(x[i : i + 64] + x[j : j + 64], values[i : i + 64] + values[j : j + 64])


@pytest.mark.parametrize("layout", LAYOUTS)
def test_arrays_of_many_blocks(device, layout):
    a, b = random_values((300, 452), "float32", 1), random_values(452, "int16", 2)
    assert_same(fk.multiply(LAYOUTS[layout](a, device), b, device=device), a * b)


def test_broadcast_views_are_read_only_inputs(device):
    rows = np.broadcast_to(np.arange(5.0), (3, 4, 5))
    columns = np.broadcast_to(np.arange(8.0)[::-2, None], (3, 4, 5))
    one = np.broadcast_to(np.float64(7), (3, 4, 5))
    assert_same(fk.subtract(rows, columns, device=device), rows - columns)
    assert_same(fk.negative(one, device=device), -one)


def test_inputs_that_overlap_themselves(device):
    windows = np.lib.stride_tricks.sliding_window_view(np.arange(40), 7)
    assert_same(fk.square(windows, device=device), windows**2)


def test_a_field_of_a_packed_record(device):
    records = np.zeros(37, "u1,f8")
    records["f0"], records["f1"] = 9, np.arange(37)
    fk.add(records["f1"], records["f0"], out=records["f1"], device=device)
    assert records.tolist() == [(9, i + 9.0) for i in range(37)]


@pytest.mark.parametrize("name", [name for name in BINARY if is_defined(name, np.dtype(bool))])
def test_any_byte_but_zero_is_true(device, name):
    a, b = np.meshgrid(*2 * [np.array([0, 1, 2, 128, 255], np.uint8)])
    result = getattr(fk, name)(a.view(bool), b.view(bool), device=device)
    check_elementwise(name, result, a != 0, b != 0)
    assert_same(fk.add(a.view(bool), np.int8(0), device=device), (a != 0).astype(np.int8))


def test_more_axes_than_one_launch_takes(device):
    a = random_values((2,) * 18, "int8")
    assert_same(unmergeable(a, device) + fk.asarray(a, device=device).T, a + a.T)


def test_64_dimensions(device):
    a = random_values((2, 3) + (1,) * 61 + (5,), "int32", 1)
    b = random_values((4,) + (1,) * 30, "int32", 2)
    assert_same(fk.add(a, b, device=device), a + b)
    assert_same(fk.asarray(a, device=device).T * 2, a.T * 2)


def test_64_dimensions_that_are_misaligned(device):
    a = random_values((2,) + (1,) * 62 + (5,), "int32")
    assert_same(fk.negative(LAYOUTS["host-misaligned"](a, device), device=device), -a)


def test_lists_and_numbers_count_as_numpy(device):
    assert_same(fk.add([[1], [2]], (10, 20), device=device), np.array([[11, 21], [12, 22]]))
    assert type(fk.add(1, 2, device=device)) is np.int64
    assert fk.sqrt(6.25, device=device) == 2.5


@pytest.mark.filterwarnings("error")
def test_nothing_warns(device):
    with np.errstate(all="raise"):
        quotients = fk.divide(np.array([1, 0, -1]), 0, device=device)
        overflowed = fk.exp(np.float32([1000]), device=device)
    assert_same(quotients, np.array([np.inf, np.nan, -np.inf]))
    assert_same(overflowed, np.float32([np.inf]))
