"""Indexing with masks and arrays of integers. The native module hands every such index over."""

import operator
from typing import Any, NamedTuple

import numpy as np

from ferrokern import _native
from ferrokern._namespace.operands import beside
from ferrokern._namespace.searching import nonzero
from ferrokern._native import Array


class _Selection(NamedTuple):
    """Arrays of indices for the consecutive axes of a view that start at `axis`."""

    view: Array
    axis: int
    indices: list[Array]
    may_repeat: bool


def get_items(x: Array, index: Any) -> Array:
    parts = _parts(x, index)
    if len(parts) == 1 and _is_mask(parts[0]) and parts[0].shape == x.shape:
        return _native.compress(beside(x, parts[0]), x)
    view, axis, indices, _ = _select(x, parts)
    return _native.take(view, axis, indices)


def set_items(x: Array, index: Any, value: Any) -> None:
    parts = _parts(x, index)
    is_leading = (
        len(parts) == 1 and _is_mask(parts[0]) and parts[0].shape == x.shape[: parts[0].ndim]
    )
    is_single = isinstance(value, int | float | complex) or getattr(value, "ndim", None) == 0
    if is_leading and is_single and not x._dtype_name.startswith("float8"):
        _fill(x, beside(x, parts[0]), value)
    else:
        view, axis, indices, may_repeat = _select(x, parts)
        _native.put(view, axis, indices, value, may_repeat)


def _fill(x: Array, mask: Array, value: Any) -> None:
    """This needs no count of the mask, so it does not wait, and works in a graph."""
    is_number = type(value) in (bool, int, float, complex)
    if not is_number or np.result_type(x.dtype, value) != x.dtype:
        given, value = value, _native.empty((), x._dtype_name, device=x.device)
        value[...] = given
    _native.where(mask[(..., *[None] * (x.ndim - mask.ndim))], value, x, out=x)


def _is_array(part: Any) -> bool:
    return isinstance(part, Array | np.ndarray)


def _is_mask(part: Any) -> bool:
    return _is_array(part) and part.dtype == bool


def _parts(x: Array, index: Any) -> list[Any]:
    return [_part(x, part) for part in (index if isinstance(index, tuple) else [index])]


def _part(x: Array, part: Any) -> Any:
    """A slice, None, `...`, an integer or an array. What is on the host stays, to be checked."""
    if part is None or part is ... or isinstance(part, slice):
        return part
    if isinstance(part, np.ma.MaskedArray):
        raise TypeError("the index is a masked array, and its mask would be lost; fill it first")
    is_on_device = isinstance(part, Array) or _native.is_foreign(part)
    array = beside(x, part) if is_on_device else np.asarray(part)
    if array.size == 0 and isinstance(part, list | tuple | range):
        return array.astype("int64")
    if array.dtype.kind not in "biu":
        found = f"an array of {array.dtype}" if array.ndim else type(part).__name__
        raise IndexError(
            "an index must be an integer of 64 bits, a slice, None, '...', or an array of integers "
            f"or of bool, not {found}"
        )
    return array if array.ndim or _is_mask(array) or is_on_device else operator.index(array)


def _axes_taken(part: Any) -> int:
    return 0 if part is None or part is ... else part.ndim if _is_mask(part) else 1


def _select(x: Array, parts: list[Any]) -> _Selection:
    """Applies the basic parts of the index, and leaves the arrays."""
    taken = sum(map(_axes_taken, parts))
    if sum(part is ... for part in parts) > 1:
        raise IndexError("an index can only have a single ellipsis ('...')")
    if taken > x.ndim:
        raise IndexError(
            f"too many indices for array: array is {x.ndim}-dimensional, but {taken} were indexed"
        )
    basic: list[Any] = []
    axes: list[int] = []
    indices: list[Array] = []
    axis = 0
    for part in parts:
        count = x.ndim - taken if part is ... else _axes_taken(part)
        if _is_array(part):
            found = _indices(x, part, axis)
            first = sum(not isinstance(each, int) for each in basic)
            axes += range(first, first + len(found))
            indices += found
            # A mask without axes picks from a new one.
            basic += [slice(None)] * count or [None]
        else:
            basic += [slice(None)] * count if part is ... else [part]
        axis += count
    view = x[(*basic, ...)]
    may_repeat = any(_is_array(part) and not _is_mask(part) for part in parts)
    # As in NumPy, the picked axes come first if a slice separates them, and integers count too.
    picking = [i for i, part in enumerate(parts) if _is_array(part) or isinstance(part, int)]
    if picking[-1] - picking[0] < len(picking):
        return _Selection(view, axes[0], indices, may_repeat)
    others = [each for each in range(view.ndim) if each not in axes]
    return _Selection(view._permuted([*axes, *others]), 0, indices, may_repeat)


def _indices(x: Array, part: Any, axis: int) -> list[Array]:
    """The indices that an array stands for, along each of its axes of `x` from `axis` on."""
    if _is_mask(part):
        for each, length in enumerate(part.shape, axis):
            if length not in (0, x.shape[each]):
                raise IndexError(
                    f"the mask has length {length} where axis {each} has size {x.shape[each]}"
                )
        return list(nonzero(beside(x, part if part.ndim else part[None])))
    if isinstance(part, np.ndarray) and part.size:
        for extreme in (int(part.min()), int(part.max())):
            if not -x.shape[axis] <= extreme < x.shape[axis]:
                raise IndexError(
                    f"index {extreme} is out of bounds for axis {axis} with size {x.shape[axis]}"
                )
    return [beside(x, part)]
