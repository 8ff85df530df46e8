"""How an array prints."""

import itertools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ferrokern import _native
from ferrokern._libraries import ML_DTYPES


def array_repr(array: _native.Array, has_values: bool) -> str:
    """Formats an array. `has_values` is false while a graph is recorded, when nothing has run."""
    place = f"dtype={array._dtype_name}, device='{array.device}'"
    if not has_values:
        return f"Array(..., shape={array.shape}, {place})"
    options = np.get_printoptions()
    is_large = array.size > options["threshold"]
    values = _edges(array, options["edgeitems"]) if is_large else _download(array)
    text = np.array2string(
        values, separator=", ", prefix="Array(", threshold=0 if is_large else None
    )
    hides_shape = is_large or (array.size == 0 and array.ndim > 1)
    shape = f", shape={array.shape}" if hides_shape else ""
    return f"Array({text}{shape}, {place})"


def _download(array: _native.Array) -> NDArray[Any]:
    # NumPy may not know these dtypes, and prints them badly when it does.
    return (array.astype("float32") if array._dtype_name in ML_DTYPES else array).numpy()


def _edges(array: _native.Array, count: int) -> NDArray[Any]:
    """Downloads only the elements that NumPy's summary of a large array shows.

    Each long axis gets one more element, which NumPy replaces with `...`.
    """
    shape = tuple(min(length, 2 * count + 1) for length in array.shape)
    parts = [
        [slice(None)] if kept == length else [slice(count + 1), slice(-count, None)][: count + 1]
        for kept, length in zip(shape, array.shape, strict=True)
    ]
    edges = _native.empty(shape, array._dtype_name, device=array.device)
    for corner in itertools.product(*parts):
        edges[corner] = array[corner]
    return _download(edges)
