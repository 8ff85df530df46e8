"""NumPy, PyTorch and CuPy behind one interface, for timing them and for making data with them."""

import os
from importlib.util import find_spec
from typing import Any

import numpy as np

import ferrokern as fk
from ferrokern._bench.result import optional_peer
from ferrokern._bench.work import Shape
from ferrokern._libraries import numpy_dtype

# Products of integers below this can be summed over 8192 terms without overflowing an int32.
INTEGER_BOUND = 500


class Peer:
    """NumPy. The other peers override what they do differently."""

    name = "NumPy"
    module: Any = np
    # NumPy has no BLAS routine for other types, so a large product would take hours.
    matmul_dtypes: tuple[str, ...] = ("float32", "float64")
    makes_bfloat16 = find_spec("ml_dtypes") is not None

    def random(self, shape: Shape, dtype: str) -> Any:
        generator = self.module.random.default_rng()
        if dtype == "int32":
            return generator.integers(-INTEGER_BOUND, INTEGER_BOUND, shape, np.int32)
        values = generator.standard_normal(shape, np.float64 if dtype == "float64" else np.float32)
        return values.astype(numpy_dtype(dtype), copy=False)

    def asarray(self, array: Any) -> Any:
        """Converts another library's array, and copies it only between host and device."""
        return array.numpy() if isinstance(array, fk.Array) else np.asarray(array)

    def to_host(self, array: Any) -> Any:
        return array

    def to_float64(self, array: Any) -> Any:
        return self.module.asarray(array, dtype=self.module.float64)


class PyTorch(Peer):
    name = "PyTorch"
    matmul_dtypes = ("bfloat16", "float16", "float32", "float64")
    makes_bfloat16 = True

    def __init__(self, device: str) -> None:
        import torch

        self.module, self.device = torch, device
        torch.set_float32_matmul_precision("highest")  # This turns TF32 off.
        if is_gpu(device):
            torch.cuda.set_device(gpu_index(device))
        self.random((1,), "float32")  # This fails if the build has no kernels for this GPU.

    def random(self, shape: Shape, dtype: str) -> Any:
        options = {"dtype": getattr(self.module, dtype), "device": self.device}
        if dtype == "int32":
            return self.module.randint(-INTEGER_BOUND, INTEGER_BOUND, shape, **options)
        return self.module.randn(shape, **options)

    def asarray(self, array: Any) -> Any:
        if isinstance(array, np.ndarray | np.generic):
            return self.module.from_numpy(np.asarray(array)).to(self.device)
        return array if isinstance(array, self.module.Tensor) else self.module.from_dlpack(array)

    def to_host(self, array: Any) -> Any:
        return array.cpu().numpy()


class CuPy(Peer):
    name = "CuPy"
    matmul_dtypes = ("float16", "float32", "float64", "int32")
    makes_bfloat16 = False

    def __init__(self, device: str) -> None:
        os.environ["CUPY_TF32"] = "0"
        import cupy

        self.module = cupy
        cupy.cuda.Device(gpu_index(device)).use()

    def asarray(self, array: Any) -> Any:
        if isinstance(array, (self.module.ndarray, np.ndarray, np.generic)):
            return self.module.asarray(array)
        return self.module.from_dlpack(array)

    def to_host(self, array: Any) -> Any:
        return self.module.asnumpy(array)


def is_gpu(device: str) -> bool:
    return device.startswith("cuda")


def gpu_index(device: str) -> int:
    return int(device.partition(":")[2] or 0)


def find_peers(device: str) -> tuple[list[Peer], list[str]]:
    """Returns the peers that work on this device, and a note on each that does not."""
    peers: list[Peer] = []
    notes: list[str] = []
    for library in (PyTorch, CuPy) if is_gpu(device) else ():
        with optional_peer(library.name, notes):
            peers.append(library(device))
    return peers or [Peer()], notes
