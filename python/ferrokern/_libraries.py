"""What the exchange protocols leave out about each array library.

The native module does the exchange itself. No library is imported here until one of its arrays has
been seen.
"""

import importlib
import sys
from typing import Any

import numpy as np

from ferrokern import _native


class Library:
    """Any producer of DLPack tensors."""

    speaks_dlpack = True
    has_current_stream = False
    is_mutable = True
    lends_scratch = False

    def checked(self, array: Any, name: str, must_alias: bool) -> Any:
        """The object to exchange. Unless `must_alias`, that may be a copy."""
        return array

    def current_stream(self, array: Any, ordinal: int) -> tuple[int, object, bool]:
        """The stream's handle, what keeps it alive, and whether `array` is guarded.

        An array is guarded if its library will not reuse the memory before the work that is now
        queued on that stream is done. Only called with `has_current_stream`.
        """
        return 0, None, False

    def empty(self, like: Any, shape: tuple[int, ...], dtype: str) -> Any:
        """A new array beside `like` for a result, or None to have `adopt` called instead."""
        return None

    def scratch(self, like: Any, size: int) -> tuple[int, object]:
        """The address of `size` aligned bytes beside `like`, and what keeps them alive.

        After that is dropped, only later work on the current stream may use them. Only called with
        `lends_scratch`.
        """
        raise NotImplementedError

    def adopt(self, result: _native.Array, like: Any) -> Any:
        """A result as this library's kind of array."""
        return result

    def note_write(self, array: Any) -> None:
        """Called after `array` was changed in place."""


class CudaArrayInterface(Library):
    """Any producer that has only the CUDA array interface."""

    speaks_dlpack = False


class Torch(Library):
    has_current_stream = True
    lends_scratch = True  # Only its own allocator can serve a CUDA graph that it captures.

    def __init__(self) -> None:
        self.torch = sys.modules["torch"]

    def checked(self, array: Any, name: str, must_alias: bool) -> Any:
        # PyTorch's fast export makes none of these checks.
        if array.requires_grad:
            raise TypeError(
                f"`{name}` is a tensor that requires gradients, and they would not flow through "
                f"this call; use ferrokern.torch, or pass `{name}.detach()`"
            )
        if array.layout is not self.torch.strided or array.is_nested or array.is_quantized:
            raise TypeError(
                f"`{name}` is a sparse, nested or quantized tensor; only dense ones are supported"
            )
        if not (array.is_cuda or array.is_cpu):
            raise TypeError(f"`{name}` is on {array.device}; only CPU and CUDA are supported")
        if self.torch.autograd.forward_ad._current_level >= 0 and self._has_tangent(array):
            raise TypeError(f"`{name}` has a forward-mode gradient, which this call would drop")
        if not self._has_memory(array):
            kind = type(array).__name__
            remedy = f"; pass `{name}.to_tensor(value)`" if kind == "MaskedTensor" else ""
            raise TypeError(f"`{name}` is a {kind} that has no memory of its own{remedy}")
        if not array.is_neg():
            return array
        if must_alias:
            raise ValueError(f"`{name}` is lazily negated; pass `{name}.resolve_neg()`")
        return array.resolve_neg()

    def _has_tangent(self, array: Any) -> bool:
        return self.torch.autograd.forward_ad.unpack_dual(array).tangent is not None

    def _has_memory(self, array: Any) -> bool:
        """False for masked, fake and other wrapping tensors, and once the storage was freed."""
        plain = self.torch.Tensor.__torch_dispatch__
        if type(array).__torch_dispatch__ is not plain:
            return False
        try:
            return bool(array.numel() == 0 or array.untyped_storage().data_ptr())
        except (RuntimeError, NotImplementedError):
            return False

    def current_stream(self, array: Any, ordinal: int) -> tuple[int, object, bool]:
        stream = self.torch.cuda.current_stream(ordinal)
        # The tensor may have been allocated on another stream, which would reuse it too soon.
        array.record_stream(stream)
        return stream.cuda_stream, stream, True

    def empty(self, like: Any, shape: tuple[int, ...], dtype: str) -> Any:
        try:
            return self.torch.empty(shape, dtype=getattr(self.torch, dtype), device=like.device)
        except RuntimeError as error:
            if "memory" not in str(error):
                raise
            raise MemoryError(str(error)) from error

    def scratch(self, like: Any, size: int) -> tuple[int, object]:
        tensor = self.empty(like, (size,), "uint8")
        return tensor.data_ptr(), tensor

    def note_write(self, array: Any) -> None:
        # Autograd may have saved the tensor, and must learn that it has changed.
        if not array.is_inference():
            self.torch.autograd.graph.increment_version(array)


class CuPy(Library):
    has_current_stream = True

    def __init__(self) -> None:
        self.cupy = sys.modules["cupy"]

    def current_stream(self, array: Any, ordinal: int) -> tuple[int, object, bool]:
        stream = self.cupy.cuda.get_current_stream(ordinal)
        return stream.ptr, stream, stream.ptr == 0

    def empty(self, like: Any, shape: tuple[int, ...], dtype: str) -> Any:
        with like.device:
            return self.cupy.empty(shape, numpy_dtype(dtype))


class Jax(Library):
    is_mutable = False

    def checked(self, array: Any, name: str, must_alias: bool) -> Any:
        if isinstance(array, sys.modules["jax"].core.Tracer):
            raise TypeError(f"`{name}` is a JAX tracer; ferrokern cannot run inside a transform")
        if array.is_deleted():
            raise ValueError(f"`{name}` is a JAX array that has been deleted")
        return array

    def adopt(self, result: _native.Array, like: Any) -> Any:
        if like.__dlpack_device__() != result.__dlpack_device__():
            result = _native.asarray(result, device="cpu")
        return importlib.import_module("jax.dlpack").from_dlpack(result)


class Numba(CudaArrayInterface):
    def empty(self, like: Any, shape: tuple[int, ...], dtype: str) -> Any:
        if dtype == "bfloat16":
            raise TypeError("the result is bfloat16, which a Numba array cannot hold")
        cuda = importlib.import_module("numba.cuda")
        return cuda.device_array(shape, numpy_dtype(dtype), stream=like.stream)


def foreign_stream(device: str) -> int:
    """The current stream of PyTorch or else CuPy, on the device of that name. 0 is the default."""
    kind, _, ordinal = device.partition(":")
    if kind != "cuda":
        return 0
    torch, cupy = sys.modules.get("torch"), sys.modules.get("cupy")
    handle = 0
    if torch is not None and torch.cuda.is_initialized():
        handle = torch.cuda.current_stream(int(ordinal)).cuda_stream
    if cupy is not None and not handle:
        handle = cupy.cuda.get_current_stream(int(ordinal)).ptr
    return handle


def numpy_dtype(name: str) -> np.dtype[Any]:
    if name == "bfloat16":
        importlib.import_module("ml_dtypes")
    return np.dtype(name)


_BY_PACKAGE: dict[str, type[Library]] = {
    "torch": Torch,
    "cupy": CuPy,
    "jax": Jax,
    "jaxlib": Jax,
    "numba": Numba,
    "numba_cuda": Numba,
}
_by_type: dict[type, Library] = {}


def library_of(array: object) -> Library | None:
    """The library that `array` belongs to, or None if it offers neither protocol."""
    kind = type(array)
    if kind in _by_type:
        return _by_type[kind]
    if hasattr(kind, "__dlpack__") or hasattr(kind, "__cuda_array_interface__"):
        for ancestor in kind.__mro__:
            library = _BY_PACKAGE.get(ancestor.__module__.partition(".")[0])
            if library is not None:
                return _by_type.setdefault(kind, library())
    if hasattr(array, "__dlpack__"):
        return Library()
    return CudaArrayInterface() if hasattr(array, "__cuda_array_interface__") else None
