"""The distinct elements of an array, in ascending order. Each call waits for their number.

Each NaN is distinct from every other, and the two zeros are one element.
"""

from typing import NamedTuple

from ferrokern import _native
from ferrokern._namespace.operands import any_kind
from ferrokern._namespace.searching import argsort, sort
from ferrokern._namespace.statistics import diff
from ferrokern._native import Array, asarray
from ferrokern._typing import Operand


class UniqueAllResult(NamedTuple):
    values: Array
    indices: Array
    inverse_indices: Array
    counts: Array


class UniqueCountsResult(NamedTuple):
    values: Array
    counts: Array


class UniqueInverseResult(NamedTuple):
    values: Array
    inverse_indices: Array


def _starts_run(ordered: Array, equal_nan: bool) -> Array:
    """Whether each element differs from the one before it."""
    starts = _native.ones(ordered.shape, bool, device=ordered.device)
    _native.not_equal(ordered[1:], ordered[:-1], out=starts[1:])
    if equal_nan:
        starts[1:] &= ordered[:-1] == ordered[:-1]
    return starts


def values_and_counts(x: Array, equal_nan: bool = False) -> UniqueCountsResult:
    ordered = sort(x.reshape(-1))
    firsts = _native.compress(_starts_run(ordered, equal_nan), None)
    return UniqueCountsResult(_native.take(ordered, 0, [firsts]), diff(firsts, append=x.size))


def all_results(x: Array, equal_nan: bool = False) -> UniqueAllResult:
    flat = x.reshape(-1)
    order = argsort(flat)
    starts = _starts_run(_native.take(flat, 0, [order]), equal_nan)
    firsts = _native.compress(starts, None)
    indices = _native.take(order, 0, [firsts])
    inverse = _native.empty(x.size, "int64", device=x.device)
    _native.put(inverse, 0, [order], _native.cumulative(starts, 0, False) - 1, False)
    values, counts = _native.take(flat, 0, [indices]), diff(firsts, append=x.size)
    return UniqueAllResult(values, indices, inverse.reshape(x.shape), counts)


@any_kind
def unique_values(x: Operand, /) -> Array:
    """The distinct elements, in ascending order."""
    return values_and_counts(asarray(x)).values


@any_kind
def unique_counts(x: Operand, /) -> UniqueCountsResult:
    """The distinct `values`, and the `counts` of their occurrences.

    >>> found = fk.unique_counts(fk.asarray([5, 3, 5]))
    >>> found.values.tolist(), found.counts.tolist()
    ([3, 5], [1, 2])
    """
    return values_and_counts(asarray(x))


@any_kind
def unique_inverse(x: Operand, /) -> UniqueInverseResult:
    """The distinct `values`, and the `inverse_indices` that pick `x` from them."""
    found = all_results(asarray(x))
    return UniqueInverseResult(found.values, found.inverse_indices)


@any_kind
def unique_all(x: Operand, /) -> UniqueAllResult:
    """What the other `unique_` functions give, and the `indices` of the first occurrences."""
    return all_results(asarray(x))
