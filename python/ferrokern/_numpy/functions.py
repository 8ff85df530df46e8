"""Implements `__array_function__`, through which `np.sum` and the like reach an `fk.Array`."""

import inspect
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import cache, partial
from typing import Any

import numpy as np

from ferrokern import _native
from ferrokern._native import Array
from ferrokern._numpy import arithmetic, arranging
from ferrokern._numpy.operands import HostOnlyError, on_host, on_one_device
from ferrokern._numpy.overrides import PROTOCOLS, overrides

Function = Callable[..., Any]


def _result_type(*operands: Any) -> np.dtype[Any]:
    return np.result_type(*(x.dtype if isinstance(x, Array) else x for x in operands))


def _filled_like(
    value: int, a: Array, dtype: Any = None, order: str = "K", subok: bool = True, shape: Any = None
) -> Array:
    return arranging.full_like(a, value, dtype, order, subok, shape)


_COUNTERPARTS: dict[Function, Function] = {
    np.sum: partial(arithmetic.reduce, _native.sum),
    np.mean: partial(arithmetic.reduce, _native.mean),
    np.min: partial(arithmetic.select, _native.min),
    np.amin: partial(arithmetic.select, _native.min),
    np.max: partial(arithmetic.select, _native.max),
    np.amax: partial(arithmetic.select, _native.max),
    np.argmin: partial(arithmetic.select, _native.argmin),
    np.argmax: partial(arithmetic.select, _native.argmax),
    np.dot: arithmetic.dot,
    np.tensordot: arithmetic.tensordot,
    np.reshape: arranging.reshape,
    np.ravel: arranging.ravel,
    np.squeeze: arranging.squeeze,
    np.expand_dims: arranging.expand_dims,
    np.broadcast_to: arranging.broadcast_to,
    np.transpose: arranging.transpose,
    np.swapaxes: partial(arranging.rearrange, np.swapaxes),
    np.moveaxis: partial(arranging.rearrange, np.moveaxis),
    np.concatenate: arranging.concatenate,
    np.stack: arranging.stack,
    np.copy: lambda a: a.copy(),
    np.empty_like: arranging.empty_like,
    np.zeros_like: partial(_filled_like, 0),
    np.ones_like: partial(_filled_like, 1),
    np.full_like: arranging.full_like,
    np.shape: lambda a: a.shape,
    np.ndim: lambda a: a.ndim,
    np.size: lambda a, axis=None: np.size(arranging.dummy_like(a), axis),
    np.result_type: _result_type,
}

_signature = cache(inspect.signature)

# NumPy's marker for an omitted argument. Wrappers of NumPy's functions forward it.
_NOT_GIVEN = _signature(np.sum).parameters["keepdims"].default


def apply_function(
    array: Array,
    function: Function,
    types: Collection[type],
    arguments: tuple[Any, ...],
    keywords: dict[str, Any],
) -> Any:
    if not all(issubclass(kind, Array | np.ndarray) for kind in types):
        return NotImplemented  # Such as Dask's array, which handles the call itself.
    if function in (np.shares_memory, np.may_share_memory):
        return NotImplemented  # Host copies never share memory, so the answer could be wrong.
    on_numpy = getattr(function, "_implementation", None)
    if on_numpy is None:
        return _create_like(array, function, arguments, keywords)
    subclasses = [kind for kind in types if kind is not Array and kind is not np.ndarray]
    if any(overrides(kind, protocol) for kind in subclasses for protocol in PROTOCOLS):
        # Such a subclass ends up in NumPy's own method, which refuses our arrays as operands.
        return function(*on_host(arguments), **on_host(keywords))
    ours = _COUNTERPARTS.get(function)
    keywords = {name: value for name, value in keywords.items() if value is not _NOT_GIVEN}
    if ours is not None and _accepts(ours, arguments, keywords):
        with suppress(HostOnlyError):
            return ours(*arguments, **keywords)
    return on_numpy(*on_host(arguments), **on_host(keywords))


def _accepts(ours: Function, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> bool:
    try:
        _signature(ours).bind(*arguments, **keywords)
    except TypeError:
        return False
    return True


def _create_like(
    like: Array, function: Function, arguments: tuple[Any, ...], keywords: dict[str, Any]
) -> Any:
    """Handles a call with `like=`. Only those pass a function without an `_implementation`."""
    is_conversion = function in (np.asarray, np.asanyarray) and keywords.keys() <= {"dtype"}
    if is_conversion and arguments and isinstance(arguments[0], Array):
        return _native.asarray(*arguments, **keywords, device=like.device)
    made = function(*on_host(arguments), **on_host(keywords))
    try:
        return on_one_device([like, made])[1]
    except HostOnlyError:
        return made
