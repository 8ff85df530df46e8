"""Implements `__array_function__`, through which `np.sum` and the like reach an `fk.Array`."""

import inspect
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from ferrokern import _native
from ferrokern._namespace import (
    creation,
    dtypes,
    elementwise,
    manipulation,
    products,
    searching,
    sets,
    statistics,
)
from ferrokern._namespace.operands import PROTOCOLS, beside, overrides
from ferrokern._native import Array
from ferrokern._numpy import arithmetic, arranging, counting, host
from ferrokern._numpy.host import on_host

Function = Callable[..., Any]


def _filled_like(
    value: int, a: Array, dtype: Any = None, order: str = "K", subok: bool = True, shape: Any = None
) -> Array:
    return arranging.full_like(a, value, dtype, order, subok, shape)


# These have the standard's signatures in NumPy too. NumPy 2.0 lacks some of them.
_AS_IN_THE_STANDARD = {
    dtypes: ("astype", "can_cast", "result_type"),
    manipulation: ("matrix_transpose", "unstack"),
    searching: ("nonzero",),
    sets: ("unique_all", "unique_counts", "unique_inverse", "unique_values"),
    statistics: ("count_nonzero", "cumulative_prod", "cumulative_sum"),
}

_COUNTERPARTS: dict[Function, Function] = {
    **{
        getattr(np, name): getattr(module, name)
        for module, names in _AS_IN_THE_STANDARD.items()
        for name in names
        if hasattr(np, name)
    },
    np.sum: arithmetic.total,
    np.mean: arithmetic.mean,
    np.prod: arithmetic.product,
    np.min: partial(arithmetic.select, _native.min),
    np.amin: partial(arithmetic.select, _native.min),
    np.max: partial(arithmetic.select, _native.max),
    np.amax: partial(arithmetic.select, _native.max),
    np.argmin: partial(arithmetic.select, _native.argmin),
    np.argmax: partial(arithmetic.select, _native.argmax),
    np.all: partial(arithmetic.truth, statistics.all),
    np.any: partial(arithmetic.truth, statistics.any),
    np.var: partial(arithmetic.spread, False),
    np.std: partial(arithmetic.spread, True),
    np.cumsum: partial(arithmetic.running, statistics.cumulative_sum),
    np.cumprod: partial(arithmetic.running, statistics.cumulative_prod),
    np.diff: lambda a, n=1, axis=-1, prepend=None, append=None: statistics.diff(
        a, axis=axis, n=n, prepend=prepend, append=append
    ),
    np.clip: arithmetic.clip,
    np.round: arithmetic.around,
    np.around: arithmetic.around,
    np.real: lambda val: elementwise.real(val),
    np.imag: lambda val: elementwise.imag(val),
    np.isclose: arithmetic.isclose,
    np.allclose: lambda *given, **named: bool(statistics.all(arithmetic.isclose(*given, **named))),
    np.array_equal: arithmetic.array_equal,
    np.dot: arithmetic.dot,
    np.outer: arithmetic.outer,
    np.tensordot: lambda a, b, axes=2: products.tensordot(a, b, axes=axes),
    np.linalg.norm: arithmetic.norm,
    np.sort: partial(counting.ordered, searching.sort),
    np.argsort: partial(counting.ordered, searching.argsort),
    np.searchsorted: lambda a, v, side="left", sorter=None: searching.searchsorted(
        a, v, side=side, sorter=sorter
    ),
    np.where: counting.where,
    np.argwhere: counting.argwhere,
    np.flatnonzero: lambda a: _native.compress(a, None),
    np.take: counting.take,
    np.take_along_axis: counting.take_along_axis,
    np.unique: counting.unique,
    np.bincount: counting.bincount,
    np.histogram: counting.histogram,
    np.reshape: arranging.reshape,
    np.ravel: arranging.ravel,
    np.squeeze: lambda a, axis=None: manipulation.squeeze(a, axis),
    np.expand_dims: lambda a, axis: manipulation.expand_dims(a, axis),
    np.broadcast_to: lambda array, shape: manipulation.broadcast_to(array, shape),
    np.broadcast_arrays: lambda *arrays: tuple(manipulation.broadcast_arrays(*arrays)),
    np.transpose: lambda a, axes=None: manipulation.rearranged(np.transpose, a, axes),
    np.swapaxes: partial(manipulation.rearranged, np.swapaxes),
    np.moveaxis: partial(manipulation.rearranged, np.moveaxis),
    np.flip: lambda m, axis=None: manipulation.flip(m, axis=axis),
    np.roll: lambda a, shift, axis=None: manipulation.roll(a, shift, axis=axis),
    np.tile: lambda A, reps: manipulation.tile(A, reps),
    np.repeat: lambda a, repeats, axis=None: manipulation.repeat(a, repeats, axis=axis),
    np.concatenate: lambda arrays, axis=0: manipulation.concat(arrays, axis=axis),
    np.stack: lambda arrays, axis=0: manipulation.stack(arrays, axis=axis),
    np.hstack: arranging.hstack,
    np.vstack: arranging.vstack,
    np.tril: lambda m, k=0: creation.tril(m, k=k),
    np.triu: lambda m, k=0: creation.triu(m, k=k),
    np.meshgrid: lambda *xi, indexing="xy": tuple(creation.meshgrid(*xi, indexing=indexing)),
    np.copy: lambda a: a.copy(),
    np.copyto: arranging.copyto,
    np.empty_like: arranging.empty_like,
    np.zeros_like: partial(_filled_like, 0),
    np.ones_like: partial(_filled_like, 1),
    np.full_like: arranging.full_like,
    np.shape: lambda a: a.shape,
    np.ndim: lambda a: a.ndim,
    np.size: lambda a, axis=None: np.size(manipulation.dummy_like(a), axis),
    np.iscomplexobj: lambda x: x._parts is not None,
    np.isrealobj: lambda x: x._parts is None,
}

# NumPy's marker for an omitted argument. Wrappers of NumPy's functions forward it.
_NOT_GIVEN = inspect.signature(np.sum).parameters["keepdims"].default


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
    # A host copy cannot be written, so our own error is the one that names the cause.
    if ours is not None and function is np.copyto:
        return ours(*arguments, **keywords)
    if ours is not None:
        with suppress(TypeError):
            return ours(*arguments, **keywords)
    result = on_numpy(*on_host(arguments), **on_host(keywords))
    host.warn(f"{function.__module__}.{function.__name__}")
    return result


def _create_like(
    like: Array, function: Function, arguments: tuple[Any, ...], keywords: dict[str, Any]
) -> Any:
    """Handles a call with `like=`. Only those pass a function without an `_implementation`."""
    is_conversion = function in (np.asarray, np.asanyarray) and keywords.keys() <= {"dtype"}
    if is_conversion and arguments and isinstance(arguments[0], Array):
        return _native.asarray(*arguments, **keywords, device=like.device)
    made = function(*on_host(arguments), **on_host(keywords))
    try:
        return beside(like, made)
    except TypeError:
        return made
