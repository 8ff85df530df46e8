"""The types of the public functions' arguments, for type checkers."""

from collections.abc import Sequence
from typing import Any, Protocol, SupportsIndex, TypeAlias

from numpy.typing import ArrayLike


class SupportsDLPack(Protocol):
    """An array of any library that exports DLPack. The libraries differ in its parameters."""

    def __dlpack__(self, *arguments: Any, **keywords: Any) -> object: ...


class SupportsCudaArrayInterface(Protocol):
    """A GPU array such as Numba's."""

    @property
    def __cuda_array_interface__(self) -> object: ...


class SupportsArrayUfunc(Protocol):
    """An operand with its own rules for NumPy's operations, such as a quantity."""

    @property
    def __array_ufunc__(self) -> object: ...


# Any library's array, a number, or nested sequences of those.
Operand: TypeAlias = (
    ArrayLike | SupportsDLPack | SupportsCudaArrayInterface | SupportsArrayUfunc | Sequence[Any]
)
Shape: TypeAlias = SupportsIndex | Sequence[SupportsIndex]
