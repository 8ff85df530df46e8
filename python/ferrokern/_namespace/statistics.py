"""The reductions and scans that are composed from the native ones."""

import math
import operator

from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple
from numpy.typing import DTypeLike

from ferrokern import _native
from ferrokern._namespace.dtypes import is_inexact
from ferrokern._namespace.manipulation import along, concat, moveaxis
from ferrokern._namespace.operands import Axes, any_kind, beside, on_one_device
from ferrokern._native import Array, asarray
from ferrokern._typing import Operand


def _reduced_axes(x: Array, axis: Axes) -> tuple[int, ...]:
    return tuple(range(x.ndim)) if axis is None else normalize_axis_tuple(axis, x.ndim)


def _reduced_count(x: Array, axis: Axes) -> int:
    return math.prod(x.shape[each] for each in _reduced_axes(x, axis))


@any_kind
def count_nonzero(x: Operand, /, axis: Axes = None, *, keepdims: bool = False) -> Array:
    """How many elements are not zero, or false."""
    x = asarray(x)
    return _native.sum(x if x._dtype_name == "bool" else x != 0, axis, keepdims=keepdims)


@any_kind
def any(x: Operand, /, axis: Axes = None, *, keepdims: bool = False) -> Array:
    """Whether any element is true, which is anything but zero."""
    return count_nonzero(asarray(x), axis, keepdims=keepdims) != 0


@any_kind
def all(x: Operand, /, axis: Axes = None, *, keepdims: bool = False) -> Array:
    """Whether all elements are true, which is anything but zero."""
    x = asarray(x)
    return count_nonzero(x, axis, keepdims=keepdims) == _reduced_count(x, axis)


@any_kind
def prod(
    x: Operand, /, axis: Axes = None, *, dtype: DTypeLike | None = None, keepdims: bool = False
) -> Array:
    """The product of the elements, after each is converted to `dtype`.

    Integers wrap at 64 bits, and floats are multiplied in float64.
    """
    x = asarray(x)
    name = x._dtype_name if dtype is None else _native.dtype_name(dtype)
    if not name.startswith("complex"):
        return _native.prod(x, axis, dtype=dtype, keepdims=keepdims)
    axes = _reduced_axes(x, axis)
    kept = [length for each, length in enumerate(x.shape) if each not in axes]
    rows = moveaxis(x, axes, tuple(range(-len(axes), 0))).reshape(*kept, _reduced_count(x, axis))
    result = cumulative_prod(rows, -1, dtype=name, include_initial=True)[..., -1].copy()
    if keepdims:
        return result.reshape([1 if each in axes else n for each, n in enumerate(x.shape)])
    return result


def spread(
    x: Array, axis: Axes, correction: float, keepdims: bool, is_root: bool, too_few: float
) -> Array:
    """The variance, or its root. `too_few` is the factor if no degree of freedom is left."""
    first, *rest = (_native.variance(it, axis, keepdims=keepdims) for it in x._parts or [x])
    result = sum(rest, first)
    count = _reduced_count(x, axis)
    if correction:
        result *= count / (count - correction) if count > correction else too_few
    dtype = (x._parts or [x])[0]._dtype_name if is_inexact(x) else "float64"
    return (_native.sqrt(result) if is_root else result).astype(dtype, copy=False)


@any_kind
def var(
    x: Operand, /, axis: Axes = None, *, correction: float = 0.0, keepdims: bool = False
) -> Array:
    """The sum of the squared deviations from the mean, over their number less `correction`.

    It reads `x` once. Integers give float64.

    >>> fk.var(fk.asarray([1.0, 3.0]), correction=1).item()
    2.0
    """
    return spread(asarray(x), axis, correction, keepdims, False, math.nan)


@any_kind
def std(
    x: Operand, /, axis: Axes = None, *, correction: float = 0.0, keepdims: bool = False
) -> Array:
    """The standard deviation, which is the root of `var`."""
    return spread(asarray(x), axis, correction, keepdims, True, math.nan)


def _cumulative(
    x: Array, axis: int | None, dtype: DTypeLike | None, include_initial: bool, is_product: bool
) -> Array:
    if axis is None and x.ndim > 1:
        raise ValueError(f"`axis` must be given for an array of {x.ndim} axes")
    x = x if x.ndim else x[None]
    axis = normalize_axis_index(0 if axis is None else axis, x.ndim)
    if dtype is None:
        result = _native.cumulative(x, axis, is_product)
    else:
        result = _native.cumulative(x.astype(dtype, copy=False), axis, is_product)
        result = result.astype(dtype, copy=False)
    if not include_initial:
        return result
    shape = [1 if each == axis else length for each, length in enumerate(x.shape)]
    initial = _native.full(shape, is_product, result._dtype_name, device=x.device)
    return asarray(concat([initial, result], axis=axis))


@any_kind
def cumulative_sum(
    x: Operand,
    /,
    axis: int | None = None,
    *,
    dtype: DTypeLike | None = None,
    include_initial: bool = False,
) -> Array:
    """The sum of each element and those before it along `axis`, with the same bits in every run.

    The dtype is as for `sum`. With `include_initial`, a zero comes first.

    >>> fk.cumulative_sum(fk.asarray([1, 2, 3]), include_initial=True).tolist()
    [0, 1, 3, 6]
    """
    return _cumulative(asarray(x), axis, dtype, include_initial, False)


@any_kind
def cumulative_prod(
    x: Operand,
    /,
    axis: int | None = None,
    *,
    dtype: DTypeLike | None = None,
    include_initial: bool = False,
) -> Array:
    """The product of each element and those before it along `axis`.

    The dtype is as for `prod`. With `include_initial`, a one comes first.
    """
    return _cumulative(asarray(x), axis, dtype, include_initial, True)


@any_kind
def diff(
    x: Operand,
    /,
    *,
    axis: int = -1,
    n: int = 1,
    prepend: Operand | None = None,
    append: Operand | None = None,
) -> Array:
    """The difference of each element from the one before it along `axis`, taken `n` times.

    `prepend` and `append` are joined to `x` first. For bool it is whether they differ.
    """
    (x, *_) = on_one_device(each for each in (x, prepend, append) if each is not None)
    axis = normalize_axis_index(axis, x.ndim)
    if n < 0:
        raise ValueError(f"diff: `n` must not be negative, but is {n}")
    if n > 0 and (prepend is not None or append is not None):
        edge = [1 if each == axis else length for each, length in enumerate(x.shape)]
        parts = [beside(x, each) for each in (prepend, x, append) if each is not None]
        x = concat([part if part.ndim else part._broadcast(edge) for part in parts], axis=axis)
    difference = operator.ne if x._dtype_name == "bool" else operator.sub
    for _step in range(n):
        x = difference(x[along(axis, slice(1, None))], x[along(axis, slice(-1))])
    return x
