"""Every elementwise function of the Array API standard, on special values and in any layout."""

import operator

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ferrokern as fk
from ferrokern._native import ELEMENTWISE
from support import strategies as draw
from support.compare import assert_kind
from support.dtypes import BFLOAT16, DTYPES, special_values
from support.standard import (
    COMPLEX,
    NUMPY_REALS,
    any_values,
    assert_close,
    assert_equal,
    from_parts,
)

pytestmark = pytest.mark.usefixtures("numpy_does_not_warn")

# The bounds of docs/numerics.md, in epsilons. All other functions give NumPy's bits.
CIRCULAR = ["sin", "cos", "tan", "asin", "acos", "atan"]
HYPERBOLIC = [f"{name}h" for name in CIRCULAR]
OTHERS = ["exp", "expm1", "log", "log1p", "log2", "log10", "atan2", "hypot", "pow", "logaddexp"]
ROUNDED = dict.fromkeys(CIRCULAR + HYPERBOLIC + OTHERS, 4)
ROUNDED_IF_COMPLEX = ["abs", "sqrt", "sign", "reciprocal", "divide", "multiply", "square"]
COMPLEX_BOUND = 8
NAMES = sorted(set(ELEMENTWISE) - {"clip"})


def arity(name):
    return getattr(getattr(np, name), "nin", 1)


def is_inexact(dtype):
    return dtype.kind in "fc" or dtype == BFLOAT16


def reference(name, *operands):
    """NumPy's values, except where the standard has others or NumPy has none."""
    first = operands[0]
    if name in ("round", "ceil", "floor", "trunc") and first.dtype == bool:
        return first.astype(np.int8)
    if name == "reciprocal" and not is_inexact(first.dtype):
        return np.where(abs(first) == 1, first, 0).astype(
            np.result_type(first, np.int8) if first.dtype == bool else first.dtype
        )
    if name == "pow" and np.result_type(*operands).kind == "i":
        base, exponent = operands
        inverse = np.where(abs(base) == 1, base, 0).astype(base.dtype) ** (2 + exponent % 2)
        return np.where(exponent < 0, inverse, base ** np.maximum(exponent, 0))
    expected = getattr(np, name)(*operands)
    if name == "nextafter":  # For two zeros of float16, NumPy gives the first.
        return np.where(operands[0] == operands[1], operands[1], expected).astype(expected.dtype)
    if name == "reciprocal":  # For a complex zero, NumPy's is not its own quotient.
        return 1 / first
    if name == "log1p" and first.dtype.kind == "c":  # NumPy's loses its real part near zero.
        near_zero = np.log1p(first.real * (2 + first.real) + first.imag**2) / 2
        return from_parts(np.where(abs(first) < 0.5, near_zero, expected.real), expected.imag)
    if name == "floor_divide" and is_inexact(expected.dtype):
        a, b = operands
        return np.where(np.isinf(a) | np.isinf(b), a / b, expected).astype(expected.dtype)
    return expected


def check(name, result, *operands):
    __tracebackhide__ = True
    is_complex = any(each.dtype.kind == "c" for each in operands)
    if operands[0].dtype == BFLOAT16 and name != "nextafter":
        expected = reference(name, *(each.astype(np.float32) for each in operands))
        expected = expected if expected.dtype == bool else expected.astype(BFLOAT16)
    else:
        expected = reference(name, *operands)
    is_rounded = name in ROUNDED or (is_complex and name in ROUNDED_IF_COMPLEX)
    if name == "floor_divide" and is_inexact(expected.dtype):
        # A quotient that is too large to have a fraction is only as accurate as a division.
        is_small = abs(expected.astype(float)) < 2**20
        assert_equal(np.asarray(result)[is_small], expected[is_small])
        assert_close(result, expected.astype(float), expected.dtype, 2)
    elif is_rounded and is_inexact(expected.dtype):
        wide = [each.astype(complex if is_complex else float) for each in operands]
        exact = reference(
            name, *(each.astype(np.result_type(each, np.longdouble)) for each in wide)
        )
        bound = COMPLEX_BOUND if is_complex else ROUNDED[name]
        assert_close(result, exact, expected.dtype, bound * conditioning(name, exact, *wide))
    else:
        assert_equal(result, expected, signed_zeros=name not in ("maximum", "minimum", "sign"))


def conditioning(name, exact, *operands):
    """How much these two magnify the rounding of what they compute on the way."""
    if name == "logaddexp":
        return np.fmax(1, np.fmin(abs(np.maximum(*operands)), 1) / abs(exact))
    if name == "pow" and exact.dtype.kind == "c":
        return np.fmax(1, abs(operands[1]) * np.fmax(1, abs(np.log(operands[0]))))
    return 1


def is_defined(name, *operands):
    try:
        reference(name, *(x.astype("f4") if x.dtype == BFLOAT16 else x for x in operands))
    except TypeError:
        return False
    return True


@pytest.mark.parametrize("name", NAMES)
def test_special_and_random_values_of_every_real_dtype(device, name):
    for dtype in DTYPES:
        small = np.arange(-40, 70).astype(dtype)
        values = np.concatenate([special_values(dtype), any_values(60, dtype), small[::3]])
        operands = [values] if arity(name) == 1 else [values[:, None], values]
        ours = [fk.asarray(each, device=device) for each in operands]
        if is_defined(name, *operands):
            check(name, getattr(fk, name)(*ours), *operands)
        else:
            with pytest.raises(TypeError, match=f"{name} is not defined for {dtype}"):
                getattr(fk, name)(*ours)


@pytest.mark.parametrize("name", NAMES)
def test_complex_numbers(device, name):
    for dtype in COMPLEX:
        sizes = [any_values(100, dtype, seed) * 10.0**seed for seed in (0, 1)]
        values = np.concatenate([*sizes, sizes[0] * 1e-5, sizes[0].real.round()]).astype(dtype)
        operands = [values, values[::-1] / 10][: arity(name)]
        ours = [fk.asarray(each, device=device) for each in operands]
        if is_defined(name, *operands):
            check(name, getattr(fk, name)(*ours), *operands)
        else:
            with pytest.raises(TypeError, match=f"{name} is not defined for {dtype}.*a"):
                getattr(fk, name)(*ours)


@pytest.mark.parametrize("name", [*CIRCULAR, *HYPERBOLIC, "abs", "sqrt", "exp", "log", "log10"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_special_cases_and_branch_cuts_of_complex_functions(device, name, dtype):
    parts = np.concatenate([special_values(np.dtype(dtype)), dtype([89, -89, 710, 1e-20])])
    values = from_parts(parts[:, None], parts)
    result = getattr(fk, name)(fk.asarray(values, device=device)).numpy()
    exact = getattr(np, name)(values.astype(np.clongdouble))
    # Beside a NaN, the C standard leaves the sign of an infinity open.
    for each in (result, exact):
        if each.dtype.kind == "c":
            each.real[np.isnan(each.imag)] = abs(each.real[np.isnan(each.imag)])
            each.imag[np.isnan(each.real)] = abs(each.imag[np.isnan(each.real)])
    assert_close(result, exact, result.dtype, COMPLEX_BOUND)
    is_finite = np.isfinite(values) & ~np.isnan(exact)
    for part in (np.real, np.imag):
        assert (np.signbit(part(result)) == np.signbit(part(exact)))[is_finite].all()


@given(data=st.data())
@draw.more_examples
def test_any_function_on_any_layouts_and_dtypes(device, data):
    name, shape = data.draw(st.sampled_from(NAMES)), data.draw(draw.shapes(max_size=600))
    operands = [
        any_values(
            data.draw(draw.broadcasting_to(shape)),
            data.draw(st.sampled_from(NUMPY_REALS + COMPLEX)),
            data.draw(draw.seeds),
        )
        for _ in range(arity(name))
    ]
    operands = [np.asarray(x % 9, x.dtype) if x.dtype.kind in "iu" else x for x in operands]
    ours = [data.draw(draw.layouts)(each, device) for each in operands]
    if is_defined(name, *operands):
        result = getattr(fk, name)(*ours, device=device)
        assert_kind(result, ours, device)
        check(name, result, *operands)


@pytest.mark.parametrize("dtype", ["uint8", "float16", "float32", "int64", "complex128"])
def test_where_and_clip_on_whole_blocks_and_in_place(device, dtype):
    a, b = (any_values(9001, dtype, seed, specials=True) for seed in (1, 2))
    mask = any_values(9001, bool)
    x, y, condition = (fk.asarray(each, device=device) for each in (a, b, mask))
    assert_equal(fk.where(condition, x, y), np.where(mask, a, b))
    assert_equal(fk.where(y[:50, None], 1, x[:70]), np.where(b[:50, None], 1, a[:70]))
    if dtype != "complex128":
        assert_equal(fk.clip(x, y, 3), np.clip(a, b, 3), signed_zeros=False)
    assert fk.where(condition, 0, x, out=x) is x
    assert_equal(x, np.where(mask, 0, a))


@pytest.mark.parametrize("dtype", COMPLEX)
def test_a_complex_quotient_neither_overflows_nor_underflows_on_the_way(device, dtype):
    limits = np.finfo(dtype)
    sizes = np.array([2 ** np.float64(limits.maxexp - 3), limits.smallest_subnormal], limits.dtype)
    a, b = (
        fk.asarray(from_parts(x * sizes, y * sizes), device=device) for x, y in [(7, 6), (2, 1)]
    )
    assert (a / b).tolist() == [4 + 1j] * 2


def test_the_sign_of_a_number_with_a_nan_is_nan(device):
    signs = fk.sign(fk.asarray([complex(np.inf, np.nan), complex(np.nan, -np.inf)], device=device))
    assert np.isnan(signs.numpy().view(float)).all()


def test_clip_keeps_the_dtype_of_x(device):
    x = fk.asarray([0, 5, 250], fk.uint8, device=device)
    assert_equal(fk.clip(x, -1, 300), x.numpy())
    assert_equal(fk.clip(x, max=fk.asarray([9], device=device)), np.uint8([0, 5, 9]))
    assert_equal(fk.clip(x, 0.5), np.array([0.5, 5, 250]))


OPERATORS = [
    *("floordiv", "mod", "pow", "and_", "or_", "xor", "lshift", "rshift"),
    *("lt", "le", "eq", "ne", "gt", "ge"),
]


@pytest.mark.parametrize("name", OPERATORS)
def test_operators(device, name):
    apply, a, b = getattr(operator, name), np.int16([7, -3, 12, 0]), np.int16([2, 3, 12, 1])
    x, y = (fk.asarray(each, device=device) for each in (a, b))
    for ours, theirs in [((x, y), (a, b)), ((x, 2), (a, 2)), ((5, y), (5, b)), ((a, y), (a, b))]:
        result = apply(*ours)
        assert isinstance(result, fk.Array)
        assert_equal(result, apply(*theirs))
    if in_place := getattr(operator, "i" + name.rstrip("_"), None):
        assert in_place(x, y) is x
        assert_equal(x, apply(a, b))


def test_the_other_operators(device):
    x = fk.asarray([7, -3], device=device)
    assert_equal(~x, np.array([-8, 2]))
    assert_equal(divmod(x, 2), divmod(x.numpy(), 2))
    assert 7 in x
    assert 8 not in x
    assert complex(x[0] * 1j) == 7j
    with pytest.raises(ValueError, match="negative integer powers"):
        x**-1
    with pytest.raises(TypeError):
        pow(x, 2, 5)


@pytest.mark.parametrize("dtype", [fk.float32, fk.float64])
def test_powers_that_are_whole_numbers_are_exact(device, dtype):
    bases, exponents = np.arange(-12, 13, dtype=dtype)[:, None], np.arange(7, dtype=dtype)
    assert_equal(fk.asarray(bases, device=device) ** exponents, bases**exponents)
    values = abs(any_values(500, dtype))
    assert_equal(fk.asarray(values, device=device) ** 2, values * values)
    assert_equal(fk.asarray(values, device=device) ** 0.5, np.sqrt(values))


def test_numpys_floor_divide_keeps_its_own_infinities(device):
    values = np.array([np.inf, -np.inf, 3.0, -3.0, 0.0, np.nan])
    x = fk.asarray(values, device=device)
    assert_equal(np.floor_divide(x[:, None], x), np.floor_divide(values[:, None], values))
    assert (x[:4] // x[2]).tolist() == [np.inf, -np.inf, 1, -1]
