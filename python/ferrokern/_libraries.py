"""What the exchange protocols leave out about each array library.

The native module does the exchange itself, and takes ordinary PyTorch tensors without calling any
function here; see python/src/torch.rs. No library is imported here until one of its arrays has been
seen.
"""

import functools
import importlib
import sys
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from ferrokern import _native

Watch: TypeAlias = tuple[Callable[[], int], Callable[[], int], Callable[[], None]]

# The dtypes that NumPy has only through the package `ml_dtypes`.
ML_DTYPES = ("bfloat16", "float8_e4m3fn", "float8_e5m2")


class Library:
    """Any producer of DLPack tensors."""

    # If not, its arrays have the CUDA array interface.
    speaks_dlpack = True
    # Whether work on its arrays belongs on a stream of its own choosing.
    has_current_stream = False
    # Whether its arrays may be outputs.
    is_mutable = True
    is_torch = False
    # Whether every object of the array's type belongs to it, so that it need not be found again.
    is_known_by_type = False

    def checked(self, array: Any, name: str, must_alias: bool) -> Any:
        """The object to exchange. Unless `must_alias`, that may be a copy."""
        return array

    def current_stream(self, array: Any, ordinal: int, is_new: bool) -> tuple[int, object, bool]:
        """The stream's handle, what keeps it alive, and whether `array` is guarded.

        An array is guarded if its library will not reuse the memory before the work that is now
        queued on that stream is done. One that `is_new` was just allocated on that stream. Only
        called with `has_current_stream`.
        """
        return 0, None, False

    def watch(self, array: Any) -> Watch | None:
        """Three functions for a view or a graph, if this library can move an array's memory.

        Two give the address and the size that the memory has now, and the third reports a write to
        it. They also keep the memory alive if `array` is pointed at other memory.
        """
        return None

    def empty(self, like: Any, shape: tuple[int, ...], dtype: str) -> Any:
        """A new array on the device of `like`, or None to have `adopt` called on our own."""
        return None

    def adopt(self, result: _native.Array, like: Any) -> Any:
        """A result as this library's kind of array."""
        return result


class CudaArrayInterface(Library):
    """Any producer that has only the CUDA array interface."""

    speaks_dlpack = False


class Torch(Library):
    has_current_stream = True
    is_torch = True

    def __init__(self) -> None:
        self.torch = sys.modules["torch"]
        self.core = self.torch._C
        self.forward_ad = self.torch.autograd.forward_ad
        # `torch.cuda.current_stream` takes microseconds, so it is asked once for each handle.
        self.stream_object = functools.lru_cache(maxsize=256)(self._stream_object)
        methods = (getattr(member, "func", member) for member in vars(Torch).values())
        for function in (library_of, free_caches, *methods):
            if hasattr(function, "__code__"):
                hide_from_torch_compile(function)

    def checked(self, array: Any, name: str, must_alias: bool) -> Any:
        if self._is_tracing():
            raise TypeError(
                f"`{name}` is a tensor in a function that PyTorch is tracing, and the trace would "
                "leave this call out; use ferrokern.torch, whose `op` takes your own kernels"
            )
        # PyTorch's fast export makes none of these checks.
        if array.requires_grad and self._is_recording():
            raise TypeError(
                f"`{name}` is a tensor that requires gradients, and they would not flow through "
                "this call; use ferrokern.torch or a torch.autograd.Function, make the call under "
                f"torch.no_grad(), or pass `{name}.detach()`"
            )
        if array.layout is not self.torch.strided or array.is_nested or array.is_quantized:
            raise TypeError(
                f"`{name}` is a sparse, nested or quantized tensor; only dense ones are supported"
            )
        if not (array.is_cuda or array.is_cpu):
            raise TypeError(f"`{name}` is on {array.device}; only CPU and CUDA are supported")
        if self.forward_ad.unpack_dual(array).tangent is not None:
            raise TypeError(f"`{name}` has a forward-mode gradient, which this call would drop")
        if not self._has_memory(array):
            kind = type(array).__name__
            remedy = f"; pass `{name}.to_tensor(value)`" if kind == "MaskedTensor" else ""
            raise TypeError(f"`{name}` is a {kind} that has no memory of its own{remedy}")
        if not (array.is_neg() or array.is_conj()):
            return array
        if must_alias:
            state, method = ("negated", "neg") if array.is_neg() else ("conjugated", "conj")
            raise ValueError(f"`{name}` is lazily {state}; pass `{name}.resolve_{method}()`")
        return array.resolve_neg().resolve_conj()

    def _is_recording(self) -> bool:
        """Whether autograd records operations on this thread."""
        return self.torch.is_grad_enabled() and not self.torch.is_inference_mode_enabled()

    def _is_tracing(self) -> bool:
        """Whether `torch.jit.trace`, `make_fx`, `torch.export` or a fake mode is at work."""
        core = self.core
        if self.torch.jit.is_tracing():
            return True
        if not (core._len_torch_dispatch_stack() or core._len_torch_function_stack()):
            return False
        # A tracer would have loaded this module, which is slow to import.
        proxies = sys.modules.get("torch.fx.experimental.proxy_tensor")
        is_faking = core._get_dispatch_mode(core._TorchDispatchModeKey.FAKE)
        return bool(is_faking or (proxies and proxies.get_proxy_mode()))

    def _has_memory(self, array: Any) -> bool:
        """False for masked, fake and other wrapping tensors, and once the storage was freed."""
        plain = self.torch.Tensor.__torch_dispatch__
        if type(array).__torch_dispatch__ is not plain:
            return False
        try:
            return bool(array.numel() == 0 or array.untyped_storage().data_ptr())
        except (RuntimeError, NotImplementedError):
            return False

    @functools.cached_property
    def device_count(self) -> int:
        return int(self.torch.cuda.device_count())

    @functools.cached_property
    def has_native_allocator(self) -> bool:
        return bool(self.torch.cuda.get_allocator_backend() == "native")

    def _stream_object(self, ordinal: int, handle: int) -> object:
        return self.torch.cuda.current_stream(ordinal)

    def current_stream(self, array: Any, ordinal: int, is_new: bool) -> tuple[int, object, bool]:
        handle = self.core._cuda_getCurrentRawStream(ordinal)
        stream = self.stream_object(ordinal, handle)
        if is_new:
            return handle, stream, True
        # The tensor may have been allocated on another stream, which would reuse it too soon.
        if self.has_native_allocator:
            array.record_stream(stream)
            return handle, stream, True
        # cudaMallocAsync's `record_stream` fails on memory from elsewhere, and a plugged-in
        # allocator may ignore it. A capture cannot tell when to let go, so it holds nothing.
        return handle, stream, self.torch.cuda.is_current_stream_capturing()

    def watch(self, array: Any) -> Watch:
        storage = array.untyped_storage()
        note_write = functools.partial(self.core._increment_version, (array,))
        return storage.data_ptr, storage.nbytes, note_write

    def empty(self, like: Any, shape: tuple[int, ...], dtype: str) -> Any:
        return self.torch.empty(shape, dtype=getattr(self.torch, dtype), device=like.device)


def hide_from_torch_compile(function: Callable[..., Any]) -> None:
    """Has `torch.compile` skip `function` and all that it calls, at no cost per call.

    Otherwise it compiles whatever Python function is entered while a compiled one runs, even from
    C, and may leave out its side effects.
    """
    frames = sys.modules["torch"]._C._dynamo.eval_frame
    skip = frames._FrameExecStrategy(frames._FrameAction.SKIP, frames._FrameAction.SKIP)
    frames.set_code_exec_strategy(function.__code__, skip)


class CuPy(Library):
    has_current_stream = True

    def __init__(self) -> None:
        self.cupy = sys.modules["cupy"]

    def current_stream(self, array: Any, ordinal: int, is_new: bool) -> tuple[int, object, bool]:
        stream = self.cupy.cuda.get_current_stream(ordinal)
        # CuPy gives freed memory straight back to the stream that allocated it, whichever that was.
        return stream.ptr, stream, is_new

    def empty(self, like: Any, shape: tuple[int, ...], dtype: str) -> Any:
        with like.device:
            return self.cupy.empty(shape, numpy_dtype(dtype))


class Jax(Library):
    is_mutable = False

    def checked(self, array: Any, name: str, must_alias: bool) -> Any:
        if isinstance(array, sys.modules["jax"].core.Tracer):
            raise TypeError(
                f"`{name}` is a JAX tracer; inside a transform, use JAX's own functions, and "
                "ferrokern.jax for your kernels"
            )
        if array.is_deleted():
            raise ValueError(f"`{name}` is a JAX array that has been deleted")
        return array

    def adopt(self, result: _native.Array, like: Any) -> Any:
        if not sys.modules["jax"].config.jax_enable_x64:
            _check_narrowing(result)
        if like.__dlpack_device__() != result.__dlpack_device__():
            result = _native.asarray(result, device="cpu")
        return importlib.import_module("jax.dlpack").from_dlpack(result)


def _check_narrowing(result: _native.Array) -> None:
    """JAX keeps only the low 32 bits of a 64-bit integer, and gives no warning."""
    narrow = {"int64": "int32", "uint64": "uint32"}.get(result._dtype_name)
    if narrow is None or result.size == 0:
        return
    limits = np.iinfo(narrow)
    for extreme in [result] if result.size == 1 else [_native.min(result), _native.max(result)]:
        if not limits.min <= (value := extreme.item()) <= limits.max:
            raise OverflowError(
                f"the result holds {value}, but JAX would narrow it to {narrow}; set "
                "`jax_enable_x64`, or use fk.asarray on the operands to get an fk.Array"
            )


class Numba(CudaArrayInterface):
    def empty(self, like: Any, shape: tuple[int, ...], dtype: str) -> Any:
        if dtype in ML_DTYPES:
            raise TypeError(f"the result is {dtype}, which a Numba array cannot hold")
        cuda = importlib.import_module("numba.cuda")
        return cuda.device_array(shape, numpy_dtype(dtype), stream=like.stream)


def free_caches(ordinal: int) -> None:
    """Has PyTorch and CuPy give back the memory that they cache on that GPU, if they are loaded."""
    torch, cupy = sys.modules.get("torch"), sys.modules.get("cupy")
    if torch is not None:
        torch.cuda.empty_cache()
    if cupy is not None:
        # A pool that the user has installed is known only by its `malloc` method.
        installed: Any = getattr(cupy.cuda.get_allocator(), "__self__", None)
        with cupy.cuda.Device(ordinal):
            for pool in cupy.get_default_memory_pool(), installed:
                if hasattr(pool, "free_all_blocks"):
                    pool.free_all_blocks()


def numpy_dtype(name: str) -> np.dtype[Any]:
    if name in ML_DTYPES:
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


def library_of(array: object) -> Library | None:
    """The library that `array` belongs to, or None if it offers neither protocol."""
    kind = type(array)
    if hasattr(kind, "__dlpack__") or hasattr(kind, "__cuda_array_interface__"):
        for ancestor in kind.__mro__:
            library = _BY_PACKAGE.get(ancestor.__module__.partition(".")[0])
            if library is not None:
                found = library()
                found.is_known_by_type = True
                return found
    if hasattr(array, "__dlpack__"):
        return Library()
    return CudaArrayInterface() if hasattr(array, "__cuda_array_interface__") else None
