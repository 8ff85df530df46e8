"""Compares NumPy's records and ctypes' structures with the struct that a kernel takes."""

import ctypes
import functools
from collections.abc import Iterator
from typing import Any

import numpy as np

from ferrokern._native import Field

_POINTERS = (ctypes._Pointer, ctypes._CFuncPtr, ctypes.c_char_p, ctypes.c_wchar_p)  # type: ignore[attr-defined]


@functools.lru_cache(maxsize=256)
def mismatch(layout: Field, dtype: np.dtype[Any]) -> str | None:
    """Why a record of `dtype` is not one or more of the struct `layout`, or None if it is.

    Each of the struct's numbers must have its type and its offset in the record. A field may have
    another name there, but not the name of one of the struct's other fields.
    """
    starts = range(0, dtype.itemsize, layout.size)
    expected = [part for start in starts for part in _parts(layout, start, layout.type_name)]
    found = list(_record_parts(dtype, 0, ""))

    numbers = {at: (name, it) for at, name, it in found if not (it.names or it.subdtype)}
    for offset, path, field in expected:
        accepted, has = _dtypes(field), "no field"
        if offset in numbers:
            name, number = numbers[offset]
            has = f"`{name}` of {number}" if name else str(number)
        if accepted and (offset not in numbers or numbers[offset][1].name not in accepted):
            return f"`{path}` is `{field.type_name}` at offset {offset}, where the record has {has}"

    places: dict[str, dict[int, str]] = {}
    for offset, path, field in expected:
        if path.endswith(f".{field.name}"):
            places.setdefault(field.name, {})[offset] = path
    # NumPy numbers unnamed fields f0, f1 and so on, and Rust may reorder those of a tuple.
    if (offsets := [part.offset for part in layout.fields]) != sorted(offsets):
        places |= {f"f{name}": at for name, at in places.items() if name.isdigit()}
    for offset, name, _ in found:
        if name in places and offset not in places[name]:
            right, path = next(iter(places[name].items()))
            return f"`{path}` is at offset {right}, and the record has it at offset {offset}"
    return None


def _dtypes(field: Field) -> tuple[str, ...] | None:
    """The dtypes that can hold a field, or None if it is no single number that NumPy knows."""
    is_tag = field.kind == "enum" and field.fields[0].kind != "variant"
    if field.kind == "pointer" or (is_tag and field.fields[0].size == field.size < 16):
        return f"int{8 * field.size}", f"uint{8 * field.size}"
    if field.kind == "bool":
        return "bool", "uint8"
    if field.kind in ("struct", "array", "enum", "bytes", "int128", "uint128"):
        return None
    return (field.kind,)


def _parts(field: Field, offset: int, path: str) -> Iterator[tuple[int, str, Field]]:
    """A field and all that it holds, each with its offset and path. Enums are not opened."""
    yield offset, path, field
    for part in field.fields:
        if field.kind == "struct":
            yield from _parts(part, offset + part.offset, f"{path}.{part.name}")
        elif field.kind == "array":
            for index in range(field.size // part.size):
                yield from _parts(part, offset + index * part.size, f"{path}[{index}]")


def _record_parts(
    dtype: np.dtype[Any], offset: int, name: str
) -> Iterator[tuple[int, str, np.dtype[Any]]]:
    """A dtype and all that it holds, each with its offset and its name, if it has one."""
    if dtype.kind == "c":
        dtype = complex_as_record(dtype)
    elif dtype.kind == "U":
        dtype = np.dtype((np.uint32, (dtype.itemsize // 4,)))
    elif dtype.type in (np.bytes_, np.void) and dtype.names is None and dtype.subdtype is None:
        dtype = np.dtype((np.uint8, (dtype.itemsize,)))
    yield offset, name, dtype
    if dtype.subdtype is not None:
        element = dtype.subdtype[0]
        for start in range(0, dtype.itemsize, element.itemsize or 1):
            yield from _record_parts(element, offset + start, "")
    for part_name, (part, start, *_) in (dtype.fields or {}).items():
        yield from _record_parts(part, offset + start, part_name)


def complex_as_record(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """A record with the two fields of `num_complex::Complex`."""
    half = f"{dtype.byteorder}f{dtype.itemsize // 2}"
    return np.dtype([("re", half), ("im", half)])


@functools.lru_cache(maxsize=256)
def is_native(dtype: np.dtype[Any]) -> bool:
    """As `dtype.isnative`, which does not look into a field that is an array."""
    return dtype.base.isnative and all(is_native(f[0]) for f in (dtype.base.fields or {}).values())


@functools.lru_cache(maxsize=256)
def dtype_of(ctype: Any) -> np.dtype[Any]:
    """The dtype of a ctypes type. `np.dtype` refuses pointers, and skips base classes."""
    if issubclass(ctype, _POINTERS):
        return np.dtype(np.uintp)
    if issubclass(ctype, ctypes.Array):
        array: Any = ctype
        return np.dtype((dtype_of(array._type_), (array._length_,)))
    if not issubclass(ctype, ctypes.Structure | ctypes.Union):
        simple: np.dtype[Any] = np.dtype(ctype)
        return simple
    fields = [field for base in ctype.__mro__[::-1] for field in vars(base).get("_fields_", ())]
    if any(len(field) > 2 for field in fields):
        raise TypeError(f"{ctype.__name__} has bit fields, which Rust lacks; pass its bytes")
    return np.dtype(
        {
            "names": [name for name, _ in fields],
            "formats": [dtype_of(part) for _, part in fields],
            "offsets": [getattr(ctype, name).offset for name, _ in fields],
            "itemsize": ctypes.sizeof(ctype),
        }
    )


def from_ctypes(value: Any) -> Any:
    """A ctypes structure as a NumPy record, or a ctypes array as a NumPy array."""
    ctype: Any = type(value)
    return np.frombuffer(value, dtype_of(ctype))[0]
