"""Reductions and products, under NumPy's signatures."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from ferrokern import _native
from ferrokern._native import Array
from ferrokern._numpy.operands import HostOnlyError, on_one_device


def reduce(
    ours: Callable[..., Any],
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
) -> Any:
    if dtype is None:
        return select(ours, a, axis, out, keepdims)
    dtype = np.dtype(dtype)
    # ml_dtypes calls float8_e5m2 a float and bfloat16 none, but we compute only with the second.
    kind = {"bfloat16": "f", "float8_e5m2": "V"}.get(dtype.name, dtype.kind)
    is_native = kind in "biuf" and dtype.itemsize <= 8 and dtype.isnative
    # NumPy's mean with an integer dtype rounds its intermediate values, and ours does not.
    if not is_native or (ours is _native.mean and kind != "f"):
        raise HostOnlyError
    (a,) = on_one_device([a])
    # Integers are summed in 64 bits anyway, so that needs no converted copy.
    is_widened = ours is _native.sum and kind in "iu" and np.can_cast(a.dtype, dtype)
    result = ours(a if is_widened else a.astype(dtype, copy=False), axis, keepdims=keepdims)
    result = result.astype(dtype, copy=False)
    if out is None:
        return result
    if out.shape != result.shape:
        raise ValueError(f"`out` has shape {out.shape}, but the result has shape {result.shape}")
    _native.assign(out, result)
    return out


def select(
    ours: Callable[..., Any], a: Any, axis: Any = None, out: Any = None, keepdims: bool = False
) -> Any:
    """Runs a reduction that has no `dtype` argument, such as `max` or `argmax`."""
    return ours(a, axis, keepdims=keepdims, out=out)


def dot(a: Any, b: Any) -> Any:
    a, b = on_one_device([a, b])
    if a.ndim == 0 or b.ndim == 0:
        return a * b
    return a @ b if b.ndim <= 2 else tensordot(a, b, (-1, -2))


def tensordot(a: Any, b: Any, axes: Any = 2) -> Array:
    a, b = on_one_device([a, b])
    of_a, of_b = axes if np.iterable(axes) else (range(-axes, 0), range(axes))
    of_a, of_b = normalize_axis_tuple(of_a, a.ndim), normalize_axis_tuple(of_b, b.ndim)
    shared = [a.shape[axis] for axis in of_a]
    if shared != [b.shape[axis] for axis in of_b]:
        raise ValueError(
            f"tensordot: the axes {of_a} of shape {a.shape} do not match the axes {of_b} of shape "
            f"{b.shape}"
        )
    (left, rows), (right, columns) = _as_matrix(a, of_a), _as_matrix(b, of_b)
    return (left @ right.T).reshape((*rows, *columns))


def _as_matrix(x: Array, summed: tuple[int, ...]) -> tuple[Array, tuple[int, ...]]:
    """Reshapes `x` to a matrix whose columns are the `summed` axes.

    It also returns the lengths of the other axes, which became the rows.
    """
    kept = [axis for axis in range(x.ndim) if axis not in summed]
    x = x._permuted([*kept, *summed])
    rows, columns = x.shape[: len(kept)], x.shape[len(kept) :]
    return x.reshape(math.prod(rows), math.prod(columns)), rows
