"""What the tests of the Array API standard share."""

import numpy as np
from hypothesis import strategies as st

import ferrokern as fk
from support.compare import assert_same, to_host
from support.dtypes import BFLOAT16, DTYPES, random_values, special_values

COMPLEX = [np.dtype(np.complex64), np.dtype(np.complex128)]
# NumPy sorts and promotes these by its own rules, which ml_dtypes does not follow for bfloat16.
NUMPY_REALS = [dtype for dtype in DTYPES if dtype != BFLOAT16]
STANDARD = [dtype for dtype in NUMPY_REALS + COMPLEX if dtype != np.float16]

standard_dtypes = st.sampled_from(STANDARD)


def from_parts(real, imaginary):
    """`real + 1j * imaginary` would turn infinities into NaNs, and lose the signs of zeros."""
    real, imaginary = np.broadcast_arrays(real, imaginary)
    values = np.empty(real.shape, np.result_type(real, np.complex64))
    values.real, values.imag = real, imaginary
    return values


def any_values(shape, dtype, seed=0, specials=False):
    """As `random_values`, for complex numbers too."""
    dtype = np.dtype(dtype)
    if dtype.kind != "c":
        return random_values(shape, dtype, seed, special_values(dtype) if specials else None)
    part = np.finfo(dtype).dtype
    return from_parts(*(any_values(shape, part, seed + i, specials) for i in (0, 1)))


def few_values(shape, dtype, seed=0):
    """Small whole numbers, so that many are equal, and sums are exact."""
    parts = np.random.default_rng(seed).integers(0, 4, (2, *shape))
    values = parts[0] + 1j * parts[1] if np.dtype(dtype).kind == "c" else parts[0]
    return np.asarray(values).astype(dtype)


def assert_equal(actual, expected, **options):
    """`assert_same` for complex numbers too, and for each of several results."""
    __tracebackhide__ = True
    if isinstance(expected, tuple | list):
        assert len(actual) == len(expected)
        for pair in zip(actual, expected, strict=True):
            assert_equal(*pair, **options)
        return
    actual, expected = to_host(actual), np.asarray(expected)
    assert actual.dtype == expected.dtype
    for part in (np.real, np.imag) if expected.dtype.kind == "c" else (np.asarray,):
        assert_same(part(actual), part(expected), **options)


def assert_close(actual, exact, dtype, epsilons):
    """Within this many epsilons of the magnitude of `exact`, or the same where that is special."""
    __tracebackhide__ = True
    actual, exact, info = to_host(actual), np.asarray(exact), fk.finfo(dtype)
    assert (actual.shape, actual.dtype) == (exact.shape, dtype)
    with np.errstate(all="ignore"):
        rounded = exact.astype(np.complex128 if exact.dtype.kind == "c" else float).astype(dtype)
        actual, rounded = (each.astype(exact.dtype) for each in (actual, rounded))
        finite = [np.where(np.isfinite(part), abs(part), 0) for part in (exact.real, exact.imag)]
        bound = epsilons * info.eps * np.maximum(np.maximum(*finite), info.smallest_normal)
        is_right = np.True_
        for part in (np.real, np.imag):
            found, wanted = part(actual), part(rounded)
            is_near = np.isfinite(wanted) & (abs(found - part(exact)) <= bound)
            is_right &= is_near | (found == wanted) | (np.isnan(found) & np.isnan(wanted))
    wrong = np.flatnonzero(~is_right)
    assert wrong.size == 0, (wrong.size, wrong[:6], actual.flat[wrong[:6]], exact.flat[wrong[:6]])
