"""Converts a kernel argument, such as a list or a record, to a number, an array or bytes.

The native module checks the result against the parameter, so a wrong size or shape may pass here.
"""

import ctypes
import functools
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ferrokern import _records, _structs
from ferrokern._libraries import numpy_dtype
from ferrokern._native import Field, Parameter
from ferrokern._struct_array import StructArray

# NumPy's kinds, ranked. A value may go to a parameter of the same rank or a higher one.
_KINDS = {"b": 0, "i": 1, "u": 1, "f": 2, "V": 2}
_BYTES = (bytes, bytearray)
_STRUCTURES = (ctypes.Structure, ctypes.Union)
_BUFFERS = (memoryview, ctypes.Array)
_NUMPY = (np.ndarray, np.generic)


def _takes_any_bytes(parameter: Parameter) -> bool:
    """Whether only the parameter's size is known.

    A signature that was written for PTX from another compiler has `[u8; N]` for a struct.
    """
    if parameter.dtype is None:
        return parameter.layout is None
    return parameter.is_by_value and parameter.dtype == "uint8" and len(parameter.lengths) == 1


def _refusal(parameter: Parameter, found: str) -> str:
    return f"`{parameter.name}` is `{parameter.type_name}`, but got {found}"


def convert(value: Any, parameter: Parameter) -> Any:
    if isinstance(value, _BYTES):
        return bytes(value)
    if isinstance(value, StructArray):
        _check_records(parameter, value.dtype)
        return value._bytes
    layout = parameter.layout
    if isinstance(value, _BUFFERS):
        return convert(_contents(value, parameter), parameter)
    if layout is not None and parameter.is_by_value and _structs.is_option(layout):
        return _structs.pack_array(value, layout, parameter.lengths, parameter.name)
    if isinstance(value, _STRUCTURES):
        _check_structure(parameter, type(value))
        return bytes(value)
    if isinstance(value, _NUMPY) and value.dtype.names is not None:
        _check_records(parameter, value.dtype)
        if parameter.is_by_value:
            return value.tobytes()
        return np.asarray(value)[..., None].view(np.uint8)
    if isinstance(value, _NUMPY):
        if layout is not None and value.dtype.kind == "c":
            return convert(
                np.asarray(value).view(_records.complex_as_record(value.dtype)), parameter
            )
        if value.ndim == 0:
            value = value.item()
        elif layout is not None:
            return value
        else:
            return _array(value.tolist(), f"an array of {value.dtype}", parameter)
    if layout is not None and parameter.is_by_value:
        return _structs.pack_array(value, layout, parameter.lengths, parameter.name)
    if isinstance(value, list | tuple):
        return _array(value, f"a {type(value).__name__}", parameter)
    return _number(value, parameter)


def _contents(value: Any, parameter: Parameter) -> Any:
    """Converts a buffer to a NumPy array, whose dtype can be checked, or to bytes if untyped."""
    if _takes_any_bytes(parameter) or not parameter.is_by_value:
        return bytes(value)
    array = np.asarray(value) if isinstance(value, memoryview) else _records.from_ctypes(value)
    return bytes(value) if array.dtype in (np.uint8, "S1") else array


def _number(value: object, parameter: Parameter) -> Any:
    if not isinstance(value, int | float):
        raise TypeError(_refusal(parameter, type(value).__name__))
    # The native module takes integers only below 2^127, so a u128 is passed as bytes.
    if parameter.is_u128 and isinstance(value, int) and 0 <= value < 2**128:
        return value.to_bytes(16, "little")
    return value


@functools.lru_cache(maxsize=256)
def _check_structure(parameter: Parameter, ctype: Any) -> None:
    if not _takes_any_bytes(parameter):
        _check_records(parameter, _records.dtype_of(ctype))


@functools.lru_cache(maxsize=256)
def _check_records(parameter: Parameter, dtype: np.dtype[Any]) -> None:
    """Fails unless the parameter takes records of `dtype`. A successful check is cached."""
    size = dtype.itemsize
    if dtype.hasobject or not _records.is_native(dtype):
        raise TypeError(_refusal(parameter, f"records with objects or swapped bytes: {dtype}"))
    if parameter.dtype is not None and not _takes_any_bytes(parameter):
        raise TypeError(_refusal(parameter, f"records of {dtype}"))
    # A record may hold one element of the parameter, or a whole array of them.
    element_size = parameter.size // math.prod(parameter.lengths)
    is_whole = size == parameter.size or (
        parameter.dtype is None and size in range(element_size, parameter.size, element_size)
    )
    layout = parameter.layout
    why = _records.mismatch(layout, dtype) if layout else None
    if why or not is_whole:
        found = "that do not match" if is_whole else f"of {size} bytes, not {element_size}"
        found += (f": {why}" if why else "") + (_records.advice(layout, dtype) if layout else "")
        raise TypeError(_refusal(parameter, f"records {found}"))


def _rows(values: Any, layout: Field, name: str) -> NDArray[np.uint8]:
    """Packs nested lists of structs into an array, with each struct's bytes along the last axis."""
    shape, first = [len(values)], values
    while first and isinstance(first := first[0], list):
        shape.append(len(first))
    packed = _structs.pack_array(values, layout, tuple(shape), name)
    return np.frombuffer(packed, np.uint8).reshape(*shape, layout.size)


def _array(values: Any, found: str, parameter: Parameter) -> NDArray[Any]:
    if parameter.is_written:
        raise TypeError(_refusal(parameter, f"{found}, which cannot take results; pass an array"))
    if parameter.is_by_value and not parameter.lengths:
        raise TypeError(_refusal(parameter, found))
    if parameter.layout is not None:
        return _rows(values, parameter.layout, parameter.name)
    if parameter.dtype is None:
        raise TypeError(_refusal(parameter, f"{found}; pass a NumPy structured value or bytes"))
    dtype = numpy_dtype(parameter.dtype)
    try:
        natural = np.asarray(values, dtype=object)
        kinds = {np.dtype(kind).kind for kind in set(map(type, natural.flat))}
        if any(_KINDS.get(kind, 3) > _KINDS[dtype.kind] for kind in kinds):
            raise TypeError(_refusal(parameter, f"{found} of {np.asarray(values).dtype}"))
        with np.errstate(over="ignore"):
            array = natural.astype(dtype)
        # In float8_e4m3fn, an overflow gives NaN.
        for number in filter(math.isfinite, natural[~np.isfinite(array)]):
            raise OverflowError(f"{number} is out of range for {dtype}")
        return array
    except OverflowError as error:
        raise OverflowError(_refusal(parameter, f"{found} that does not fit: {error}")) from None
    except ValueError as error:
        raise ValueError(_refusal(parameter, f"{found} that is no array: {error}")) from None
