"""Operands that define NumPy's operations for themselves, such as quantities with units."""

from typing import Any

import numpy as np

from ferrokern._native import Array
from ferrokern._numpy.host import on_host


def offer_operator(name: str, array: Array, other: object) -> Any:
    """Lets `other`, which overrides NumPy's operations, handle the operator for the ufunc `name`.

    After `NotImplemented`, Python tries the reflected operator of `other`. As in NumPy, that takes
    precedence for a subclass of `ndarray`.
    """
    method = getattr(type(other), "__array_ufunc__", None)
    if method is None or isinstance(other, np.ndarray):
        return NotImplemented
    return method(other, getattr(np, name), "__call__", array, other)


def with_host_copies(
    ufunc: np.ufunc, method: str, inputs: tuple[Any, ...], keywords: dict[str, Any]
) -> Any:
    """Calls the ufunc with NumPy arrays in place of ours, and copies the outputs back.

    This lets a subclass of `ndarray` handle the call. Its override usually ends up in NumPy's own
    `__array_ufunc__`, which refuses to run while one of our arrays is among the operands.
    """
    outputs = keywords.pop("out", ())
    copies = tuple(out.numpy() if isinstance(out, Array) else out for out in outputs)
    options = {**on_host(keywords), "out": copies} if outputs else on_host(keywords)
    results = getattr(ufunc, method)(*on_host(inputs), **options)
    originals = {}
    for out, copy in zip(outputs, copies, strict=True):
        if copy is not out:
            out[...] = copy
            originals[id(copy)] = out
    if type(results) is tuple:
        return tuple(originals.get(id(result), result) for result in results)
    return originals.get(id(results), results)
