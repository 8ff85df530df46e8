"""What each row should reach, by its id. The first pattern that matches applies."""

from collections.abc import Mapping
from fnmatch import fnmatchcase

# The lowest ratio that meets the target. A ratio is the fastest peer's time, or memory, over ours.
GPU_RATIOS = {
    "add": 0.99,
    "add-transposed": 2.0,
    "sum": 0.99,
    "sum-axis?": 0.97,
    "sum-short-rows": 3.0,  # Only PyTorch is this slow here. CuPy is near the memory's limit too.
    "argmax": 1.05,
    "matmul-*f16-*": 1.0,
    "matmul-f32-4k": 1.8,
    "matmul-f32-8k": 2.0,
    "matmul-f64-*": 0.95,
    "matmul-ieee-4k": 0.7,
    "matmul-i32-4k": 1.0,
    "host-*": 3.0,
    "small-call": 1.3,
    "sm80-bf16": 0.5,
    "sm80-f16": 0.5,
    "sm80-f32": 0.8,
    "sweep-f64-mean": 0.9,
    "sweep-*-mean": 1.0,
    "sweep-*": 0.8,
    "special-f32-huge": 0.85,
    "special-f32-*": 1.5,
    "sm8?-matmul-*": 1.0,
    "array-each-*": 0.95,
    "array-where": 0.95,
    "array-*sort*": 0.9,
    "array-matmul-c64": 1.5,
    "array-*": 1.0,
    "fused": 1.9,
    "heat-graph": 2.0,
    "heat*": 0.95,
    "kmeans*": 0.95,
    "blur": 0.95,
    "option-price": 0.95,
    "new-process": 2.0,
    "saxpy": 0.97,
    "user-loop-f32-*": 0.97,
    "user-loop-*": 0.9,
    "user-swiglu-*": 0.9,
    "user-dropout-*": 0.95,
    "user-rope-*": 0.9,
    "user-embedding-*": 0.97,
    "block-transpose": 0.97,
    "block-convolution": 0.85,
    "block-histogram": 0.95,
    "block-stencil-*": 0.85,
    "block-n-body": 0.97,
    "block-layer-norm": 0.95,
    "block-sampling": 1.5,
    "block-cumsum": 0.95,
    "linear-mean": 1.0,
    "linear-*": 0.9,
    "float8-*": 0.95,
    "attention-mean": 1.02,
    "attention-*": 0.9,
    "backward-mean": 0.95,
    "flex-*": 1.15,
    "int4-*": 1.1,
    "sm80-*-mean": 1.0,
    "user-*-norm-*": 0.9,
    "user-cross-entropy-*": 0.9,
    "softmax-*": 0.92,
    "user-spmv-*": 0.9,
    "block-spmv": 1.0,
    "user-stencil-*": 0.95,
    "user-n-body": 0.9,
    "user-math-*": 0.9,
    "tensor-kernel": 1.5,
    "tensor-add": 0.8,
    "tensor-op": 1.0,
    "tensor-matmul-*": 0.9,
    "train": 1.5,
    "train-memory": 1 / 1.5,  # We may use 1.5 times PyTorch's memory.
    "gpt2-*": 1.0,
}
CPU_RATIOS = {"add": 1.0, "sum": 1.0, "matmul-f32-2k": 0.7}
COMPILER_RATIOS = {"compile": 30.0, "compile-long": 2 / 3, "cache-hit": 20.0}

# The lowest share of the hardware's limit that meets the target, where no peer does the same work.
SHARES = {"decode-32x*": 0.85, "decode-*": 0.7}

# A row that has no peer must stay below a limit, which is in the row's own unit.
LIMITS = {
    "first-*": 500.0,
    "memory": 4.0,  # Over 100,000 operations, that is 42 bytes for each.
}


def look_up(table: Mapping[str, float], row_id: str) -> float | None:
    return next((value for pattern, value in table.items() if fnmatchcase(row_id, pattern)), None)
