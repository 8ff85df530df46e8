"""The row for a closure, and the saxpy that the rows for calls and for compiling share."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import ferrokern as fk
from benches.row import AgainstPyTorch
from benches.without_rust import needs_rust
from ferrokern._bench.comparison import Bench
from ferrokern._bench.result import Result
from ferrokern._bench.work import EPSILONS, Call, Shape, Work

SAXPY = (Path(__file__).parent / "kernels" / "saxpy.rs").read_text(encoding="utf-8")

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
    """Describes the result of the kernel, for checking it."""

    def __init__(self, shape: Shape) -> None:
        super().__init__("saxpy", "float32", [shape] * 2)

    def elementwise_reference(self, xp: Any, *operands: Any) -> tuple[Any, Any]:
        x, y = operands
        exact = SAXPY_FACTOR * x + y
        return exact, EPSILONS[self.dtype] / 2 * abs(exact)


class Fused(Work):
    """One kernel from a closure, against the three that PyTorch runs in eager mode."""

    def __init__(self, shape: Shape) -> None:
        super().__init__("fused", "float32", [shape] * 3)

    def bind(self, module: Any, operands: Sequence[Any], **options: Any) -> Call:
        if module is fk:
            return partial(fk.elementwise(FUSED), *operands, **options)
        a, b, c = operands
        return lambda: module.relu(a * b + c)

    def elementwise_reference(self, xp: Any, *operands: Any) -> tuple[Any, Any]:
        a, b, c = operands
        two_roundings = EPSILONS[self.dtype] * (abs(a * b) + abs(c))
        return (a * b + c).clip(0, None), two_roundings


class UserKernel(AgainstPyTorch):
    @needs_rust
    def measure(self, bench: Bench, result: Result) -> None:
        super().measure(bench, result)


def fused_row(quick: bool) -> UserKernel:
    vector = (2**12,) if quick else (2**28,)
    return UserKernel("fused", Fused(vector), remark="a closure against eager")


def returning(outputs: Any, *launches: Call) -> Call:
    """Returns a call that makes each launch in turn, and then returns `outputs`."""

    def call() -> Any:
        for launch in launches:
            launch()
        return outputs

    return call
