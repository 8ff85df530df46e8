"""Work for kernels that a user wrote, each against what that user would otherwise have run."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

import ferrokern as fk
from ferrokern._bench.work import Shape, Work

SAXPY = """
use ferrokern_std::prelude::*;

/// `a * x + y`.
#[kernel]
pub fn saxpy(a: f32, x: &[f32], y: &[f32], out: Output<f32>) {
    for (i, slot) in out {
        *slot = a.mul_add(x[i], y[i]);
    }
}
"""

CUDA_SAXPY = """
extern "C" __global__ void saxpy(float a, const float* x, const float* y, float* out, size_t n) {
    size_t i = (size_t)blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) {
        out[i] = fmaf(a, x[i], y[i]);
    }
}
"""
CUDA_BLOCK_THREADS = 256

SAXPY_FACTOR = 2.5
FUSED = "|a, b, c| (a * b + c).maximum(0.0)"


class Saxpy(Work):
    """Both kernels write to an array that is allocated beforehand."""

    def __init__(self, shape: Shape) -> None:
        super().__init__("saxpy", "float32", [shape] * 2, only_peer="CuPy")

    def bind(self, module: Any, operands: Sequence[Any], **options: Any) -> Callable[[], Any]:
        x, y = operands
        if module is fk:
            out = options["out"] if options else fk.empty(x.shape, x.dtype, device=x.device)
            launch = partial(fk.load(source=SAXPY).saxpy, SAXPY_FACTOR, x, y, out)
        else:
            out = module.empty_like(x)
            grid, block = (-(-x.size // CUDA_BLOCK_THREADS),), (CUDA_BLOCK_THREADS,)
            arguments = (np.float32(SAXPY_FACTOR), x, y, out, np.uint64(x.size))
            launch = partial(module.RawKernel(CUDA_SAXPY, "saxpy"), grid, block, arguments)

        def call() -> Any:
            launch()
            return out

        return call


class Fused(Work):
    def __init__(self, shape: Shape) -> None:
        super().__init__("fused", "float32", [shape] * 3, only_peer="PyTorch")

    def bind(self, module: Any, operands: Sequence[Any], **options: Any) -> Callable[[], Any]:
        if module is fk:
            return partial(fk.elementwise(FUSED), *operands, **options)
        a, b, c = operands
        return lambda: module.relu(a * b + c)
