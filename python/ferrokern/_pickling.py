"""The pickled forms of arrays, kernels and closures.

Stored pickles name the `restore_` functions of this module, so it must always export them, and each
must keep opening every format that was released.
"""

from collections.abc import Callable
from typing import Any

from ferrokern import _native
from ferrokern._closures import restore_elementwise, restore_reduction
from ferrokern._kernels import restore_module
from ferrokern._pickle_format import FORMAT, check_format
from ferrokern._struct_array import restore_struct_array

__all__ = [
    "reduce_array",
    "restore_array",
    "restore_elementwise",
    "restore_module",
    "restore_reduction",
    "restore_struct_array",
]


def reduce_array(array: _native.Array) -> tuple[Callable[..., _native.Array], tuple[Any, ...]]:
    return restore_array, (FORMAT, array._dtype_name, array.shape, array._to_bytes(), array.device)


def restore_array(version: int, *fields: Any) -> _native.Array:
    check_format(version)
    dtype, shape, data, device = fields
    # Asking for the list starts the driver, which an array for the CPU has no need of.
    is_there = device in ("cpu", "sim") or device in _native.devices()
    return _native.from_bytes(data, shape, dtype, device if is_there else None)
