"""Brings a function's operands to a device, and gives its results the kind of those."""

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Concatenate, ParamSpec, Protocol, TypeVar, cast, overload

import numpy as np

from ferrokern import _native
from ferrokern._libraries import library_of
from ferrokern._native import Array
from ferrokern._typing import Operand

Axes = int | tuple[int, ...] | None
Rest = ParamSpec("Rest")
Result = TypeVar("Result", covariant=True)

PROTOCOLS = ("__array_ufunc__", "__array_function__")
_EXCHANGES = ("__dlpack__", "__cuda_array_interface__")


class AnyKind(Protocol[Rest, Result]):
    """The type of a function under `any_kind`. `Result` is what it returns for our arrays."""

    __name__: str

    @overload
    def __call__(
        self, x: Array | Sequence[Array], /, *arguments: Rest.args, **keywords: Rest.kwargs
    ) -> Result: ...
    @overload
    def __call__(self, x: Operand, /, *arguments: Rest.args, **keywords: Rest.kwargs) -> Any: ...


def overrides(kind: type, protocol: str) -> bool:
    """Whether the type has that method, and it is not NumPy's own. `None` counts as one."""
    plain = getattr(np.ndarray, protocol)
    return getattr(kind, protocol, plain) is not plain


def has_own_rules(operand: object) -> bool:
    """Whether the operand overrides NumPy's operations, so that its plain values are not enough.

    Only the type is examined, since a wrapper may forward the attributes of the array inside it.
    """
    kind = type(operand)
    is_exchanged = not issubclass(kind, np.ndarray) and any(hasattr(kind, x) for x in _EXCHANGES)
    return not is_exchanged and any(overrides(kind, protocol) for protocol in PROTOCOLS)


def beside(x: Array, operand: Any) -> Array:
    """Copies `operand` to the device of `x`, unless it is ours. Our arrays never move unasked."""
    return operand if isinstance(operand, Array) else _native.asarray(operand, device=x.device)


def on_one_device(operands: Iterable[Any]) -> list[Array]:
    """The operands as our arrays, on the device of the first that has one."""
    operands = list(operands)
    if not operands:
        raise ValueError("need at least one array")
    like = _deciding(operands)
    first = _native.asarray(operands[0] if like is None else like)
    return [first if each is like else beside(first, each) for each in operands]


def any_kind(function: Callable[Concatenate[Any, Rest], Result]) -> AnyKind[Rest, Result]:
    """Has `function` return the kind of array that went in, as the native functions do.

    It must convert its own operands, with `on_one_device`. One with its own rules for NumPy's
    operations, such as a quantity, gets the call through NumPy's function of the same name.
    """

    run: Callable[..., Any] = function

    @functools.wraps(function)
    def wrapper(*arguments: Any, **keywords: Any) -> Any:
        if len(arguments) == 1 and not keywords and type(arguments[0]) is Array:
            return run(*arguments, **keywords)
        operands = [
            each
            for argument in (*arguments, *keywords.values())
            for each in (argument if isinstance(argument, list | tuple) else [argument])
            if not isinstance(each, int | float | str | None)
        ]
        if any(type(each) is not Array and has_own_rules(each) for each in operands):
            return getattr(np, function.__name__)(*arguments, **keywords)
        like, result = _deciding(operands), run(*arguments, **keywords)
        return result if type(like) is Array else _as_kind_of(like, result)

    return cast("AnyKind[Rest, Result]", wrapper)


def _deciding(operands: list[Any]) -> Any:
    """The first operand that is an array of any library but NumPy, or None."""
    return next((x for x in operands if type(x) is Array or _native.is_foreign(x)), None)


def _as_kind_of(like: Any, result: Any) -> Any:
    if not isinstance(result, Array):
        parts = [_as_kind_of(like, each) for each in result]
        return getattr(type(result), "_make", type(result))(parts)
    library = library_of(like)
    if library is None:
        return result.numpy()[()]
    theirs = library.empty(like, result.shape, result._dtype_name)
    if theirs is None:
        return library.adopt(result.copy(), like)
    _native.assign(theirs, result)
    return theirs
