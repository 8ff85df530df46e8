"""The pickled forms of arrays, kernels and closures.

Stored pickles name the `restore_` functions of this module, so none may ever move, and each must
keep opening every format that was released.
"""

import pickle
from collections.abc import Callable
from typing import Any

import ferrokern
from ferrokern import _native

FORMAT = 1


def _check(version: int) -> None:
    if version != FORMAT:
        raise pickle.UnpicklingError(
            f"this was pickled in format {version}, and ferrokern {_native.__version__} "
            f"knows only format {FORMAT}; upgrade ferrokern"
        )


def reduce_array(array: _native.Array) -> tuple[Callable[..., _native.Array], tuple[Any, ...]]:
    return restore_array, (FORMAT, array._dtype_name, array.shape, array._to_bytes(), array.device)


def restore_array(version: int, *fields: Any) -> _native.Array:
    _check(version)
    dtype, shape, data, device = fields
    # Asking for the list starts the driver, which an array for the CPU has no need of.
    is_there = device in ("cpu", "sim") or device in _native.devices()
    return _native.from_bytes(data, shape, dtype, device if is_there else None)


def restore_module(version: int, *fields: Any) -> object:
    _check(version)
    name, ptx, files = fields
    return ferrokern.Module(name, _native.Module.from_ptx(ptx, files))


def restore_elementwise(version: int, *fields: Any) -> object:
    _check(version)
    return ferrokern.elementwise(*fields)


def restore_reduction(version: int, *fields: Any) -> object:
    _check(version)
    map, combine, identity, dtype = fields
    return ferrokern.reduction(map, combine=combine, identity=identity, dtype=dtype)
