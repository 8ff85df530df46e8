"""The calls of NumPy's functions that go through the host."""

import warnings
from typing import Any

from ferrokern._native import Array


class HostFallbackWarning(UserWarning):
    """A NumPy function had no counterpart on the device, and ran on a copy on the host."""


HostFallbackWarning.__module__ = "ferrokern"

_warned: set[str] = set()


def warn(name: str) -> None:
    """Warns once for each function, but at every call while the warning is an error."""
    actions = (it[0] for it in warnings.filters if issubclass(HostFallbackWarning, it[2]))
    if name in _warned and next(actions, None) != "error":
        return
    _warned.add(name)
    message = (
        f"{name} does not run on the device with these arguments, so the arrays were copied to the "
        "host and the result is NumPy's; pass `x.numpy()` to do that on purpose"
    )
    warnings.warn(message, HostFallbackWarning, stacklevel=3)


def on_host(value: Any, kinds: tuple[type[Any], ...] = (Array,)) -> Any:
    """Replaces each array of these kinds in `value` with a host copy.

    The copies are read-only, since a write to one would be lost.
    """
    if isinstance(value, kinds):
        copy = value.numpy()
        copy.flags.writeable = False
        return copy
    if type(value) in (list, tuple):
        return type(value)(on_host(each, kinds) for each in value)
    if type(value) is dict:
        return {name: on_host(each, kinds) for name, each in value.items()}
    return value
