"""Operands with their own `__array_ufunc__` or `__array_function__` keep their meaning."""

import operator

import numpy as np
import pytest

import ferrokern as fk
from support.closures import fused, norm2
from support.compare import assert_same
from support.oracle import BINARY, REDUCTIONS, UNARY

OPERATORS = ["add", "sub", "mul", "truediv", "matmul"]
each_operator = pytest.mark.parametrize("name", OPERATORS)
VALUES = np.array([[1.0, 2.0], [3.0, 5.0]])


def fractions(value):
    if isinstance(value, list | tuple):
        return type(value)(map(fractions, value))
    return value.view(np.ndarray) / 100 if isinstance(value, Percent) else value


class Percent(np.ndarray):
    """Like astropy's quantities, it ends in NumPy's own methods, which refuse foreign arrays."""

    def __array_ufunc__(self, ufunc, method, *inputs, **keywords):
        return super().__array_ufunc__(ufunc, method, *fractions(inputs), **keywords)

    def __array_function__(self, function, types, arguments, keywords):
        return super().__array_function__(function, types, fractions(arguments), keywords)

    def __float__(self):
        return float(fractions(self))


class Wrapper:
    """It is no ndarray and has no operators. Like pint's, it forwards other attributes."""

    def __array_ufunc__(self, ufunc, method, *inputs, **keywords):
        return ufunc.__name__, inputs

    def __getattr__(self, name):
        return getattr(VALUES, name)


def percent():
    return np.array([[50.0, 25.0], [200.0, 100.0]]).view(Percent)


@each_operator
def test_operators(device, name):
    apply, x = getattr(operator, name), fk.asarray(VALUES, device=device)
    assert_same(apply(x, percent()), apply(VALUES, fractions(percent())))
    assert_same(apply(percent(), x), apply(fractions(percent()), VALUES))


@each_operator
def test_in_place_operators(device, name):
    x = fk.asarray(VALUES, device=device)
    assert getattr(operator, f"i{name}")(x, percent()) is x
    assert_same(x, getattr(operator, name)(VALUES, fractions(percent())))


def test_an_element_is_assigned_as_a_number(device):
    x = fk.zeros(2, device=device)
    x[0] = percent()[0, 0, ...]
    assert x.tolist() == [0.5, 0]


def test_a_comparison(device):
    total = fk.sum(fk.asarray([0.25, 0.5], device=device))
    assert (total > percent()).tolist() == [[True, True], [False, False]]


@pytest.mark.parametrize("library", [np, fk], ids=["numpy", "ferrokern"])
@pytest.mark.parametrize("name", [*BINARY, "matmul"])
def test_functions_of_two(device, library, name):
    function, x = getattr(library, name), fk.asarray(VALUES, device=device)
    expected = getattr(np, name)(VALUES, fractions(percent()))
    assert_same(function(x, percent()), expected)
    assert function(VALUES, percent(), out=x) is x
    assert_same(x, expected.astype(x.dtype))


@pytest.mark.parametrize("name", UNARY + REDUCTIONS)
def test_functions_of_one(name):
    options = {"axis": 1, "keepdims": True} if name in REDUCTIONS else {}
    expected = getattr(np, name)(fractions(percent()), **options)
    assert_same(getattr(fk, name)(percent(), **options), expected)


@pytest.mark.parametrize(
    "call",
    [np.dot, np.tensordot, lambda *both: np.concatenate(both), lambda *both: np.vstack(both)],
)
def test_numpys_other_functions(device, call):
    x = fk.asarray(VALUES, device=device)
    assert_same(call(x, percent()), call(VALUES, fractions(percent())))
    assert_same(call(percent(), x), call(fractions(percent()), VALUES))


def test_an_output_has_its_say_and_a_refusal_writes_nothing(device):
    class Metres(np.ndarray):
        def __array_ufunc__(self, *_, **__):
            raise ArithmeticError("the units differ")

    x, metres = fk.asarray(VALUES, device=device), np.ones((2, 2)).view(Metres)
    for call in (
        lambda: operator.iadd(x, metres),
        lambda: fk.add(x, x, out=metres),
        lambda: fk.matmul(x, x, out=metres),
        lambda: fk.sum(x, 0, out=metres[0]),
    ):
        with pytest.raises(ArithmeticError, match="units"):
            call()
    assert (x.tolist(), metres.tolist()) == (VALUES.tolist(), [[1, 1], [1, 1]])


@pytest.mark.parametrize("call", [operator.add, operator.iadd, np.add, fk.add])
def test_a_container_gets_our_array_itself(device, call):
    x, wrapper = fk.ones(2, device=device), Wrapper()
    name, (first, second) = call(x, wrapper)
    assert (name, first is x, second is wrapper) == ("add", True, True)


def test_a_container_that_declines_the_ufunc_gets_its_reflected_operator():
    class Declining:
        def __array_ufunc__(self, *_, **__):
            return NotImplemented

        def __radd__(self, other):
            return "theirs"

    assert fk.ones(2) + Declining() == "theirs"


def test_a_container_on_the_left():
    assert (Wrapper() - fk.ones(2))[0] == "subtract"


@pytest.mark.parametrize("base", [object, np.ndarray, list])
def test_a_type_that_refuses_ufuncs(base):
    class Aloof(base):
        __array_ufunc__ = None

        def __radd__(self, other):
            return "theirs"

    x, aloof = fk.ones(2), np.ones(2).view(Aloof) if base is np.ndarray else Aloof()
    assert x + aloof == "theirs"
    for call in operator.iadd, fk.add, np.add:
        with pytest.raises(TypeError, match="does not support ufuncs"):
            call(x, aloof)


def test_closures_refuse_them():
    for call in (
        lambda: fused(VALUES, percent(), 1),
        lambda: fused(VALUES, 1, 1, out=percent()),
        lambda: norm2(percent()),
    ):
        with pytest.raises(TypeError, match=r"Percent.*units"):
            call()
