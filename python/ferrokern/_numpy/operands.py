"""Moves the arguments of a NumPy call to the device, or to the host."""

from collections.abc import Iterable
from typing import Any

from ferrokern._native import Array, asarray


class HostOnlyError(Exception):
    """The call has an argument that ferrokern's counterpart does not support."""


def on_one_device(operands: Iterable[Any]) -> list[Array]:
    """Copies the other operands to the device of the first `fk.Array`. Our arrays do not move."""
    operands = list(operands)
    device = next((x.device for x in operands if isinstance(x, Array)), None)
    try:
        return [x if isinstance(x, Array) else asarray(x, device=device) for x in operands]
    except TypeError as error:
        raise HostOnlyError from error


def on_host(value: Any) -> Any:
    """Replaces each `fk.Array` in `value` with a host copy.

    The copies are read-only, since a write to one would be lost.
    """
    if isinstance(value, Array):
        copy = value.numpy()
        copy.flags.writeable = False
        return copy
    if type(value) in (list, tuple):
        return type(value)(map(on_host, value))
    if type(value) is dict:
        return {name: on_host(each) for name, each in value.items()}
    return value
