"""Views, joins, copies and new arrays, under NumPy's signatures."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ferrokern import _native
from ferrokern._namespace import manipulation
from ferrokern._namespace.operands import beside, on_one_device
from ferrokern._native import Array
from ferrokern._numpy.host import on_host


def reshape(a: Array, shape: Any, order: Any = "C", *, copy: bool | None = None) -> Any:
    """Never falls back to a host copy, because `order` and `copy` depend on the strides."""
    shape = manipulation.dummy_like(a).reshape(shape, order=order).shape
    letter = (order or "C").upper()
    if letter == "F" or (letter == "A" and a.T._is_contiguous and not a._is_contiguous):
        return manipulation.reshape(a.T, shape[::-1], copy=copy).T
    return manipulation.reshape(a, shape, copy=copy)


def ravel(a: Array, order: Any = "C") -> Any:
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


def _at_least(rank: int, arrays: Sequence[Any]) -> list[Array]:
    return [x[(*[None] * (rank - x.ndim), ...)] for x in on_one_device(arrays)]


def hstack(tup: Sequence[Any]) -> Any:
    parts = _at_least(1, tup)
    return manipulation.concat(parts, axis=0 if parts[0].ndim == 1 else 1)


def vstack(tup: Sequence[Any]) -> Any:
    return manipulation.concat(_at_least(2, tup))


def copyto(dst: Any, src: Any, casting: Any = "same_kind", where: Any = True) -> None:
    if not isinstance(dst, Array):
        # The caller has asked for the values on the host, so there is nothing to warn of.
        np.copyto(dst, on_host(src), casting, on_host(where))
        return
    source = src if type(src) in (bool, int, float, complex) else beside(dst, src)
    # NumPy's own check, on arrays without elements.
    stand_in = np.empty(0, source.dtype) if isinstance(source, Array) else source
    np.copyto(np.empty(0, dst.dtype), stand_in, casting)
    if where is True:
        dst[...] = source
    else:
        values = (
            source.astype(dst.dtype, copy=False)
            if isinstance(source, Array)
            else dst.dtype.type(source)
        )
        _native.where(where, values, dst, out=dst)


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
        raise TypeError("new arrays are row-major")
    shape = a.shape if shape is None else shape
    dtype = a.dtype if dtype is None else dtype
    return _native.empty(shape, dtype, device=a.device)
