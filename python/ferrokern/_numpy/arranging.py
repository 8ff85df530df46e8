"""Views, joins and new arrays, under NumPy's signatures.

NumPy computes each shape on a dummy array without memory, so the rules and errors are NumPy's own.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple
from numpy.typing import NDArray

from ferrokern import _native
from ferrokern._native import Array
from ferrokern._numpy.operands import HostOnlyError, on_one_device


def dummy_like(a: Array) -> NDArray[Any]:
    """A NumPy array with the shape of `a`, which takes no memory."""
    return np.broadcast_to(np.False_, a.shape)


def reshape(a: Array, shape: Any, order: Any = "C", *, copy: bool | None = None) -> Array:
    """Never falls back to a host copy, because `order` and `copy` depend on the strides."""
    shape = dummy_like(a).reshape(shape, order=order).shape
    letter = (order or "C").upper()
    if letter == "F" or (letter == "A" and a.T._is_contiguous and not a._is_contiguous):
        return reshape(a.T, shape[::-1], copy=copy).T
    result = (a.copy() if copy else a).reshape(shape)
    if copy is not None and not copy and a.size and result._address != a._address:
        raise ValueError(f"`copy` is False, but no view of this array has the shape {shape}")
    return result


def ravel(a: Array, order: Any = "C") -> Array:
    if order not in ("K", "k"):
        return reshape(a, -1, order)
    # NumPy's iterator allocates an output in its own order of iteration, which depends only on how
    # the strides compare. So a small array whose strides compare in the same way reveals that
    # order.
    sizes = sorted({0, *map(abs, a.strides)})
    ranks = [sizes.index(abs(stride)) for stride in a.strides]
    shape = [2 if n > 1 else 1 for n in a.shape]
    dummy = np.ndarray(shape, bool, bytes(sum(ranks) + 1), strides=ranks)
    walk = np.nditer([dummy, None]).operands[1].strides
    return a._permuted(sorted(range(a.ndim), key=lambda axis: -walk[axis])).reshape(-1)


def squeeze(a: Array, axis: Any = None) -> Array:
    return a.reshape(dummy_like(a).squeeze(axis).shape)


def expand_dims(a: Array, axis: Any) -> Array:
    return a.reshape(np.expand_dims(dummy_like(a), axis).shape)


def broadcast_to(array: Array, shape: Any) -> Array:
    return array._broadcast(np.broadcast_to(dummy_like(array), shape).shape)


def transpose(a: Array, axes: Sequence[int] | None = None) -> Array:
    return a.T if axes is None else a._permuted(normalize_axis_tuple(axes, a.ndim, "axes"))


def rearrange(function: Callable[..., NDArray[Any]], a: Array, *axes: Any, **named: Any) -> Array:
    """Applies a `function` that only permutes axes, such as `np.moveaxis`.

    It runs on a dummy array whose strides are the axes' numbers, so its result's strides are the
    permutation.
    """
    numbered = np.lib.stride_tricks.as_strided(np.False_, [1] * a.ndim, range(a.ndim))
    return a._permuted(function(numbered, *axes, **named).strides)


def concatenate(arrays: Sequence[Any], axis: int | None = 0) -> Array:
    parts = on_one_device(arrays)
    if axis is None:
        parts, axis = [part.reshape(-1) for part in parts], 0
    first = parts[0]
    if first.ndim == 0:
        raise ValueError("zero-dimensional arrays cannot be concatenated")
    axis = normalize_axis_index(axis, first.ndim)
    before, after = first.shape[:axis], first.shape[axis + 1 :]
    for i, part in enumerate(parts):
        if (part.ndim, part.shape[:axis], part.shape[axis + 1 :]) != (first.ndim, before, after):
            raise ValueError(
                f"concatenate: array {i} has shape {part.shape} and array 0 has shape "
                f"{first.shape}, but they may differ only along axis {axis}"
            )
    shape = (*before, sum(part.shape[axis] for part in parts), *after)
    dtype = np.result_type(*(part.dtype for part in parts))
    result = _native.empty(shape, dtype, device=first.device)
    start = 0
    for part in parts:
        result[(*[slice(None)] * axis, slice(start, start + part.shape[axis]))] = part
        start += part.shape[axis]
    return result


def stack(arrays: Sequence[Any], axis: int = 0) -> Array:
    return concatenate([expand_dims(part, axis) for part in on_one_device(arrays)], axis)


def full_like(
    a: Array,
    fill_value: Any,
    dtype: Any = None,
    order: str = "K",
    subok: bool = True,
    shape: Any = None,
) -> Array:
    result = empty_like(a, dtype, order, subok, shape)
    result[...] = fill_value
    return result


def empty_like(
    a: Array, dtype: Any = None, order: str = "K", subok: bool = True, shape: Any = None
) -> Array:
    if order == "F":
        raise HostOnlyError
    shape = a.shape if shape is None else shape
    dtype = a.dtype if dtype is None else dtype
    try:
        return _native.empty(shape, dtype, device=a.device)
    except TypeError as error:
        raise HostOnlyError from error
