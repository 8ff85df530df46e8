"""Comparisons element by element, in which a NaN matches only a NaN."""

import numpy as np

import ferrokern as fk
from support.dtypes import is_float


def widened(values):
    """With 64 bits of precision, so that it can judge float64 too."""
    return np.asarray(
        values.astype(np.float64) if is_float(values.dtype) else values, np.longdouble
    )


def to_host(array):
    values = array.numpy() if isinstance(array, fk.Array) else np.asarray(array)
    return values if values.dtype.isnative else values.astype(values.dtype.newbyteorder())


def full_name(device):
    return "cuda:0" if device == "cuda" else device


def assert_same(actual, expected, *, signed_zeros=True):
    """The same shape, dtype and values."""
    __tracebackhide__ = True
    actual, expected = to_host(actual), to_host(expected)
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    if actual.tobytes() == expected.tobytes():
        return
    with np.errstate(all="ignore"):
        matches = actual == expected
        if is_float(actual.dtype):
            if signed_zeros:
                matches &= np.signbit(actual) == np.signbit(expected)
            matches |= np.isnan(actual) & np.isnan(expected)
    _assert_all(matches, actual, expected)


def assert_within(actual, exact, dtype, bound):
    """Each element is within `bound` of `exact`, or is the NaN or infinity that it rounds to."""
    __tracebackhide__ = True
    actual, exact = to_host(actual), np.asarray(exact)
    assert (actual.shape, actual.dtype) == (exact.shape, dtype)
    with np.errstate(all="ignore"):
        wide, rounded = widened(actual), widened(exact.astype(np.float64).astype(dtype))
        matches = np.isfinite(bound) & (np.abs(wide - exact) <= bound)
        matches |= np.isinf(wide) & (wide == rounded)
        matches |= np.isnan(wide) & np.isnan(exact)
    _assert_all(matches, actual, exact)


def assert_kind(result, operands, device):
    """A result is the kind of array that went in."""
    __tracebackhide__ = True
    if any(isinstance(operand, fk.Array) for operand in operands):
        assert isinstance(result, fk.Array)
        assert result.device == full_name(device)
    elif result.ndim == 0:
        assert isinstance(result, np.generic)
    else:
        assert type(result) is np.ndarray
        assert result.flags.c_contiguous
        assert result.flags.writeable


def _assert_all(matches, actual, expected):
    __tracebackhide__ = True
    if not np.all(matches):
        first = tuple(int(i) for i in np.unravel_index(np.argmin(matches), actual.shape))
        raise AssertionError(
            f"{actual.size - np.count_nonzero(matches)} of {actual.shape} {actual.dtype} elements "
            f"differ; at {first}, {actual[first]} should be {expected[first]}"
        )
