"""Makes a number, an array or bytes of a kernel argument that is none of those yet.

The native module checks the result against the parameter, so a wrong size or shape may pass here.
"""

import ctypes
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ferrokern._libraries import numpy_dtype

# A value may go to a parameter of its own kind, or of a later one.
_KINDS = {"b": 0, "i": 1, "u": 1, "f": 2, "V": 2}


class _Parameter(NamedTuple):
    name: str
    type: str
    dtype: str | None
    size: int
    is_by_value: bool
    is_written: bool

    def refusal(self, found: str) -> str:
        return f"`{self.name}` is `{self.type}`, but got {found}"


def convert(value: Any, facts: tuple[str, str, str | None, int, bool, bool]) -> Any:
    parameter = _Parameter(*facts)
    if isinstance(value, bytes | bytearray | memoryview | ctypes.Structure | ctypes.Array):
        return bytes(value)
    if isinstance(value, np.ndarray | np.generic):
        if value.dtype.names is not None:
            return _struct_bytes(np.asarray(value), parameter)
        if value.ndim == 0:
            return _number(value.item(), parameter)
        return _array(value.tolist(), f"an array of {value.dtype}", parameter)
    if isinstance(value, list | tuple):
        return _array(value, f"a {type(value).__name__}", parameter)
    return _number(value, parameter)


def _number(value: object, parameter: _Parameter) -> Any:
    if not isinstance(value, int | float):
        raise TypeError(parameter.refusal(type(value).__name__))
    # The native module's own integers end at 2^127.
    if parameter.type == "u128" and isinstance(value, int) and 0 <= value < 2**128:
        return value.to_bytes(16, "little")
    return value


def _struct_bytes(records: NDArray[Any], parameter: _Parameter) -> Any:
    size = records.dtype.itemsize
    is_whole = size == parameter.size or (
        "[struct; " in parameter.type and parameter.size % size == 0
    )
    is_raw = parameter.is_by_value and parameter.type.startswith("[u8; ")
    if not is_whole or not (parameter.dtype is None or is_raw):
        raise TypeError(parameter.refusal(f"structs of {size} bytes, not {parameter.size}"))
    if records.dtype.hasobject or not records.dtype.isnative:
        raise TypeError(
            parameter.refusal(f"structs with objects or swapped bytes: {records.dtype}")
        )
    return records.tobytes() if parameter.is_by_value else records[..., None].view(np.uint8)


def _array(values: Any, found: str, parameter: _Parameter) -> NDArray[Any]:
    if parameter.is_written:
        raise TypeError(parameter.refusal(f"{found}, which cannot take results; pass an array"))
    if parameter.is_by_value and "[" not in parameter.type and "struct" not in parameter.type:
        raise TypeError(parameter.refusal(found))
    if parameter.dtype is None:
        raise TypeError(parameter.refusal(f"{found}; pass a NumPy structured value or bytes"))
    dtype = numpy_dtype(parameter.dtype)
    try:
        natural = np.asarray(values, dtype=object)
        kinds = {np.dtype(kind).kind for kind in set(map(type, natural.flat))}
        if any(_KINDS.get(kind, 3) > _KINDS[dtype.kind] for kind in kinds):
            raise TypeError(parameter.refusal(f"{found} of {np.asarray(values).dtype}"))
        with np.errstate(over="ignore"):
            return natural.astype(dtype)
    except OverflowError as error:
        raise OverflowError(parameter.refusal(f"{found} that does not fit: {error}")) from None
    except ValueError as error:
        raise ValueError(parameter.refusal(f"{found} that is no array: {error}")) from None
