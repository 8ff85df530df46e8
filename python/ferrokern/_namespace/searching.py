"""Sorting, searching, and picking elements by their indices."""

from typing import Literal

from numpy.lib.array_utils import normalize_axis_index

from ferrokern import _native
from ferrokern._namespace.operands import any_kind, beside, on_one_device
from ferrokern._native import Array, asarray
from ferrokern._typing import Operand


@any_kind
def take(x: Operand, indices: Operand, /, *, axis: int | None = None) -> Array:
    """The elements at these `indices` along `axis`, or without one in row-major order.

    A negative index counts from the end. One that is out of range is an `IndexError`, which on a
    GPU comes when the result is read.
    """
    x, indices = on_one_device([x, indices])
    indices = indices if indices.size else indices.astype("int64")
    if axis is None:
        x, axis = x.reshape(-1), 0
    return _native.take(x, axis, [indices])


@any_kind
def take_along_axis(x: Operand, indices: Operand, /, *, axis: int = -1) -> Array:
    """From each line of `x` along `axis`, the elements that the same line of `indices` picks.

    >>> fk.take_along_axis(fk.asarray([[1, 2], [3, 4]]), [[1], [0]]).tolist()
    [[2], [3]]
    """
    x, indices = on_one_device([x, indices])
    if indices.ndim != x.ndim:
        raise ValueError(
            f"take_along_axis: `indices` has {indices.ndim} axes, and `x` has {x.ndim}"
        )
    axis = normalize_axis_index(axis, x.ndim)
    lines = [
        _native.count_up(length, x.device).reshape(length, *[1] * (x.ndim - 1 - each))
        for each, length in enumerate(x.shape)
        if each != axis
    ]
    return _native.take(x, 0, [*lines[:axis], indices, *lines[axis:]])


@any_kind
def argsort(
    x: Operand, /, axis: int = -1, *, descending: bool = False, stable: bool = True
) -> Array:
    """The indices along `axis` that `sort` takes the elements from.

    >>> fk.argsort(fk.asarray([30, 10, 20]), descending=True).tolist()
    [0, 2, 1]
    """
    x = asarray(x)
    if not x._parts:
        return _native.argsort(x, axis, descending)
    # Stable sorts by one key after another leave the last one in charge. As in NumPy, that is
    # which parts are NaN, and then come the real and the imaginary part.
    real, imaginary = x._parts
    rank = _native.isnan(real).astype("uint8") * 2 + _native.isnan(imaginary)
    order = _native.argsort(imaginary, axis, descending)
    for key in (real, rank):
        within = _native.argsort(take_along_axis(key, order, axis=axis), axis, descending)
        order = take_along_axis(order, within, axis=axis)
    return order


@any_kind
def sort(x: Operand, /, axis: int = -1, *, descending: bool = False, stable: bool = True) -> Array:
    """The elements in order along `axis`. NaN counts as the largest, and the two zeros as equal.

    The sort is always stable: equal elements keep their order, in both directions.
    """
    x = asarray(x)
    if x._parts:
        return take_along_axis(x, argsort(x, axis, descending=descending), axis=axis)
    return _native.sort(x, axis, descending)


@any_kind
def searchsorted(
    x1: Operand,
    x2: Operand,
    /,
    *,
    side: Literal["left", "right"] = "left",
    sorter: Operand | None = None,
) -> Array:
    """The index at which each of `x2` would go into the ascending vector `x1`.

    It is before any equal elements, or with "right" after them. `sorter` has the indices that put
    `x1` in order.

    >>> fk.searchsorted(fk.asarray([10, 20, 30]), [20, 25]).tolist()
    [1, 2]
    """
    if side not in ("left", "right"):
        raise ValueError(f"searchsorted: `side` must be 'left' or 'right', not {side!r}")
    x1, x2 = on_one_device([x1, x2])
    if sorter is not None:
        x1 = _native.take(x1, 0, [beside(x1, sorter)])
    return _native.search_sorted(x1, x2, side == "right")


@any_kind
def nonzero(x: Operand, /) -> tuple[Array, ...]:
    """For each axis, the indices of the elements that are not zero, in row-major order.

    It waits for `x`, to learn how many there are.

    >>> rows, columns = fk.nonzero(fk.asarray([[0, 5], [7, 0]]))
    >>> rows.tolist(), columns.tolist()
    ([0, 1], [1, 0])
    """
    x = asarray(x)
    if x.ndim == 0:
        raise ValueError("nonzero: `x` must have axes")
    positions = _native.compress(x, None)
    indices: list[Array] = []
    for length in x.shape[:0:-1]:
        indices.append(positions % length)
        positions //= length
    return (positions, *reversed(indices))
