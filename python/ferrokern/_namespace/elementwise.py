"""The elementwise functions that are more, or less, than a row of the native table."""

from typing import Any

import numpy as np

from ferrokern import _native
from ferrokern._namespace.operands import any_kind
from ferrokern._native import Array, asarray
from ferrokern._typing import Operand


@any_kind
def real(x: Operand, /) -> Array:
    """A view of each element's real part."""
    x = asarray(x)
    return x._parts[0] if x._parts else x


@any_kind
def imag(x: Operand, /) -> Array:
    """A view of each element's imaginary part. For real elements it is a read-only zero."""
    x = asarray(x)
    if x._parts:
        return x._parts[1]
    return _native.zeros((), x._dtype_name, device=x.device)._broadcast(x.shape)


@any_kind
def positive(x: Operand, /) -> Array:
    """A copy of `x`."""
    return asarray(x, copy=True)


def clipped(x: Array, low: Any, high: Any) -> Array:
    """As `clip`, but with the dtype that the three have together."""
    if x.dtype.kind in "iu":
        limits = np.iinfo(x.dtype)
        low = None if type(low) is int and low <= limits.min else low
        high = None if type(high) is int and high >= limits.max else high
    if low is None:
        return x.copy() if high is None else _native.minimum(x, high)
    return _native.maximum(x, low) if high is None else _native.clip(x, low, high)


@any_kind
def clip(x: Operand, /, min: Operand | None = None, max: Operand | None = None) -> Array:
    """Each element, but at least `min` and then at most `max`. It is NaN if any of the three is.

    The result has the dtype of `x`, unless that is an integer and a bound is a float.

    >>> fk.clip(fk.asarray([-5, 1, 5]), min=0, max=3).tolist()
    [0, 1, 3]
    """
    x = asarray(x)
    result = clipped(x, min, max)
    is_same_kind = np.can_cast(result.dtype, x.dtype, "same_kind") or result.dtype.kind in "iu"
    return result.astype(x.dtype, copy=False) if is_same_kind and x.dtype != bool else result
