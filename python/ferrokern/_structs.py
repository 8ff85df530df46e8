"""Packs Python's values into the bytes of a kernel's struct, tuple or enum.

The native module then checks that the bytes are valid, for example that a `NonZeroU32` is not zero.
"""

import ctypes
import dataclasses
import functools
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ferrokern import _records
from ferrokern._libraries import numpy_dtype
from ferrokern._native import Field


def pack(value: Any, field: Field, path: str) -> bytes:
    """Packs `value` into the bytes of `field`. `path` is the value's name in error messages."""
    if is_option(field) and not isinstance(value, bytes | bytearray):
        return _enum(value, field, path)
    if isinstance(value, ctypes.Structure | ctypes.Union | ctypes.Array):
        value = _records.from_ctypes(value)
    if isinstance(value, np.ndarray | np.generic):
        if value.dtype.names is not None and value.ndim == 0:
            return _record(value, field, path)
        if value.ndim and field.kind == "struct" and not _is_tuple(field):
            return _row(np.asarray(value), field, path)
        value = list(np.asarray(value)) if value.ndim else value.item()
    if isinstance(value, bytes | bytearray):
        if len(value) != field.size:
            raise TypeError(_refusal(field, path, f"{len(value)} bytes, not {field.size}"))
        return bytes(value)
    match field.kind:
        case "struct":
            return _struct(value, field, path)
        case "array":
            (element,) = field.fields
            return pack_array(value, element, (field.size // element.size,), path)
        case "enum":
            return _enum(value, field, path)
        case "bytes":
            raise TypeError(_refusal(field, path, f"{type(value).__name__}; pass its bytes"))
        case _:
            return _number(value, field, path)


def pack_array(value: Any, element: Field, shape: tuple[int, ...], path: str) -> bytes:
    """Packs nested sequences of this shape into the bytes of their elements, in row-major order."""
    if not shape:
        return pack(value, element, path)
    is_sequence = isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim)
    if not is_sequence or len(value) != shape[0]:
        found = f"{len(value)}" if is_sequence else type(value).__name__
        raise TypeError(f"`{path}` takes a list of {shape[0]} items, but got {found}")
    return b"".join(
        pack_array(item, element, shape[1:], f"{path}[{index}]") for index, item in enumerate(value)
    )


@functools.lru_cache(maxsize=256)
def is_option(field: Field) -> bool:
    return _records.payload(field) is not None


def number_type(field: Field) -> Any:
    """The Python type that stands for `field`, such as `float | None`, if it is a single number."""
    if (some := _records.payload(field)) is not None:
        inner = number_type(some)
        return inner and inner | None
    match field.kind:
        case "struct":
            is_wrapper = len(field.fields) == 1 and _is_tuple(field)
            return number_type(field.fields[0]) if is_wrapper else None
        case "enum":
            return None if any(variant.fields for variant in field.fields) else int
        case "array" | "bytes":
            return None
    return bool if field.kind == "bool" else float if "float" in field.kind else int


def _is_tuple(field: Field) -> bool:
    return all(part.name.isdigit() for part in field.fields)


def _refusal(field: Field, path: str, found: str) -> str:
    return f"`{path}` is `{field.type_name}`, but got {found}"


def _record(record: Any, field: Field, path: str) -> bytes:
    dtype = record.dtype
    if dtype.itemsize != field.size or dtype.hasobject or not _records.is_native(dtype):
        found = f"a record of {dtype}"
    elif why := _records.mismatch(field, dtype):
        found = f"a record that does not match: {why}"
    else:
        return bytes(record.tobytes())
    raise TypeError(_refusal(field, path, found + _records.advice(field, dtype)))


def _row(row: NDArray[Any], field: Field, path: str) -> bytes:
    """Packs a struct from a NumPy array that holds its fields, or its bytes."""
    found = f"an array of {row.dtype} with shape {row.shape}"
    if row.nbytes != field.size or row.dtype.hasobject or not _records.is_native(row.dtype):
        raise TypeError(_refusal(field, path, found))
    if row.dtype != np.uint8 and (
        why := _records.mismatch(field, np.dtype((row.dtype, row.shape)))
    ):
        raise TypeError(_refusal(field, path, f"{found} that does not match: {why}"))
    return row.tobytes()


def _by_name(value: Any) -> Mapping[Any, Any] | None:
    if isinstance(value, Mapping):
        return value
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return dict(zip(value._fields, value, strict=True))
    return None


def _struct(value: Any, field: Field, path: str) -> bytes:
    parts = {part.name: part for part in field.fields}
    if _is_tuple(field):
        # A wrapper such as `Metres(f32)` takes what its one field takes.
        if len(parts) == 1 and not (type(value) is tuple and len(value) == 1):
            value = (value,)
        if not isinstance(value, tuple | list) or len(value) != len(parts):
            found = repr(value) if isinstance(value, tuple | list) else type(value).__name__
            raise TypeError(_refusal(field, path, f"{found}; pass a tuple of {len(parts)} items"))
        given: Mapping[Any, Any] = dict(zip(parts, value, strict=True))
    elif parts.keys() == {"re", "im"} and isinstance(value, int | float | complex):
        given = {"re": value.real, "im": value.imag}
    elif (named := _by_name(value)) is not None:
        given = named
    else:
        advice = "pass a dict, a dataclass, a NumPy record, a ctypes.Structure or bytes"
        raise TypeError(_refusal(field, path, f"{type(value).__name__}; {advice}"))

    if given.keys() != parts.keys():
        problems = [f"has no field `{name}`" for name in given if name not in parts]
        problems += [f"needs the field `{name}`" for name in parts if name not in given]
        found = f"a {type(value).__name__} with other fields"
        raise TypeError(
            _refusal(field, path, f"{found}: `{field.type_name}` {', and '.join(problems)}")
        )
    packed = bytearray(field.size)
    for name, part in parts.items():
        try:
            packed[part.offset : part.offset + part.size] = pack(
                given[name], part, f"{path}.{name}"
            )
        except (TypeError, ValueError, OverflowError) as error:
            raise type(error)(f"in `{field.type_name}`, {error}") from None
    return bytes(packed)


def _enum(value: Any, field: Field, path: str) -> bytes:
    variants = {part.name: part for part in field.fields if part.kind == "variant"}
    tag = field.fields[0]
    if is_option(field):
        variant = variants["None" if value is None else "Some"]
    else:
        variant = _variant_without_fields(value, field, path)
    packed = bytearray(_struct(value, variant, path) if variant.fields else field.size)
    if variant.tag is not None:
        packed[tag.offset : tag.offset + tag.size] = variant.tag.to_bytes(tag.size, "little")
    return bytes(packed)


def _variant_without_fields(value: Any, field: Field, path: str) -> Field:
    tag, *variants = field.fields
    if not variants or any(variant.fields for variant in variants):
        found = f"{type(value).__name__}; pass the bytes of an enum whose variants have fields"
        raise TypeError(_refusal(field, path, found))
    if not isinstance(value, int) or isinstance(value, bool):
        raise TypeError(_refusal(field, path, f"{type(value).__name__}; pass an int"))
    is_signed = tag.kind.startswith("int")
    by_number = {
        int.from_bytes((variant.tag or 0).to_bytes(tag.size), signed=is_signed): variant
        for variant in variants
    }
    if value not in by_number:
        valid = ", ".join(f"{variant.name} = {number}" for number, variant in by_number.items())
        raise ValueError(f"`{path}` is {value}, which is not a valid `{field.type_name}` ({valid})")
    return by_number[value]


def _number(value: Any, field: Field, path: str) -> bytes:
    kind = field.kind
    if field.type_name == "char" and isinstance(value, str) and len(value) == 1:
        value = ord(value)
    elif field.type_name == "char" and isinstance(value, int) and not 0 <= value <= 0x10FFFF:
        # In an `Option<char>`, 0x110000 would mean `None`.
        raise ValueError(f"`{path}` is {value}, which is not a valid `char`")
    accepted = bool if kind == "bool" else int | float if "float" in kind else int
    if not isinstance(value, accepted):
        raise TypeError(_refusal(field, path, type(value).__name__))
    try:
        if isinstance(value, int) and "float" not in kind:
            return value.to_bytes(field.size, "little", signed=kind.startswith("int"))
        with np.errstate(over="ignore"):
            rounded = np.array(float(value)).astype(numpy_dtype(kind))
        # In float8_e4m3fn, an overflow gives NaN.
        if not math.isfinite(rounded) and math.isfinite(value):
            raise OverflowError
        return rounded.tobytes()
    except OverflowError:
        raise OverflowError(_refusal(field, path, f"{value}, which does not fit")) from None
