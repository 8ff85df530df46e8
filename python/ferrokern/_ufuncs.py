"""NumPy's ufuncs on an array, which is also how `ndarray + Array` arrives."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ferrokern import _native
from ferrokern._libraries import library_of

_RENAMED = {"absolute": "abs"}


def apply_ufunc(ufunc: np.ufunc, method: str, *inputs: Any, **keywords: Any) -> Any:
    outputs = keywords.get("out", ())
    if any(map(_has_own_rules, (*inputs, *outputs))):
        return NotImplemented
    ours = _counterpart(ufunc)
    if ours is not None and method == "__call__" and keywords.keys() <= {"out"}:
        return ours(*inputs, out=outputs[0] if outputs else None)

    # The rest runs on copies, so a write to one of them would be lost.
    written = (*outputs, inputs[0]) if method == "at" else outputs
    if any(isinstance(target, _native.Array) for target in written):
        return NotImplemented
    on_host = {name: _to_host(value) for name, value in keywords.items()}
    return getattr(ufunc, method)(*map(_to_host, inputs), **on_host)


def _counterpart(ufunc: np.ufunc) -> Callable[..., Any] | None:
    if getattr(np, ufunc.__name__, None) is not ufunc:
        return None
    return getattr(_native, _RENAMED.get(ufunc.__name__, ufunc.__name__), None)


def _has_own_rules(operand: object) -> bool:
    """Whether it is a container, such as Dask's array, that should handle the call itself."""
    is_known = isinstance(operand, _native.Array | np.ndarray) or library_of(operand) is not None
    return not is_known and hasattr(operand, "__array_ufunc__")


def _to_host(value: Any) -> Any:
    return value.numpy() if isinstance(value, _native.Array) else value
