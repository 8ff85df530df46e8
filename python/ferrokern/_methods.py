"""The methods and properties of `fk.Array` that only call a function."""

import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np

from ferrokern import _native
from ferrokern._namespace import elementwise, manipulation, searching, statistics
from ferrokern._native import Array

API_VERSION = "2024.12"
_EARLIER_VERSIONS = ("2021.12", "2022.12", "2023.12")

# Each is NumPy's function of that name, with the array as its first argument.
_FROM_NUMPY = (
    *("all", "any", "argmax", "argmin", "max", "mean", "min", "prod", "std", "sum", "var"),
    *("argsort", "cumprod", "cumsum", "nonzero", "searchsorted", "take"),
    *("conj", "conjugate", "dot", "ravel", "repeat", "round", "squeeze", "swapaxes"),
)


def _from_numpy(name: str) -> Callable[..., Any]:
    function = getattr(np, name)

    def method(self: Array, /, *arguments: Any, **keywords: Any) -> Any:
        return function(self, *arguments, **keywords)

    method.__name__, method.__qualname__ = name, f"Array.{name}"
    method.__doc__ = f"`numpy.{name}` of this array, on its device, with the same other arguments."
    return method


def __array_namespace__(self: Array, /, *, api_version: str | None = None) -> ModuleType:
    """The module `ferrokern`, which is a namespace of the Array API standard."""
    if api_version not in (None, API_VERSION, *_EARLIER_VERSIONS):
        raise ValueError(f"ferrokern has the Array API {API_VERSION}, not {api_version!r}")
    return sys.modules["ferrokern"]


def __contains__(self: Array, value: Any, /) -> bool:
    return bool(statistics.any(self == value))


def __divmod__(self: Array, other: Any, /) -> tuple[Any, Any]:
    return self // other, self % other


def __rdivmod__(self: Array, other: Any, /) -> tuple[Any, Any]:
    return other // self, other % self


def __round__(self: Array, digits: int | None = None, /) -> Any:
    """As for NumPy's scalars, the result is an `int` if there are no `digits`."""
    return round(self.item()) if digits is None else np.round(self, digits)


def to_device(self: Array, device: str, /, *, stream: None = None) -> Array:
    """The array on `device`: itself if it is there, and otherwise a copy."""
    if stream is not None:
        raise ValueError("to_device: `stream` must be None; call it inside `with stream:`")
    return _native.asarray(self, device=device)


def view(self: Array, /, dtype: Any = None) -> Array:
    """The same bytes as elements of `dtype`. For another size, the last axis must be contiguous."""
    return self._viewed(self._dtype_name if dtype is None else dtype)


def transpose(self: Array, /, *axes: Any) -> Any:
    """A view with the axes in this order, or else in reverse."""
    return np.transpose(self, axes[0] if len(axes) == 1 else axes or None)


def flatten(self: Array, /, order: Any = "C") -> Any:
    """A copy of the elements along one axis."""
    return np.ravel(self, order).copy()


def fill(self: Array, value: Any, /) -> None:
    """Sets every element to `value`."""
    self[...] = value


def clip(self: Array, /, min: Any = None, max: Any = None, out: Any = None) -> Any:
    """`numpy.clip` of this array, on its device."""
    return np.clip(self, min, max, out)


def sort(self: Array, /, axis: int = -1, kind: Any = None, *, stable: Any = None) -> None:
    """Sorts the array in place. Every `kind` is the same stable sort."""
    self[...] = searching.sort(self, axis)


def _part(function: Callable[[Array], Any]) -> property:
    def assign(self: Array, value: Any) -> None:
        function(self)[...] = value

    return property(function, assign)


def install() -> None:
    special = [__array_namespace__, __contains__, __divmod__, __rdivmod__, __round__]
    written = [to_device, view, transpose, flatten, fill, clip, sort]
    methods: list[Any] = [*special, *written, *map(_from_numpy, _FROM_NUMPY)]
    members = {
        **{method.__name__: method for method in methods},
        "mT": property(manipulation.matrix_transpose),
        "real": _part(elementwise.real),
        "imag": _part(elementwise.imag),
    }
    for name, member in members.items():
        setattr(Array, name, member)
