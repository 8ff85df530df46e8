"""Rust closures as operations."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ferrokern import _native
from ferrokern._pickle_format import FORMAT, check_format, restorer


class Elementwise:
    """The callable that `fk.elementwise` returns."""

    def __init__(self, closure: str) -> None:
        self._closure = closure
        self._native = _native.MapClosure(closure)

    def __call__(self, *operands: Any, out: Any = None, device: str | None = None) -> Any:
        return self._native.apply(operands, out, device)

    def __reduce__(self) -> tuple[Any, ...]:
        return restore_elementwise, (FORMAT, self._closure)

    def __repr__(self) -> str:
        return f"ferrokern.elementwise({self._closure!r})"


class Reduction:
    """The callable that `fk.reduction` returns."""

    def __init__(
        self, map: str | None, combine: str, identity: float, dtype: DTypeLike | None
    ) -> None:
        if isinstance(identity, np.generic):
            identity = identity.item()
        self._native = _native.ReduceClosure(map, combine, identity, dtype)
        self._fields = (map, combine, identity, self._native.dtype)

    def __call__(
        self,
        x: Any,
        axis: int | tuple[int, ...] | None = None,
        *,
        keepdims: bool = False,
        out: Any = None,
        device: str | None = None,
    ) -> Any:
        return self._native.apply(x, axis, bool(keepdims), out, device)

    def __reduce__(self) -> tuple[Any, ...]:
        return restore_reduction, (FORMAT, *self._fields)

    def __repr__(self) -> str:
        template = "ferrokern.reduction(map={!r}, combine={!r}, identity={!r}, dtype={!r})"
        return template.format(*self._fields)


def elementwise(closure: str) -> Elementwise:
    """An elementwise function from a Rust closure, such as "|a, b| (a * b).maximum(0.0)".

    It is called like the built-in ones, and reads and writes each array once. The closure gets and
    returns the operands' common type, but f32 for the 16-bit floats. It is compiled when it is
    first used with each dtype.
    """
    return Elementwise(closure)


def reduction(
    map: str | None = None, *, combine: str, identity: float, dtype: DTypeLike | None = None
) -> Reduction:
    """A reduction from Rust closures, which is called like `fk.sum`.

    Each element is converted to `dtype`, if there is one, and goes through `map`. `combine` joins
    the values: it must be associative and commutative, and `identity` its neutral value.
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
