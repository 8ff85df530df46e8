"""Views, joins and repetitions.

NumPy computes each shape on a dummy array without memory, so the rules and errors are NumPy's own.
"""

import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple
from numpy.typing import NDArray

from ferrokern import _native
from ferrokern._namespace.operands import Axes, any_kind, on_one_device
from ferrokern._native import Array, asarray
from ferrokern._typing import Operand, Shape


def dummy_like(x: Array) -> NDArray[Any]:
    """A NumPy array with the shape of `x`, which takes no memory."""
    return np.broadcast_to(np.False_, x.shape)


def along(axis: int, part: slice | int) -> tuple[Any, ...]:
    """The index that takes `part` of one axis, which must not be negative. It gives a view."""
    return (*[slice(None)] * axis, part, ...)


@any_kind
def reshape(x: Operand, /, shape: Shape, *, copy: bool | None = None) -> Array:
    """The same elements under a new shape, in which one length may be -1.

    It is a view where strides can express it. `copy=True` always copies, and `copy=False` raises
    instead of copying.
    """
    x = asarray(x)
    result = (x.copy() if copy else x).reshape(shape)
    if copy is not None and not copy and x.size and result._address != x._address:
        raise ValueError(f"`copy` is False, but no view of this array has the shape {result.shape}")
    return result


@any_kind
def squeeze(x: Operand, /, axis: Axes = None) -> Array:
    """A view without the axes in `axis`, which must have length one, or without all such axes."""
    x = asarray(x)
    return x.reshape(dummy_like(x).squeeze(axis).shape)


@any_kind
def expand_dims(x: Operand, /, axis: int | tuple[int, ...] = 0) -> Array:
    """A view with a new axis of length one at each position in `axis`."""
    x = asarray(x)
    return x.reshape(np.expand_dims(dummy_like(x), axis).shape)


@any_kind
def broadcast_to(x: Operand, /, shape: int | Sequence[int]) -> Array:
    """A read-only view in which the elements are repeated to fill `shape`."""
    x = asarray(x)
    return x._broadcast(np.broadcast_to(dummy_like(x), shape).shape)


@any_kind
def broadcast_arrays(*arrays: Operand) -> list[Array]:
    """Read-only views of the arrays, in the shape that they all broadcast to."""
    ours = on_one_device(arrays) if arrays else []
    shape = np.broadcast_shapes(*(x.shape for x in ours))
    return [x._broadcast(shape) for x in ours]


@any_kind
def permute_dims(x: Operand, /, axes: Sequence[int]) -> Array:
    """A view with the axes in this order."""
    x = asarray(x)
    return x._permuted(normalize_axis_tuple(axes, x.ndim, "axes"))


def rearranged(function: Any, x: Array, *axes: Any, **named: Any) -> Array:
    """Applies a NumPy `function` that only permutes axes, such as `np.moveaxis`.

    It runs on a dummy array whose strides are the axes' numbers, so its result's strides are the
    permutation.
    """
    numbered = np.lib.stride_tricks.as_strided(np.False_, [1] * x.ndim, range(x.ndim))
    return x._permuted(function(numbered, *axes, **named).strides)


@any_kind
def moveaxis(x: Operand, source: Axes, destination: Axes, /) -> Array:
    """A view with the axes in `source` at the positions in `destination`.

    >>> fk.moveaxis(fk.empty((2, 3, 4)), 0, -1).shape
    (3, 4, 2)
    """
    return rearranged(np.moveaxis, asarray(x), source, destination)


@any_kind
def matrix_transpose(x: Operand, /) -> Array:
    """A view with the last two axes exchanged."""
    return rearranged(np.matrix_transpose, asarray(x))


@any_kind
def flip(x: Operand, /, *, axis: Axes = None) -> Array:
    """A view with the elements in reverse order along `axis`, or along all axes."""
    x = asarray(x)
    axes = range(x.ndim) if axis is None else normalize_axis_tuple(axis, x.ndim)
    return x[(*(slice(None, None, -1 if each in axes else 1) for each in range(x.ndim)), ...)]


@any_kind
def unstack(x: Operand, /, *, axis: int = 0) -> tuple[Array, ...]:
    """A view of `x` for each index along `axis`."""
    x = asarray(x)
    axis = normalize_axis_index(axis, x.ndim)
    return tuple(x[along(axis, index)] for index in range(x.shape[axis]))


@any_kind
def concat(arrays: Sequence[Operand], /, *, axis: int | None = 0) -> Array:
    """The arrays joined along `axis`, or with `None` as one vector."""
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
        result[along(axis, slice(start, start + part.shape[axis]))] = part
        start += part.shape[axis]
    return result


@any_kind
def stack(arrays: Sequence[Operand], /, *, axis: int = 0) -> Array:
    """The arrays, which have one shape, joined along a new axis.

    >>> fk.stack([fk.arange(2), fk.arange(2, 4)], axis=1).tolist()
    [[0, 2], [1, 3]]
    """
    return concat([expand_dims(part, axis) for part in on_one_device(arrays)], axis=axis)


@any_kind
def roll(x: Operand, /, shift: int | tuple[int, ...], *, axis: Axes = None) -> Array:
    """The elements moved on by `shift` along `axis`, where those at the end come round.

    Without `axis` they move in row-major order.

    >>> fk.roll(fk.arange(4), 1).tolist()
    [3, 0, 1, 2]
    """
    x = asarray(x)
    if axis is None:
        return roll(x.reshape(-1), shift, axis=0).reshape(x.shape)
    result = x
    axes = normalize_axis_tuple(axis, x.ndim, allow_duplicate=True)
    for steps, each in np.broadcast(shift, np.array(axes, int)):
        cut = -int(steps) % max(x.shape[each], 1)
        ends = [result[along(each, slice(cut, None))], result[along(each, slice(cut))]]
        result = concat(ends, axis=each)
    return x.copy() if result is x else result


@any_kind
def tile(x: Operand, repetitions: int | Sequence[int], /) -> Array:
    """The whole array repeated along each axis. Missing axes and counts are taken as one.

    >>> fk.tile(fk.arange(2), (2, 2)).tolist()
    [[0, 1, 0, 1], [0, 1, 0, 1]]
    """
    x = asarray(x)
    counts = [operator.index(count) for count in np.ravel(repetitions).tolist()]
    if any(count < 0 for count in counts):
        raise ValueError(f"tile: `repetitions` must not be negative, but is {repetitions}")
    shape = [1] * (len(counts) - x.ndim) + list(x.shape)
    pairs = list(zip([1] * (x.ndim - len(counts)) + counts, shape, strict=True))
    # Axes that need no repetition get no partner, so that high ranks stay within the limit.
    spread = [n for count, length in pairs for n in ([1, length] if count != 1 else [length])]
    filled = [n for count, length in pairs for n in ([count, length] if count != 1 else [length])]
    return x.reshape(spread)._broadcast(filled).copy().reshape([math.prod(it) for it in pairs])


@any_kind
def repeat(x: Operand, repeats: Any, /, *, axis: int | None = None) -> Array:
    """Each element `repeats` times along `axis`, or without one as a vector.

    `repeats` may be a vector with a count for each. The call then waits for their sum.

    >>> fk.repeat(fk.asarray([7, 8, 9]), [2, 0, 1]).tolist()
    [7, 7, 9]
    """
    is_number = isinstance(repeats, int | np.integer)
    x, *counts = on_one_device([x] if is_number else [x, repeats])
    if axis is None:
        x, axis = x.reshape(-1), 0
    axis = normalize_axis_index(axis, x.ndim)
    before, length, after = x.shape[:axis], x.shape[axis], x.shape[axis + 1 :]
    if counts and counts[0].size and counts[0].dtype.kind not in "biu":
        raise TypeError(f"repeat: `repeats` must hold integers, but is {counts[0].dtype}")
    if (repeats if is_number else counts[0].size and _native.min(counts[0]).item()) < 0:
        raise ValueError("repeat: `repeats` must not be negative")
    if is_number:
        spread = x.reshape(*before, length, 1, *after)._broadcast(
            [*before, length, repeats, *after]
        )
        return spread.copy().reshape(*before, length * int(repeats), *after)
    ends = _native.cumulative(counts[0].astype("int64")._broadcast([length]), 0, False)
    positions = _native.count_up(ends[-1].item() if length else 0, x.device)
    return _native.take(x, axis, [_native.search_sorted(ends, positions, True)])
