"""The pickled form of an array.

Stored pickles name `restore_array` in this module, so neither may ever move, and it must keep
opening every format that was released.
"""

import pickle
from collections.abc import Callable
from typing import Any

from ferrokern import _native

FORMAT = 1


def reduce_array(array: _native.Array) -> tuple[Callable[..., _native.Array], tuple[Any, ...]]:
    return restore_array, (FORMAT, array._dtype_name, array.shape, array._to_bytes(), array.device)


def restore_array(version: int, *fields: Any) -> _native.Array:
    if version != FORMAT:
        raise pickle.UnpicklingError(
            f"this array was pickled in format {version}, and ferrokern {_native.__version__} "
            f"knows only format {FORMAT}; upgrade ferrokern"
        )
    dtype, shape, data, device = fields
    # Asking for the list starts the driver, which an array for the CPU has no need of.
    is_there = device in ("cpu", "sim") or device in _native.devices()
    return _native.from_bytes(data, shape, dtype, device if is_there else None)
