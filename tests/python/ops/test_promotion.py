"""NumPy 2's promotion, on every pair of dtypes and with every kind of scalar."""

import numpy as np
import pytest

import ferrokern as fk
from support.compare import assert_same
from support.dtypes import BFLOAT16, DTYPES, INTEGERS, is_float, random_values, special_values
from support.oracle import BINARY, check_elementwise, check_matmul, is_defined

each_dtype = pytest.mark.parametrize("dtype", DTYPES, ids=str)


@each_dtype
@pytest.mark.parametrize("name", BINARY)
def test_every_pair_of_dtypes(device, name, dtype):
    a = special_values(dtype)[:, None]
    for other in DTYPES:
        if is_defined(name, dtype, other):
            b = special_values(other)
            check_elementwise(name, getattr(fk, name)(a, b, device=device), a, b)


@each_dtype
def test_every_pair_of_dtypes_in_matmul(device, dtype):
    a = random_values((3, 4), dtype, 1)
    for other in DTYPES:
        b = random_values((4, 2), other, 2)
        check_matmul(fk.matmul(a, b, device=device), a, b)


@each_dtype
@pytest.mark.parametrize("name", BINARY)
def test_python_numbers_take_the_dtype_of_the_array(device, name, dtype):
    values = special_values(dtype)
    x = fk.asarray(values, device=device)
    for number in (True, 3, 0.1, -0.0, float("inf"), float("nan")):
        if is_defined(name, dtype, np.dtype(type(number))):
            # Spelled out, so that the oracle does not depend on the release of ml_dtypes.
            weak = dtype.type(number) if dtype == BFLOAT16 else number
            check_elementwise(name, getattr(fk, name)(x, number), values, weak)
            check_elementwise(name, getattr(fk, name)(number, x), weak, values)


@each_dtype
def test_numpy_scalars_and_arrays_without_axes_count_as_arrays(device, dtype):
    values = special_values(dtype)
    x = fk.asarray(values, device=device)
    for other in DTYPES:
        scalar = other.type(3)
        for operand in (scalar, np.array(scalar), fk.asarray(scalar, device=device)):
            check_elementwise("add", fk.add(x, operand), values, scalar)


@pytest.mark.parametrize("a", [True, 7, 2.5])
@pytest.mark.parametrize("b", [True, -2, 0.5])
def test_two_python_numbers(device, a, b):
    for name in ("add", "divide", "maximum"):
        check_elementwise(name, getattr(fk, name)(a, b, device=device), a, b)


def test_a_list_is_an_array_and_not_a_weak_number(device):
    x = np.int8([1, 2])
    assert_same(fk.add(x, [300], device=device), np.int64([301, 302]))
    assert_same(fk.add(np.float32([1]), [0.5], device=device), np.float64([1.5]))


@pytest.mark.parametrize("dtype", INTEGERS, ids=str)
def test_a_python_integer_must_fit(device, dtype):
    info, zeros = np.iinfo(dtype), fk.zeros(2, dtype, device=device)
    for limit in (info.min, info.max):
        assert (zeros + limit).tolist() == [limit, limit]
    for beyond in (info.min - 1, info.max + 1, 2**200, -(2**200)):
        with pytest.raises(OverflowError, match=dtype.name):
            fk.add(zeros, beyond)
        with pytest.raises(OverflowError, match=dtype.name):
            fk.maximum(beyond, zeros[:0])


def test_division_takes_any_python_integer(device):
    x = np.int8([1, -128])
    assert_same(fk.divide(x, 1000, device=device), x / 1000)


@pytest.mark.parametrize("number", [2**63, 2**100, -(2**200), 1e300])
def test_floats_take_numbers_of_any_size(device, number):
    for dtype in filter(is_float, DTYPES):
        with np.errstate(over="ignore"):
            expected = np.array([float(number)]).astype(dtype)
        assert_same(fk.add(np.zeros(1, dtype), number, device=device), expected)


def test_an_integer_beyond_float64_overflows(device):
    with pytest.raises(OverflowError):
        fk.add(np.zeros(1), 10**400, device=device)


def test_integers_wrap(device):
    assert fk.add(np.int8([127]), 1, device=device).tolist() == [-128]
    assert fk.subtract(np.uint8([0]), 1, device=device).tolist() == [255]
    assert fk.abs(np.int64([-(2**63)]), device=device).tolist() == [-(2**63)]
    assert fk.sum(np.int64([2**63 - 1, 1]), device=device) == -(2**63)


@pytest.mark.parametrize("alias", [np.longlong, np.ulonglong, np.intc, np.intp])
def test_c_names_for_the_same_dtypes(device, alias):
    x = np.arange(3, dtype=alias)
    assert_same(fk.add(x, x, device=device), x + x)
