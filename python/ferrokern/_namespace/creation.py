"""The functions that make arrays."""

import cmath
import math
import operator
from collections.abc import Callable
from typing import Any, Literal, overload

import numpy as np
from numpy.typing import DTypeLike

from ferrokern import _native
from ferrokern._namespace.operands import any_kind, on_one_device
from ferrokern._native import Array
from ferrokern._typing import Operand


def _like(x: Any, dtype: DTypeLike | None, device: str | None) -> Array:
    x = _native.asarray(x)
    dtype = x._dtype_name if dtype is None else dtype
    return _native.empty(x.shape, dtype, device=x.device if device is None else device)


@any_kind
def empty_like(
    x: Operand, /, *, dtype: DTypeLike | None = None, device: str | None = None
) -> Array:
    """A new array with arbitrary contents, and by default the shape, dtype and device of `x`."""
    return _like(x, dtype, device)


@any_kind
def full_like(
    x: Operand, /, fill_value: Operand, *, dtype: DTypeLike | None = None, device: str | None = None
) -> Array:
    """A new array of `fill_value`, with by default the shape, dtype and device of `x`."""
    result = _like(x, dtype, device)
    result[...] = fill_value
    return result


@any_kind
def zeros_like(
    x: Operand, /, *, dtype: DTypeLike | None = None, device: str | None = None
) -> Array:
    """A new array of zeros, with by default the shape, dtype and device of `x`."""
    return full_like(_native.asarray(x), 0, dtype=dtype, device=device)


@overload
def ones_like(
    x: Array, /, *, dtype: DTypeLike | None = None, device: str | None = None
) -> Array: ...
@overload
def ones_like(
    x: Operand, /, *, dtype: DTypeLike | None = None, device: str | None = None
) -> Any: ...
def ones_like(x: Operand, /, *, dtype: DTypeLike | None = None, device: str | None = None) -> Any:
    """A new array of ones, with by default the shape, dtype and device of `x`."""
    return full_like(x, 1, dtype=dtype, device=device)


def _number(value: Any) -> Any:
    """A Python number, from that or from an array without axes."""
    return value.item() if hasattr(value, "item") else value


def _wrapped(number: int) -> int:
    """The int64 with the same low bits."""
    return (number + 2**63) % 2**64 - 2**63


def arange(
    start: float,
    /,
    stop: float | None = None,
    step: float = 1,
    *,
    dtype: DTypeLike | None = None,
    device: str | None = None,
) -> Array:
    """The numbers from `start` in steps of `step`, up to but without `stop`.

    With one argument they start at zero. The dtype is int64, or float64 if any argument is a float.

    >>> fk.arange(2, 11, 3).tolist()
    [2, 5, 8]
    """
    first, end, stride = map(_number, (0, start, step) if stop is None else (start, stop, step))
    if stride == 0:
        raise ValueError("arange: `step` must not be zero")
    is_whole = all(isinstance(number, int) for number in (first, end, stride))
    name = _native.dtype_name(("int64" if is_whole else "float64") if dtype is None else dtype)
    count = max(0, -((first - end) // stride) if is_whole else math.ceil((end - first) / stride))
    values = _native.count_up(count, device)
    if is_whole and "int" in name:
        limits = np.iinfo(name)
        for number in (first, first + (count - 1) * stride)[: 2 * count]:
            if not limits.min <= number <= limits.max:
                raise OverflowError(f"arange: the number {number} is out of bounds for {name}")
        first, stride = _wrapped(first), _wrapped(stride)
    else:
        values = values.astype("float64")
    if stride != 1:
        values *= stride
    if first != 0:
        values += first
    return values.astype(name, copy=False)


def linspace(
    start: complex,
    stop: complex,
    /,
    num: int,
    *,
    dtype: DTypeLike | None = None,
    device: str | None = None,
    endpoint: bool = True,
) -> Array:
    """`num` evenly spaced numbers from `start` to `stop`. Only with `endpoint` is `stop` one.

    >>> fk.linspace(0, 1, 4, endpoint=False).tolist()
    [0.0, 0.25, 0.5, 0.75]
    """
    start, stop, num = _number(start), _number(stop), operator.index(num)
    if num < 0:
        raise ValueError(f"linspace: `num` must not be negative, but is {num}")
    steps = num - 1 if endpoint else num
    # The distance between two finite numbers can overflow, but not that between their halves.
    scale = 1 if cmath.isfinite(stop - start) else 2
    step = (stop / scale - start / scale) / max(steps, 1)
    values: Array = _native.count_up(num, device) * step + start / scale
    if scale != 1:
        values *= scale
    values[:1] = start
    if endpoint and num > 1:
        values[-1] = stop
    if dtype is None:
        return values
    is_integer = "int" in _native.dtype_name(dtype)
    return _native.asarray(_native.floor(values) if is_integer else values, dtype)


def eye(
    n_rows: int,
    n_cols: int | None = None,
    /,
    *,
    k: int = 0,
    dtype: DTypeLike | None = None,
    device: str | None = None,
) -> Array:
    """A matrix with ones on the diagonal that lies `k` above the main one, and zeros elsewhere."""
    result = _native.zeros((n_rows, n_rows if n_cols is None else n_cols), dtype, device=device)
    rows, columns = result.shape
    row, column = max(0, -k), max(0, k)
    count = max(0, min(rows - row, columns - column))
    result.reshape(-1)[row * columns + column :: columns + 1][:count] = 1
    return result


@any_kind
def meshgrid(*arrays: Operand, indexing: Literal["xy", "ij"] = "xy") -> list[Array]:
    """For each vector, its coordinate at every point of the grid that they span.

    With "xy", the first two vectors run along the second and the first axis.

    >>> x, y = fk.meshgrid(fk.arange(3), fk.arange(2))
    >>> x.tolist(), y.tolist()
    ([[0, 1, 2], [0, 1, 2]], [[0, 0, 0], [1, 1, 1]])
    """
    if indexing not in ("xy", "ij"):
        raise ValueError(f"meshgrid: `indexing` must be 'xy' or 'ij', not {indexing!r}")
    vectors = on_one_device(arrays) if arrays else []
    axes = list(range(len(vectors)))
    if indexing == "xy":
        axes[:2] = axes[:2][::-1]
    shape = [vectors[axis].size for axis in axes]
    return [
        vector.reshape([-1 if other == axis else 1 for other in range(len(axes))])
        ._broadcast(shape)
        .copy()
        for vector, axis in zip(vectors, axes, strict=True)
    ]


def _triangle(name: str, x: Array, k: int, keeps: Callable[[Array, Array], Array]) -> Array:
    if x.ndim == 0:
        raise ValueError(f"{name}: `x` must have axes")
    rows, columns = x.shape[-2:] if x.ndim > 1 else x.shape * 2
    k = max(-rows, min(operator.index(k), columns))
    diagonal = arange(k, k + rows, device=x.device)[:, None]
    return _native.where(keeps(_native.count_up(columns, x.device), diagonal), x, False)


@any_kind
def tril(x: Operand, /, *, k: int = 0) -> Array:
    """Each matrix of `x`, with zeros above the diagonal that lies `k` above the main one.

    >>> fk.tril(fk.ones((2, 3), "int32")).tolist()
    [[1, 0, 0], [1, 1, 0]]
    """
    return _triangle("tril", _native.asarray(x), k, operator.le)


@any_kind
def triu(x: Operand, /, *, k: int = 0) -> Array:
    """Each matrix of `x`, with zeros below the diagonal that lies `k` above the main one."""
    return _triangle("triu", _native.asarray(x), k, operator.ge)
