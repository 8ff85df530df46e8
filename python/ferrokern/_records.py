"""Compares NumPy's records and ctypes' structures with the struct that a kernel takes."""

import ctypes
import functools
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from ferrokern._native import Field

_POINTERS = (ctypes._Pointer, ctypes._CFuncPtr, ctypes.c_char_p, ctypes.c_wchar_p)  # type: ignore[attr-defined]


# A part of a Rust struct, with its offset and its path.
_Part = tuple[int, str, Field]
# A part of a NumPy record, with its offset and its name.
_RecordPart = tuple[int, str, np.dtype[Any]]


@functools.lru_cache(maxsize=256)
def mismatch(layout: Field, dtype: np.dtype[Any]) -> str | None:
    """Says why a record of `dtype` does not match one or more structs of `layout`, if it doesn't.

    Each number in the struct must have the same type and offset in the record. A field may have
    another name in the record, but not the name of one of the struct's other fields.
    """
    starts = range(0, dtype.itemsize, layout.size)
    expected = [part for start in starts for part in _parts(layout, start, layout.type_name)]
    return _compare(layout, expected, list(_record_parts(dtype, 0, "")))


def _compare(layout: Field, expected: list[_Part], found: list[_RecordPart]) -> str | None:
    return (
        _wrong_type(expected, found)
        or _wrong_name(layout, expected, found)
        or _wrong_order(expected, found)
    )


def advice(layout: Field, dtype: np.dtype[Any]) -> str:
    """A hint to append to an error's message, if `dtype` lacks only the padding of a C struct."""
    padded = _padded(dtype)
    would_match = padded.itemsize == layout.size and not mismatch(layout, padded)
    return "; make the dtype with `align=True`" if would_match else ""


def _padded(dtype: np.dtype[Any]) -> np.dtype[Any]:
    if dtype.subdtype is not None:
        return np.dtype((_padded(dtype.base), dtype.shape))
    if dtype.names is None:
        return dtype
    return np.dtype([(name, _padded(dtype[name])) for name in dtype.names], align=True)


def _wrong_type(expected: Iterable[_Part], found: list[_RecordPart]) -> str | None:
    # The members of a union share an offset.
    numbers: dict[int, dict[str, str]] = {}
    for offset, name, dtype in found:
        if not (dtype.names or dtype.subdtype):
            shown = f"`{name}` of {dtype}" if name else str(dtype)
            numbers.setdefault(offset, {})[dtype.name] = shown
    for offset, path, field in expected:
        accepted = _dtypes(field)
        there = numbers.get(offset, {})
        where = f"`{path}` is `{field.type_name}` at offset {offset}"
        if accepted and there.keys().isdisjoint(accepted):
            return f"{where}, where the record has {' or '.join(there.values()) or 'no field'}"
        if field.kind == "enum" and not accepted:
            is_bytes = all("uint8" in numbers.get(offset + i, ()) for i in range(field.size))
            if not is_bytes and not _is_tagged_union(field, offset, found):
                return f"{where}, and the record must have its {field.size} bytes there as uint8"
    return None


def _is_tagged_union(enum: Field, offset: int, found: list[_RecordPart]) -> bool:
    """Whether a record has an enum's tag and the fields of a variant, as a tagged union does."""
    variants = [part for part in enum.fields if part.kind == "variant" and part.fields]
    tags = [part for part in enum.fields if part.kind != "variant"]
    if (some := payload(enum)) is not None:
        # Rust does not guarantee a tag for an `Option`, so a record that has one is a mistake.
        inside = [part for part in found if offset <= part[0] < offset + enum.size]
        return some.size == enum.size and not _compare(some, [*_parts(some, offset, "")], inside)
    integers = {(at, dtype.itemsize) for at, _, dtype in found if dtype.kind in "biu"}
    if any((offset + tag.offset, tag.size) not in integers for tag in tags):
        return False
    return not variants or any(
        not _wrong_type(_parts(variant, offset + variant.offset, ""), found) for variant in variants
    )


def _wrong_name(layout: Field, expected: list[_Part], found: list[_RecordPart]) -> str | None:
    places: dict[str, dict[int, str]] = {}
    in_any_case: dict[str, dict[int, str]] = {}
    for offset, path, field in expected:
        if path.endswith(f".{field.name}"):
            places.setdefault(field.name, {})[offset] = path
            in_any_case.setdefault(field.name.casefold(), {})[offset] = path
    # NumPy numbers unnamed fields f0, f1 and so on, and Rust may reorder those of a tuple.
    if _is_reordered(layout):
        places |= {f"f{name}": at for name, at in places.items() if name.isdigit()}
    for offset, name, _ in found:
        allowed = places.get(name) or in_any_case.get(name.casefold())
        if allowed and offset not in allowed:
            right, path = next(iter(allowed.items()))
            return f"`{path}` is at offset {right}, and the record has it at offset {offset}"
    return None


def _wrong_order(expected: list[_Part], found: list[_RecordPart]) -> str | None:
    """Refuses a record that may list a struct's fields as declared, where Rust has reordered them.

    A field that the record does not name must line up with one whole field of the record. It must
    also not have been swapped with another field that it could be mistaken for.
    """
    names = {(offset, name.casefold()) for offset, name, _ in found}
    spans = {(offset, dtype.itemsize) for offset, _, dtype in found}
    for start, path, struct in expected:
        if struct.kind != "struct" or not _is_reordered(struct):
            continue
        unnamed = [
            part
            for part in struct.fields
            if part.size and (start + part.offset, part.name.casefold()) not in names
        ]
        for position, part in enumerate(unnamed):
            passed = (other for other in unnamed[position:] if other.offset < part.offset)
            offset = start + part.offset
            if (offset, part.size) not in spans or any(_are_alike(part, it) for it in passed):
                return (
                    f"`{struct.type_name}` is not `repr(C)`, and Rust has reordered its fields, so "
                    f"the record must have `{path}.{part.name}` by that name at offset {offset}"
                )
    return None


def _is_reordered(struct: Field) -> bool:
    offsets = [part.offset for part in struct.fields if part.size]
    return offsets != sorted(offsets)


def _are_alike(a: Field, b: Field) -> bool:
    of_a, of_b = _dtypes(a), _dtypes(b)
    return a.size == b.size and not (of_a and of_b and set(of_a).isdisjoint(of_b))


def payload(field: Field) -> Field | None:
    """The `T` of an `Option<T>`, or None for any other type."""
    variants = {part.name: part.fields for part in field.fields if part.kind == "variant"}
    is_option = variants.keys() == {"None", "Some"} and len(variants["Some"]) == 1
    return variants["Some"][0] if is_option and not variants["None"] else None


def _dtypes(field: Field) -> tuple[str, ...] | None:
    """The dtypes that can hold a field, or None if it is not a single number that NumPy has."""
    is_tag = field.kind == "enum" and field.fields[0].kind != "variant"
    if field.kind == "pointer" or (is_tag and field.fields[0].size == field.size < 16):
        return f"int{8 * field.size}", f"uint{8 * field.size}"
    if field.kind == "bool":
        return "bool", "uint8"
    if field.kind in ("struct", "variant", "array", "enum", "bytes", "int128", "uint128"):
        return None
    return (field.kind,)


def _parts(field: Field, offset: int, path: str) -> Iterator[_Part]:
    """Yields a field and its nested parts with their offsets and paths, but not enums' parts."""
    yield offset, path, field
    for part in field.fields:
        if field.kind in ("struct", "variant"):
            yield from _parts(part, offset + part.offset, f"{path}.{part.name}")
        elif field.kind == "array":
            for index in range(field.size // part.size):
                yield from _parts(part, offset + index * part.size, f"{path}[{index}]")


def _record_parts(dtype: np.dtype[Any], offset: int, name: str) -> Iterator[_RecordPart]:
    """Yields a dtype and its nested parts, each with its offset and its name, if it has one."""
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
    """Like `dtype.isnative`, but it also checks the elements of a field that is an array."""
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
