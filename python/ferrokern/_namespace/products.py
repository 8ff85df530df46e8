"""The products that are composed from `matmul` and `sum`."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from ferrokern import _native
from ferrokern._namespace.manipulation import moveaxis
from ferrokern._namespace.operands import any_kind, on_one_device
from ferrokern._native import Array
from ferrokern._typing import Operand


@any_kind
def vecdot(x1: Operand, x2: Operand, /, *, axis: int = -1) -> Array:
    """The sums of the products along `axis`, with `x1` conjugated. The other axes broadcast."""
    a, b = (moveaxis(x, axis, -1) for x in on_one_device([x1, x2]))
    if a.shape[-1] != b.shape[-1]:
        raise ValueError(f"vecdot: the axis has {a.shape[-1]} elements in `x1`, and {b.shape[-1]}")
    products = (_native.conj(a) if a._parts else a) * b
    return _native.sum(products, -1, dtype=products._dtype_name)


@any_kind
def tensordot(
    x1: Operand, x2: Operand, /, *, axes: int | Sequence[int | Sequence[int]] = 2
) -> Array:
    """The sums of products over the last `axes` axes of `x1` and the first of `x2`.

    `axes` may also be two sequences, which list those of each.

    >>> fk.tensordot(fk.ones((2, 3, 4)), fk.ones((4, 5, 3)), axes=([1, 2], [2, 0])).shape
    (2, 5)
    """
    a, b = on_one_device([x1, x2])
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
