"""Reductions, scans and products, under NumPy's signatures."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from ferrokern import _native
from ferrokern._namespace import elementwise, products, statistics
from ferrokern._namespace.dtypes import is_inexact, isdtype
from ferrokern._namespace.operands import beside, on_one_device
from ferrokern._native import Array

Function = Callable[..., Any]


def into(out: Any, result: Array) -> Any:
    """Returns `out` with the result in it, or the result if there is none."""
    if out is None:
        return result
    if out.shape != result.shape:
        raise ValueError(f"`out` has shape {out.shape}, but the result has shape {result.shape}")
    _native.assign(out, result)
    return out


def _first(a: Any, out: Any) -> Array:
    """`a` on the device. It may be only `out` that has brought the call here."""
    return beside(out, a) if isinstance(out, Array) else _native.asarray(a)


def total(
    a: Any, axis: Any = None, dtype: Any = None, out: Any = None, keepdims: bool = False
) -> Any:
    if dtype is None:
        return _native.sum(a, axis, keepdims=keepdims, out=out)
    return into(out, _native.sum(_first(a, out), axis, dtype=dtype, keepdims=keepdims))


def mean(
    a: Any, axis: Any = None, dtype: Any = None, out: Any = None, keepdims: bool = False
) -> Any:
    if dtype is None:
        return _native.mean(a, axis, keepdims=keepdims, out=out)
    return into(out, _native.mean(_inexact(_first(a, out), dtype), axis, keepdims=keepdims))


def _inexact(a: Array, dtype: Any) -> Array:
    if not isdtype(dtype, ("real floating", "complex floating")):
        raise TypeError("with an integer dtype, NumPy rounds its intermediate values")
    return a.astype(dtype, copy=False)


def product(
    a: Any, axis: Any = None, dtype: Any = None, out: Any = None, keepdims: bool = False
) -> Any:
    return into(out, statistics.prod(_first(a, out), axis, dtype=dtype, keepdims=keepdims))


def select(
    ours: Function, a: Any, axis: Any = None, out: Any = None, keepdims: bool = False
) -> Any:
    """Runs a native reduction that has no `dtype` argument, such as `max` or `argmax`."""
    return ours(a, axis, keepdims=keepdims, out=out)


def truth(ours: Function, a: Any, axis: Any = None, out: Any = None, keepdims: bool = False) -> Any:
    return into(out, ours(_first(a, out), axis, keepdims=keepdims))


def spread(
    is_root: bool,
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    ddof: float = 0,
    keepdims: bool = False,
    *,
    correction: float | None = None,
) -> Any:
    if correction is not None and ddof:
        raise ValueError("`ddof` and `correction` cannot both be given")
    a = _first(a, out)
    if dtype is not None and a._parts:
        raise TypeError("NumPy takes a real dtype for the result, and not for the elements")
    a = a if dtype is None else _inexact(a, dtype)
    return into(out, statistics.spread(a, axis, correction or ddof, keepdims, is_root, math.inf))


def running(ours: Function, a: Any, axis: Any = None, dtype: Any = None, out: Any = None) -> Any:
    """`cumsum` or `cumprod`, which without an axis flatten the array."""
    a = _first(a, out)
    return into(out, ours(a.reshape(-1) if axis is None else a, axis, dtype=dtype))


def clip(
    a: Any,
    a_min: Any = None,
    a_max: Any = None,
    out: Any = None,
    *,
    min: Any = None,
    max: Any = None,
) -> Any:
    low, high = min if a_min is None else a_min, max if a_max is None else a_max
    first, *_ = on_one_device([a, *(each for each in (low, high, out) if isinstance(each, Array))])
    result = elementwise.clipped(first, low, high)
    if out is not None and not np.can_cast(result.dtype, out.dtype, "same_kind"):
        raise TypeError(f"clip: cannot cast the {result.dtype} result to `out`")
    return into(out, result)


def around(a: Any, decimals: int = 0, out: Any = None) -> Any:
    a = _first(a, out)
    if decimals == 0 or (decimals > 0 and not is_inexact(a)):
        return into(out, _native.round(a))
    if a._parts:
        result = a.copy()
        for part in result._parts or ():
            around(part, decimals, part)
        return into(out, result)
    scale = 10.0 ** abs(decimals)
    result = _native.round(a * scale) / scale if decimals > 0 else _native.round(a / scale) * scale
    return into(out, result.astype(a._dtype_name, copy=False))


def isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Any:
    if type(b) not in (int, float, complex):
        a, b = on_one_device([a, b])
        b = b if is_inexact(b) else b.astype("float64")
    else:
        a, b = _native.asarray(a), b * 1.0
    is_finite = _native.isfinite(b) if isinstance(b, Array) else bool(np.isfinite(b))
    result = (abs(a - b) <= atol + rtol * abs(b)) & is_finite | (a == b)
    return result | ((a != a) & (b != b)) if equal_nan else result


def array_equal(a1: Any, a2: Any, equal_nan: bool = False) -> bool:
    a, b = on_one_device([a1, a2])
    if a.shape != b.shape:
        return False
    return bool(statistics.all((a == b) | ((a != a) & (b != b)) if equal_nan else a == b))


def dot(a: Any, b: Any) -> Any:
    a, b = on_one_device([a, b])
    if a.ndim == 0 or b.ndim == 0:
        return a * b
    return a @ b if b.ndim <= 2 else products.tensordot(a, b, axes=(-1, -2))


def outer(a: Any, b: Any) -> Any:
    a, b = on_one_device([a, b])
    return a.reshape(-1, 1) * b.reshape(-1)


def norm(x: Array, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    sizes = x if is_inexact(x) else x.astype("float64")
    axes = tuple(range(x.ndim)) if axis is None else normalize_axis_tuple(axis, x.ndim)
    is_flat = axis is None and ord is None
    if is_flat or (ord, len(axes)) in ((None, 1), (2, 1), (None, 2), ("fro", 2)):
        squares = _native.square(abs(sizes) if x._parts else sizes)
        return _native.sqrt(_native.sum(squares, axes, keepdims=keepdims))
    sizes = abs(sizes)
    if len(axes) == 2 and ord in (1, -1, math.inf, -math.inf):
        sums = _native.sum(sizes, axes[0 if abs(ord) == 1 else 1], keepdims=True)
        return (_native.max if ord > 0 else _native.min)(sums, axes, keepdims=keepdims)
    if len(axes) != 1 or isinstance(ord, str) or x.size == 0:
        raise TypeError("this norm needs singular values, or has no meaning")
    if math.isinf(ord):
        return (_native.max if ord > 0 else _native.min)(sizes, axes, keepdims=keepdims)
    if ord == 0:
        return _native.sum(sizes != 0, axes, dtype=sizes._dtype_name, keepdims=keepdims)
    return _native.sum(sizes ** float(ord), axes, keepdims=keepdims) ** (1 / float(ord))
