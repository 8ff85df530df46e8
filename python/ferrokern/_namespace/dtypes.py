"""The functions about dtypes, and the inspection namespace."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ferrokern import _native
from ferrokern._libraries import ML_DTYPES
from ferrokern._namespace.operands import any_kind
from ferrokern._native import Array
from ferrokern._typing import Operand

DType = np.dtype[Any]
Kind = DTypeLike | tuple[DTypeLike, ...]

_SIGNED = ("int8", "int16", "int32", "int64")
_UNSIGNED = ("uint8", "uint16", "uint32", "uint64")
_REAL = ("float32", "float64")
_COMPLEX = ("complex64", "complex128")
_STANDARD = ("bool", *_SIGNED, *_UNSIGNED, *_REAL, *_COMPLEX)
_FLOATS = (*_REAL, "float16", *ML_DTYPES)
_KINDS = {
    "bool": ("bool",),
    "signed integer": _SIGNED,
    "unsigned integer": _UNSIGNED,
    "integral": (*_SIGNED, *_UNSIGNED),
    "real floating": _FLOATS,
    "complex floating": _COMPLEX,
    "numeric": (*_SIGNED, *_UNSIGNED, *_FLOATS, *_COMPLEX),
}


def is_inexact(x: Array) -> bool:
    """Whether it holds real or complex floats."""
    return x._dtype_name in _FLOATS or x._dtype_name in _COMPLEX


def _dtype_of(value: Any) -> Any:
    return value.dtype if isinstance(value, Array | np.ndarray) else value


@any_kind
def astype(
    x: Operand, dtype: DTypeLike, /, *, copy: bool = True, device: str | None = None
) -> Array:
    """`x` converted to `dtype`, on `device`. With `copy=False` it is `x` itself where possible."""
    return _native.asarray(x, dtype, device=device, copy=copy or None)


def can_cast(from_: DTypeLike | Operand, to: DTypeLike, /) -> bool:
    """Whether NumPy counts the cast from this dtype, or this array's, as safe."""
    return np.can_cast(_dtype_of(from_), to)


def result_type(*arrays_and_dtypes: DTypeLike | Operand) -> DType:
    """The dtype that these arrays, dtypes and Python numbers have together."""
    return np.result_type(*map(_dtype_of, arrays_and_dtypes))


def isdtype(dtype: DTypeLike, kind: Kind) -> bool:
    """Whether `dtype` is of `kind`: a dtype, a name such as "integral", or a tuple of those.

    >>> fk.isdtype(fk.uint8, ("integral", "bool"))
    True
    """
    if isinstance(kind, tuple):
        return any(isdtype(dtype, each) for each in kind)
    if not isinstance(kind, str):
        return bool(np.dtype(dtype) == np.dtype(kind))
    if kind not in _KINDS:
        raise ValueError(f"`kind` must be a dtype or one of {list(_KINDS)}, not {kind!r}")
    return np.dtype(dtype).name in _KINDS[kind]


@dataclass(frozen=True)
class FloatInfo:
    """The limits of a float dtype."""

    bits: int
    eps: float
    max: float
    min: float
    smallest_normal: float
    dtype: DType


@dataclass(frozen=True)
class IntegerInfo:
    """The limits of an integer dtype."""

    bits: int
    max: int
    min: int
    dtype: DType


def finfo(type: DTypeLike | Operand, /) -> FloatInfo:
    """The limits of a float dtype, or of an array's. Those of a complex one are its parts'.

    The result has the attributes `bits`, `eps`, `max`, `min`, `smallest_normal` and `dtype`.

    >>> fk.finfo(fk.float16).max
    65504.0
    """
    dtype, limits_of = np.dtype(_dtype_of(type)), np.finfo
    if dtype.name in ML_DTYPES:
        from ml_dtypes import finfo as limits_of  # type: ignore[no-redef, unused-ignore]
    it = limits_of(dtype)
    return FloatInfo(
        it.bits, float(it.eps), float(it.max), float(it.min), float(it.smallest_normal), it.dtype
    )


def iinfo(type: DTypeLike | Operand, /) -> IntegerInfo:
    """The limits of an integer dtype, or of an array's.

    The result has the attributes `bits`, `max`, `min` and `dtype`.
    """
    it = np.iinfo(_dtype_of(type))
    return IntegerInfo(it.bits, it.max, it.min, it.dtype)


class Info:
    """What this namespace supports. It is the same on every device."""

    def capabilities(self) -> dict[str, bool | int]:
        return {"boolean indexing": True, "data-dependent shapes": True, "max dimensions": 64}

    def default_device(self) -> str:
        return _native.default_device()

    def devices(self) -> list[str]:
        return _native.devices()

    def default_dtypes(self, *, device: str | None = None) -> dict[str, DType]:
        return {
            "real floating": np.dtype("float64"),
            "complex floating": np.dtype("complex128"),
            "integral": np.dtype("int64"),
            "indexing": np.dtype("int64"),
        }

    def dtypes(self, *, device: str | None = None, kind: Kind | None = None) -> dict[str, DType]:
        """The standard's dtypes of this `kind`, which is as for `isdtype`."""
        return {name: np.dtype(name) for name in _STANDARD if kind is None or isdtype(name, kind)}


def __array_namespace_info__() -> Info:
    """The Array API standard's inspection functions.

    They are the methods `capabilities`, `default_device`, `default_dtypes`, `devices` and `dtypes`.
    """
    return Info()
