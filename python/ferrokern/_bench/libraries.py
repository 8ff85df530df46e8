"""NumPy, PyTorch and CuPy behind one interface.

Each is a peer to time, and can be the referee that makes the data and the float64 reference.
"""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import partial
from importlib.util import find_spec
from typing import Any

import numpy as np

import ferrokern as fk
from ferrokern._bench.row import one_line
from ferrokern._bench.work import Shape, Work

# Small enough that int32 products, summed over 8192 terms, do not wrap.
INTEGER_BOUND = 500


class Library(ABC):
    name: str
    module: Any
    on_gpu: bool

    # Source for a new process, which turns the NumPy array `values` into `values + values`.
    first_result_source: str

    @abstractmethod
    def supports(self, work: Work) -> bool: ...

    @abstractmethod
    def can_make(self, dtype: str) -> bool: ...

    @abstractmethod
    def random(self, shape: Shape, dtype: str) -> Any:
        """Standard normal floats, or integers within `INTEGER_BOUND`."""

    @abstractmethod
    def adopt(self, array: Any) -> Any:
        """Another library's array as this one's, with a copy only between host and device."""

    @abstractmethod
    def to_host(self, array: Any) -> Any: ...

    def to_float64(self, array: Any) -> Any:
        return array.astype(np.float64)

    @abstractmethod
    def synchronize(self) -> None: ...

    @abstractmethod
    def release_memory(self) -> None: ...


class GpuLibrary(Library):
    @abstractmethod
    def pinned_copies(self, size: int) -> tuple[Callable[[], Any], Callable[[], Any]]:
        """An upload and a download of `size` bytes, with the host's side in pinned memory."""


class NumPy(Library):
    name = "NumPy"
    on_gpu = False
    first_result_source = "result = values + values"

    def __init__(self) -> None:
        self.module = np
        self.generator = np.random.default_rng()

    def supports(self, work: Work) -> bool:
        # Without BLAS behind it, a large product takes hours.
        return work.function != "matmul" or work.dtype in ("float32", "float64")

    def can_make(self, dtype: str) -> bool:
        return dtype != "bfloat16" or find_spec("ml_dtypes") is not None

    def random(self, shape: Shape, dtype: str) -> Any:
        if dtype == "int32":
            return self.generator.integers(-INTEGER_BOUND, INTEGER_BOUND, shape, np.int32)
        if dtype == "float64":
            return self.generator.standard_normal(shape)
        values = self.generator.standard_normal(shape, np.float32)
        if dtype == "bfloat16":
            import ml_dtypes

            return values.astype(ml_dtypes.bfloat16)
        return values.astype(dtype, copy=False)

    def adopt(self, array: Any) -> Any:
        return array.numpy() if isinstance(array, fk.Array) else np.asarray(array)

    def to_host(self, array: Any) -> Any:
        return array

    def synchronize(self) -> None:
        pass

    def release_memory(self) -> None:
        pass


class PyTorch(GpuLibrary):
    name = "PyTorch"

    def __init__(self, device: str) -> None:
        import torch

        self.module = torch
        self.device = device
        self.on_gpu = device != "cpu"
        self.first_result_source = (
            f"import torch; x = torch.from_numpy(values).to({device!r})\n"
            "result = (x + x).cpu().numpy()"
        )
        torch.set_float32_matmul_precision("highest")  # No TF32.
        if self.on_gpu:
            torch.cuda.set_device(gpu_index(device))
        self.random((1,), "float32")  # Fails in a build that has no kernels for this card.

    def supports(self, work: Work) -> bool:
        return (work.function, work.dtype) != ("matmul", "int32")

    def can_make(self, dtype: str) -> bool:
        return True

    def random(self, shape: Shape, dtype: str) -> Any:
        options = {"dtype": getattr(self.module, dtype), "device": self.device}
        if dtype == "int32":
            return self.module.randint(-INTEGER_BOUND, INTEGER_BOUND, shape, **options)
        return self.module.randn(shape, **options)

    def adopt(self, array: Any) -> Any:
        if isinstance(array, self.module.Tensor):
            return array
        if isinstance(array, np.ndarray | np.generic):
            return self.module.from_numpy(np.asarray(array)).to(self.device)
        return self.module.from_dlpack(array)

    def to_host(self, array: Any) -> Any:
        return array.cpu().numpy()

    def to_float64(self, array: Any) -> Any:
        return array.double()

    def pinned_copies(self, size: int) -> tuple[Callable[[], Any], Callable[[], Any]]:
        torch = self.module
        host = torch.zeros(size, dtype=torch.uint8, pin_memory=self.on_gpu)
        on_device = torch.zeros(size, dtype=torch.uint8, device=self.device)
        return (
            partial(on_device.copy_, host, non_blocking=True),
            partial(host.copy_, on_device, non_blocking=True),
        )

    def synchronize(self) -> None:
        if self.on_gpu:
            self.module.cuda.synchronize()

    def release_memory(self) -> None:
        if self.on_gpu:
            self.module.cuda.empty_cache()


class CuPy(GpuLibrary):
    name = "CuPy"
    on_gpu = True

    def __init__(self, device: str) -> None:
        os.environ["CUPY_TF32"] = "0"
        import cupy

        self.module = cupy
        self.first_result_source = (
            f"import cupy; cupy.cuda.Device({gpu_index(device)}).use(); x = cupy.asarray(values)\n"
            "result = cupy.asnumpy(x + x)"
        )
        cupy.cuda.Device(gpu_index(device)).use()

    def supports(self, work: Work) -> bool:
        return (work.function, work.dtype) != ("matmul", "bfloat16")

    def can_make(self, dtype: str) -> bool:
        return dtype != "bfloat16"

    def random(self, shape: Shape, dtype: str) -> Any:
        random = self.module.random
        if dtype == "int32":
            return random.randint(-INTEGER_BOUND, INTEGER_BOUND, shape, dtype=np.int32)
        drawn_as = np.float64 if dtype == "float64" else np.float32
        return random.standard_normal(shape, dtype=drawn_as).astype(dtype, copy=False)

    def adopt(self, array: Any) -> Any:
        if isinstance(array, (self.module.ndarray, np.ndarray, np.generic)):
            return self.module.asarray(array)
        return self.module.from_dlpack(array)

    def to_host(self, array: Any) -> Any:
        return self.module.asnumpy(array)

    def pinned_copies(self, size: int) -> tuple[Callable[[], Any], Callable[[], Any]]:
        host = np.frombuffer(self.module.cuda.alloc_pinned_memory(size), np.uint8, size)
        on_device = self.module.zeros(size, np.uint8)
        return partial(on_device.set, host), partial(on_device.get, out=host)

    def synchronize(self) -> None:
        self.module.cuda.runtime.deviceSynchronize()

    def release_memory(self) -> None:
        self.module.get_default_memory_pool().free_all_blocks()
        self.module.get_default_pinned_memory_pool().free_all_blocks()


def is_gpu(device: str) -> bool:
    return device.startswith("cuda")


def gpu_index(device: str) -> int:
    return int(device.partition(":")[2] or 0)


def find_peers(device: str) -> tuple[list[Library], list[str]]:
    """The peers for this device, and a note on each that is missing."""
    if not is_gpu(device):
        return [NumPy()], []
    peers: list[Library] = []
    notes = []
    for library in (PyTorch, CuPy):
        try:
            peers.append(library(device))
        except Exception as error:  # Not installed, or not built for this machine.
            notes.append(f"{library.name} is left out: {one_line(error)}")
    return peers or [NumPy()], notes


def find_referee(peers: Sequence[Library], dtype: str) -> Library | None:
    return next((library for library in [*peers, NumPy()] if library.can_make(dtype)), None)
