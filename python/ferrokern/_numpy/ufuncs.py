"""Implements `__array_ufunc__`, through which ufuncs and `ndarray + Array` reach our arrays."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ferrokern import _native
from ferrokern._namespace import products, statistics
from ferrokern._namespace.dtypes import is_inexact
from ferrokern._namespace.operands import has_own_rules, on_one_device, overrides
from ferrokern._numpy import arithmetic, host
from ferrokern._numpy.host import on_host
from ferrokern._numpy.overrides import with_host_copies

Function = Callable[..., Any]


def _rint(x: Any, out: Any = None) -> Any:
    (x,) = on_one_device([x])
    return _native.round(x if is_inexact(x) else x.astype(np.result_type(x, np.float16)), out=out)


def _floor_divide(a: Any, b: Any, out: Any = None) -> Any:
    """Where an operand is infinite NumPy follows Python, and ours follows the standard."""
    quotient = _native.floor_divide(a, b)
    if isinstance(quotient, _native.Array) and is_inexact(quotient):
        rest = _native.remainder(a, b)
        quotient[_native.isinf(rest)] = -1
        quotient[_native.isnan(rest) & _native.not_equal(b, 0)] = math.nan
    return quotient if out is None else _native.multiply(quotient, True, out=out)


# NumPy has each of the standard's names too, though not always for a ufunc.
_CALLS: dict[Any, Function] = {
    **{getattr(np, name): getattr(_native, name) for name in _native.ELEMENTWISE},
    np.floor_divide: _floor_divide,
    np.rint: _rint,
    np.positive: lambda x, out=None: _native.multiply(x, True, out=out) if out is not None else +x,
    np.matmul: _native.matmul,
    np.vecdot: lambda a, b, out=None, axis=-1: arithmetic.into(
        out, products.vecdot(a, b, axis=axis)
    ),
}
_METHODS: dict[tuple[np.ufunc, str], Function] = {
    (np.add, "reduce"): arithmetic.total,
    (np.multiply, "reduce"): arithmetic.product,
    (np.maximum, "reduce"): partial(arithmetic.select, _native.max),
    (np.minimum, "reduce"): partial(arithmetic.select, _native.min),
    (np.logical_and, "reduce"): partial(arithmetic.truth, statistics.all),
    (np.logical_or, "reduce"): partial(arithmetic.truth, statistics.any),
    (np.add, "accumulate"): partial(arithmetic.running, statistics.cumulative_sum),
    (np.multiply, "accumulate"): partial(arithmetic.running, statistics.cumulative_prod),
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
    options = {
        name: value for name, value in keywords.items() if name != "dtype" or value is not None
    }
    options["out"] = outputs[0] if outputs else None
    writes_ours = any(isinstance(target, _native.Array) for target in outputs)
    try:
        if method == "__call__" and ufunc in _CALLS:
            dtype = options.pop("dtype", None)
            operands = inputs if dtype is None else _converted(ufunc, inputs, dtype)
            return _CALLS[ufunc](*operands, **options)
        if (ufunc, method) in _METHODS:
            return _METHODS[ufunc, method](*inputs, **{"axis": 0, **options})
    except TypeError:
        if writes_ours:
            raise
    if writes_ours:
        return NotImplemented
    result = getattr(ufunc, method)(*on_host(inputs), **on_host(keywords))
    host.warn(f"numpy.{ufunc.__name__}.{method}".removesuffix(".__call__"))
    return result


def _converted(ufunc: np.ufunc, inputs: tuple[Any, ...], dtype: Any) -> list[Any]:
    """Converts the inputs as NumPy would for a result of `dtype`, or raises NumPy's own error."""
    is_number = [type(x) in (int, float, complex) for x in inputs]
    arrays = iter(on_one_device(x for x, skip in zip(inputs, is_number, strict=True) if not skip))
    operands = [x if skip else next(arrays) for x, skip in zip(inputs, is_number, strict=True)]
    given = [getattr(x, "dtype", type(x)) for x in operands]
    wanted = (*[None] * len(given), np.dtype(dtype))
    *chosen, _ = ufunc.resolve_dtypes((*given, None), signature=wanted)
    return [
        x.astype(each, copy=False) if isinstance(x, _native.Array) else each.type(x)
        for x, each in zip(operands, chosen, strict=True)
    ]
