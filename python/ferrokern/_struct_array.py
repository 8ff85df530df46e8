"""Arrays of structs on a device, and the functions that make either kind of array."""

from collections.abc import Mapping
from typing import Any, TypeAlias, overload

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ferrokern import _native, _records
from ferrokern._native import Array
from ferrokern._numpy import host
from ferrokern._pickle_format import FORMAT, check_format, restorer
from ferrokern._typing import Operand, Shape

# What a type checker can tell to be a structured dtype.
Fields: TypeAlias = np.dtype[np.void] | list[Any] | dict[str, Any]


class StructArray:
    """An array with a structured NumPy dtype, on a device. `fk.asarray` makes one.

    A kernel takes it for a parameter whose struct has those fields. `x["name"]` is a view of one
    field, and any other index picks whole structs, as for an `fk.Array`.

    >>> particles = fk.zeros(2, [("position", "f4", 3), ("mass", "f4")])
    >>> particles["mass"] = [1, 2]
    >>> particles[::-1]["mass"].tolist()
    [2.0, 1.0]
    """

    def __init__(self, data: Array, dtype: np.dtype[Any]) -> None:
        # The bytes of each struct lie along a last axis.
        self._bytes, self._dtype = data, dtype

    @property
    def dtype(self) -> np.dtype[Any]:
        """The structured dtype of the elements."""
        return self._dtype

    @property
    def shape(self) -> tuple[int, ...]:
        """The length of each axis."""
        return self._bytes.shape[:-1]

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self.shape)

    @property
    def size(self) -> int:
        """The number of structs."""
        return self.nbytes // self.dtype.itemsize

    @property
    def nbytes(self) -> int:
        """The bytes in all structs."""
        return self._bytes.size

    @property
    def device(self) -> str:
        """The name of the device that it is on."""
        return self._bytes.device

    def copy(self) -> "StructArray":
        """A row-major copy on the same device."""
        return StructArray(self._bytes.copy(), self.dtype)

    def reshape(self, *shape: Any) -> "StructArray":
        """The same structs under a new shape, in which one length may be -1."""
        lengths = np.broadcast_to(False, self.shape).reshape(*shape).shape
        return StructArray(self._bytes.reshape(*lengths, self.dtype.itemsize), self.dtype)

    def numpy(self) -> NDArray[Any]:
        """A copy as a NumPy array."""
        return self._bytes.numpy().view(self.dtype)[..., 0]

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError("a StructArray becomes a NumPy array only by a copy, and copy=False")
        return np.asarray(self.numpy(), dtype)

    def __array_function__(
        self, function: Any, types: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]
    ) -> Any:
        is_plain = len(arguments) == 1 and all(value is None for value in keywords.values())
        if is_plain and function in (np.empty_like, np.zeros_like):
            make = empty if function is np.empty_like else zeros
            return make(self.shape, self.dtype, device=self.device)
        kinds = (Array, StructArray)
        result = function(*host.on_host(arguments, kinds), **host.on_host(keywords, kinds))
        host.warn(f"{function.__module__}.{function.__name__}")
        return result

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("an array without axes has no length")
        return self.shape[0]

    def __getitem__(self, index: Any) -> Any:
        if not isinstance(index, str):
            return StructArray(self._bytes[_with_bytes(index)], self.dtype)
        fields: Mapping[str, Any] = self.dtype.fields or {}
        if index not in fields:
            raise KeyError(f"there is no field {index!r}, only {', '.join(map(repr, fields))}")
        dtype, offset = fields[index][:2]
        data = self._bytes[..., offset : offset + dtype.itemsize]
        if dtype.base.names is None:
            return data._viewed(dtype.base).reshape(self.shape + dtype.shape)
        return StructArray(data.reshape(*self.shape, *dtype.shape, dtype.base.itemsize), dtype.base)

    def __setitem__(self, index: Any, value: Any) -> None:
        if isinstance(index, str):
            self[index][...] = value
        else:
            self._bytes[_with_bytes(index)] = asarray(value, self.dtype, device=self.device)._bytes

    def __eq__(self, other: object) -> bool:
        raise TypeError("arrays of structs cannot be compared; compare their fields")

    def __copy__(self) -> "StructArray":
        return self.copy()

    def __reduce__(self) -> tuple[Any, ...]:
        return restore_struct_array, (FORMAT, self._bytes, self.dtype)

    def __repr__(self) -> str:
        return f"StructArray(shape={self.shape}, dtype={self.dtype}, device='{self.device}')"


@restorer
def restore_struct_array(version: int, *fields: Any) -> StructArray:
    check_format(version)
    return StructArray(*fields)


def _with_bytes(index: Any) -> tuple[Any, ...]:
    parts = index if isinstance(index, tuple) else (index,)
    has_ellipsis = any(part is ... for part in parts)
    return (*parts, slice(None)) if has_ellipsis else (*parts, ..., slice(None))


def _struct_dtype(dtype: Any) -> np.dtype[Any] | None:
    """The dtype, if it is a structured one."""
    if isinstance(dtype, list | dict) or (isinstance(dtype, str) and "," in dtype):
        dtype = np.dtype(dtype)  # type: ignore[arg-type]
    if not isinstance(dtype, np.dtype) or dtype.names is None:
        return None
    if dtype.hasobject or not _records.is_native(dtype) or dtype.itemsize == 0:
        raise TypeError(f"the dtype {dtype} has objects, swapped bytes or no fields")
    return dtype


@overload
def asarray(  # type: ignore[overload-overlap]
    data: Operand, dtype: Fields, *, device: str | None = None, copy: bool | None = None
) -> StructArray: ...
@overload
def asarray(
    data: StructArray,
    dtype: None = None,
    *,
    device: str | None = None,
    copy: bool | None = None,
) -> StructArray: ...
@overload
def asarray(
    data: Operand,
    dtype: DTypeLike | None = None,
    *,
    device: str | None = None,
    copy: bool | None = None,
) -> Array: ...
def asarray(
    data: Any,
    dtype: Any = None,
    *,
    device: str | None = None,
    copy: bool | None = None,
) -> Any:
    """`data` as an Array, or as a StructArray if its dtype is a structured one.

    NumPy arrays, lists and numbers are copied to `device`, or else to the default one. An Array is
    returned as it is, and another library's array is viewed in place, unless `dtype` or `device`
    asks for a change. `copy=True` always copies, and `copy=False` raises instead of copying.

    >>> x = fk.asarray([[1, 2], [3, 4]], "float32")
    >>> fk.asarray(x) is x
    True
    >>> fk.asarray(x, device="cpu").device
    'cpu'
    """
    is_typed = dtype is None and isinstance(data, np.ndarray | np.void | StructArray)
    struct = _struct_dtype(data.dtype if is_typed else dtype)
    if struct is None or isinstance(data, np.ma.MaskedArray):
        return _native.asarray(data, dtype, device=device, copy=copy)
    if isinstance(data, StructArray) and data.dtype == struct:
        moved = _native.asarray(data._bytes, device=device, copy=copy)
        return data if moved is data._bytes else StructArray(moved, struct)
    if isinstance(data, StructArray):
        device = device or data.device
    in_bytes = np.asarray(data, struct, copy=None if copy else copy)[..., None].view(np.uint8)
    return StructArray(_native.asarray(in_bytes, device=device, copy=copy), struct)


def _allocated(make: Any, shape: Any, dtype: Any, device: str | None) -> Any:
    struct = None if dtype is None else _struct_dtype(dtype)
    if struct is None:
        return make(shape, dtype, device=device)
    lengths = shape if np.iterable(shape) else [shape]
    return StructArray(make((*lengths, struct.itemsize), "uint8", device=device), struct)


@overload
def empty(shape: Shape, dtype: Fields, *, device: str | None = None) -> StructArray: ...  # type: ignore[overload-overlap]
@overload
def empty(shape: Shape, dtype: DTypeLike | None = None, *, device: str | None = None) -> Array: ...
def empty(
    shape: Shape, dtype: Fields | DTypeLike | None = None, *, device: str | None = None
) -> Any:
    """A new array with arbitrary contents. The default dtype is float64."""
    return _allocated(_native.empty, shape, dtype, device)


@overload
def zeros(shape: Shape, dtype: Fields, *, device: str | None = None) -> StructArray: ...  # type: ignore[overload-overlap]
@overload
def zeros(shape: Shape, dtype: DTypeLike | None = None, *, device: str | None = None) -> Array: ...
def zeros(
    shape: Shape, dtype: Fields | DTypeLike | None = None, *, device: str | None = None
) -> Any:
    """A new array of zeros. The default dtype is float64."""
    return _allocated(_native.zeros, shape, dtype, device)
