"""Sorting, searching and histograms, under NumPy's signatures."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from ferrokern import _native
from ferrokern._namespace import manipulation, searching, sets
from ferrokern._namespace.operands import on_one_device
from ferrokern._native import Array
from ferrokern._numpy.arithmetic import into
from ferrokern._numpy.host import on_host

# A histogram finds the bins of this many elements at a time, since each takes 8 bytes.
_CHUNK = 1 << 24


def ordered(
    ours: Callable[..., Any], a: Array, axis: Any = -1, kind: Any = None, *, stable: Any = None
) -> Any:
    """`sort` or `argsort`. A stable sort serves for every `kind`."""
    np.sort([], kind=kind, stable=stable)
    return ours(a.reshape(-1)) if axis is None else ours(a, axis)


def where(condition: Any, *values: Any) -> Any:
    return _native.where(condition, *values) if values else searching.nonzero(condition)


def argwhere(a: Array) -> Any:
    if a.ndim == 0:
        return argwhere(a[None])[:, :0]
    return manipulation.stack(searching.nonzero(a), axis=1)


def take(a: Any, indices: Any, axis: Any = None, out: Any = None, mode: str = "raise") -> Any:
    a, indices = on_one_device([a, indices])
    if mode != "raise" or (indices.size and indices.dtype.kind not in "iu"):
        raise TypeError("only checked integers are indices on the device")
    return into(out, searching.take(a, indices, axis=axis))


def take_along_axis(arr: Any, indices: Any, axis: Any = -1) -> Any:
    if axis is None:
        arr, axis = arr.reshape(-1), 0
    return searching.take_along_axis(arr, indices, axis=axis)


def unique(
    ar: Array,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    *,
    equal_nan: bool = True,
) -> Any:
    extras: list[Array | None]
    if return_index or return_inverse:
        values, *extras = sets.all_results(ar, equal_nan)
    else:
        values, counts = sets.values_and_counts(ar, equal_nan)
        extras = [None, None, counts]
    wanted = (return_index, return_inverse, return_counts)
    extras = [extra for extra, is_wanted in zip(extras, wanted, strict=True) if is_wanted]
    return (values, *extras) if extras else values


def bincount(x: Any, /, weights: Any = None, minlength: int = 0) -> Array:
    x, *given = on_one_device([x] if weights is None else [x, weights])
    length = operator.index(minlength)
    if x.ndim != 1 or length < 0:
        raise ValueError("bincount: `x` must have one axis, and `minlength` must not be negative")
    if x.size and x.dtype.kind in "biu":
        if _native.min(x).item() < 0:
            raise ValueError("bincount: `x` must have no negative elements")
        length = max(length, _native.max(x).item() + 1)
    return _native.bincount(x, given[0] if given else None, length)


def histogram(
    a: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None
) -> tuple[Array, Array]:
    operands = [a, *(each for each in (weights, bins) if isinstance(each, Array))]
    a, *given = on_one_device([on_one_device(operands)[0], *([] if weights is None else [weights])])
    if given and given[0].shape != a.shape:
        raise ValueError("histogram: `weights` must have the shape of `a`")
    edges = _native.asarray(_edges(a, on_host(bins), on_host(range)), device=a.device)
    count, last = edges.size - 1, edges[-1]
    flat, *flat_weights = (each.reshape(-1) for each in (a, *given))
    totals = _native.zeros(count, "float64" if given else "int64", device=a.device)
    for start in np.arange(0, a.size, _CHUNK):
        values, *chunk_weights = (each[start : start + _CHUNK] for each in (flat, *flat_weights))
        found = _native.search_sorted(edges, values, True) - 1
        # The last bin has its right edge too.
        _native.where(values == last, count - 1, found, out=found)
        totals += _native.bincount(found, chunk_weights[0] if given else None, count)
    totals = totals.astype(given[0].dtype, copy=False) if given else totals
    if density:
        return totals / (edges[1:] - edges[:-1]).astype("float64") / _native.sum(totals), edges
    return totals, edges


def _edges(a: Array, bins: Any, limits: Any) -> Any:
    """NumPy's own edges. Unless it is to choose their number, they depend only on the extremes."""
    if isinstance(bins, str):
        raise TypeError("a rule for the number of bins needs all of the data")
    extremes = np.empty(0, a.dtype)
    if limits is None and np.ndim(bins) == 0 and a.size:
        extremes = np.array([_native.min(a).item(), _native.max(a).item()], a.dtype)
    return np.histogram_bin_edges(extremes, bins, limits)
