"""Rust closures as operations."""

from collections.abc import Sequence
from typing import Any, TypeAlias, overload

import numpy as np
from numpy.typing import DTypeLike

from ferrokern import _native
from ferrokern._native import Array
from ferrokern._pickle_format import FORMAT, check_format, restorer
from ferrokern._typing import Operand

ResultTypes: TypeAlias = DTypeLike | Sequence[DTypeLike | None] | None


class Elementwise:
    """The callable that `fk.elementwise` returns."""

    def __init__(self, closure: str, dtype: Any = None) -> None:
        if not isinstance(closure, str):
            raise TypeError(
                f'`closure` must be a str of Rust, such as "|x| x * x", not {closure!r}'
            )
        is_tuple = isinstance(dtype, tuple | list)
        if is_tuple and len(dtype) < 2:
            raise ValueError(f"a tuple for `dtype` must have two or more entries, not {len(dtype)}")
        dtypes = list(dtype) if is_tuple else [dtype]
        self._results = [_native.MapClosure(closure, dtypes, i) for i in range(len(dtypes))]
        names = tuple(result.dtype for result in self._results)
        self._fields = (closure,) if dtype is None else (closure, names if is_tuple else names[0])

    def __call__(
        self, *operands: Operand, out: Operand | None = None, device: str | None = None
    ) -> Any:
        try:
            if len(self._results) == 1:
                return self._results[0].apply(operands, out, device)
            return self._several(operands, out, device)
        except _native.CompileError as error:
            if len(self._fields) == 1 and "mismatched types" in str(error):
                error.add_note(
                    "A closure that returns another type than it takes needs `dtype`, as in "
                    "fk.elementwise(closure, dtype=bool), or a tuple of dtypes for several results."
                )
            raise

    def _several(self, operands: tuple[Any, ...], out: Any, device: str | None) -> tuple[Any, ...]:
        count = len(self._results)
        if out is not None and not (isinstance(out, tuple) and len(out) == count):
            raise TypeError(f"`out` must be a tuple of {count} arrays, one for each result")
        # An output may be an operand too, so none is written until all results are there.
        results = tuple(result.apply(operands, None, device) for result in self._results)
        if out is None:
            return results
        pairs = list(zip(out, results, strict=True))
        for target, result in pairs:
            _native.check_output(target, result)
        for target, result in pairs:
            _native.assign(target, result)
        return tuple(out)

    def __reduce__(self) -> tuple[Any, ...]:
        return restore_elementwise, (FORMAT, *self._fields)

    def __repr__(self) -> str:
        return f"ferrokern.elementwise({', dtype='.join(map(repr, self._fields))})"


class Reduction:
    """The callable that `fk.reduction` returns."""

    def __init__(
        self, map: str | None, combine: str, identity: float, dtype: DTypeLike | None
    ) -> None:
        if isinstance(identity, np.generic):
            identity = identity.item()
        self._native = _native.ReduceClosure(map, combine, identity, dtype)
        self._fields = (map, combine, identity, self._native.dtype)

    @overload
    def __call__(
        self,
        x: Array,
        axis: int | tuple[int, ...] | None = None,
        *,
        keepdims: bool = False,
        out: Array | None = None,
        device: str | None = None,
    ) -> Array: ...
    @overload
    def __call__(
        self,
        x: Operand,
        axis: int | tuple[int, ...] | None = None,
        *,
        keepdims: bool = False,
        out: Operand | None = None,
        device: str | None = None,
    ) -> Any: ...
    def __call__(
        self,
        x: Operand,
        axis: int | tuple[int, ...] | None = None,
        *,
        keepdims: bool = False,
        out: Operand | None = None,
        device: str | None = None,
    ) -> Any:
        return self._native.apply(x, axis, bool(keepdims), out, device)

    def __reduce__(self) -> tuple[Any, ...]:
        return restore_reduction, (FORMAT, *self._fields)

    def __repr__(self) -> str:
        template = "ferrokern.reduction(map={!r}, combine={!r}, identity={!r}, dtype={!r})"
        return template.format(*self._fields)


def elementwise(closure: str, *, dtype: ResultTypes = None) -> Elementwise:
    """An elementwise function from a Rust closure, such as "|a, b| (a * b).maximum(0.0)".

    It is called like the built-in ones, and reads and writes each array once. The closure gets and
    returns the operands' common type, but f32 for the 16-bit floats. It is compiled when it is
    first used with each dtype.

    With `dtype` it returns that type instead, such as bool. With a tuple it returns several
    results, and None there stands for the operands' type.

    >>> relu_of_product = fk.elementwise("|a, b| (a * b).maximum(0.0)")
    >>> relu_of_product(fk.asarray([-1.0, 2.0]), 3.0).tolist()
    [0.0, 6.0]
    """
    return Elementwise(closure, dtype)


def reduction(
    map: str | None = None, *, combine: str, identity: float, dtype: DTypeLike | None = None
) -> Reduction:
    """A reduction from Rust closures, which is called like `fk.sum`.

    Each element is converted to `dtype`, if there is one, and goes through `map`. `combine` joins
    the values: it must be associative and commutative, and `identity` its neutral value.

    >>> sum_of_squares = fk.reduction("|x| x * x", combine="|a, b| a + b", identity=0)
    >>> sum_of_squares(fk.asarray([3.0, 4.0])).item()
    25.0
    """
    return Reduction(map, combine, identity, dtype)


@restorer
def restore_elementwise(version: int, *fields: Any) -> Elementwise:
    check_format(version)
    return Elementwise(*fields)


@restorer
def restore_reduction(version: int, *fields: Any) -> Reduction:
    check_format(version)
    return Reduction(*fields)
