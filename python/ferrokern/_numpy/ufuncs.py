"""Implements `__array_ufunc__`, through which ufuncs and `ndarray + Array` reach our arrays."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from ferrokern import _native
from ferrokern._numpy.arithmetic import reduce
from ferrokern._numpy.operands import HostOnlyError, on_host, on_one_device
from ferrokern._numpy.overrides import has_own_rules, overrides, with_host_copies

_RENAMED = {"absolute": "abs"}
# These give NumPy's own arrays although we have functions of their names. Programs index with such
# a mask, or call its `any`, and an `Array` can do neither.
_MASKS = {np.equal, np.not_equal, np.less, np.less_equal, np.greater, np.greater_equal, np.isnan}
_REDUCTIONS: dict[np.ufunc, Callable[..., Any]] = {
    np.add: _native.sum,
    np.maximum: _native.max,
    np.minimum: _native.min,
}


def apply_ufunc(ufunc: np.ufunc, method: str, *inputs: Any, **keywords: Any) -> Any:
    outputs = keywords.get("out", ())
    foreign = [x for x in (*inputs, *outputs) if has_own_rules(x)]
    if any(
        not isinstance(x, np.ndarray) and overrides(type(x), "__array_ufunc__") for x in foreign
    ):
        return NotImplemented  # Such as Dask's array, which handles the call itself.
    if method == "at" and isinstance(inputs[0], _native.Array):
        return NotImplemented
    if foreign:
        return with_host_copies(ufunc, method, inputs, keywords)
    options = {**keywords, "out": outputs[0] if outputs else None}
    with suppress(HostOnlyError):
        if method == "__call__" and options.keys() <= {"out", "dtype"}:
            return _call(ufunc, inputs, **options)
        is_plain = options.keys() <= {"axis", "dtype", "out", "keepdims"}
        if method == "reduce" and ufunc in _REDUCTIONS and is_plain:
            return reduce(_REDUCTIONS[ufunc], *inputs, **{"axis": 0, **options})

    if any(isinstance(target, _native.Array) for target in outputs):
        return NotImplemented
    return getattr(ufunc, method)(*on_host(inputs), **on_host(keywords))


def _call(ufunc: np.ufunc, inputs: tuple[Any, ...], out: Any, dtype: Any = None) -> Any:
    ours = getattr(_native, _RENAMED.get(ufunc.__name__, ufunc.__name__), None)
    if ours is None or ufunc in _MASKS or getattr(np, ufunc.__name__, None) is not ufunc:
        raise HostOnlyError
    return ours(*(inputs if dtype is None else _converted(ufunc, inputs, dtype)), out=out)


def _converted(ufunc: np.ufunc, inputs: tuple[Any, ...], dtype: Any) -> list[Any]:
    """Converts the inputs as NumPy would for a result of `dtype`, or raises NumPy's own error."""
    is_number = [type(x) in (int, float) for x in inputs]
    arrays = iter(on_one_device(x for x, skip in zip(inputs, is_number, strict=True) if not skip))
    operands = [x if skip else next(arrays) for x, skip in zip(inputs, is_number, strict=True)]
    given = [getattr(x, "dtype", type(x)) for x in operands]
    wanted = (*[None] * len(given), np.dtype(dtype))
    *chosen, _ = ufunc.resolve_dtypes((*given, None), signature=wanted)
    try:
        return [
            x.astype(each, copy=False) if isinstance(x, _native.Array) else each.type(x)
            for x, each in zip(operands, chosen, strict=True)
        ]
    except TypeError as error:
        raise HostOnlyError from error
