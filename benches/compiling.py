"""Rows that time `fk.load`. They need Rust, and no GPU."""

import os
import secrets
import shutil
import tempfile
import time
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np

import ferrokern as fk
from benches.processes import call_in_new_process
from benches.user_kernels import CUDA_BLOCK_THREADS, CUDA_SAXPY, SAXPY
from benches.without_rust import needs_rust
from ferrokern._bench.comparison import Bench
from ferrokern._bench.result import LEFT_OUT, MILLISECONDS, OURS, Result, optional_peer

PEER = "PyTorch"
ROUNDS = 5

CUDA_DECLARATION = "void launch(float a, torch::Tensor x, torch::Tensor y, torch::Tensor out)"
CUDA_LAUNCHER = f"""
{CUDA_DECLARATION} {{
    size_t n = out.numel(), threads = {CUDA_BLOCK_THREADS};
    saxpy<<<(n + threads - 1) / threads, threads>>>(
        a, x.data_ptr<float>(), y.data_ptr<float>(), out.data_ptr<float>(), n);
}}
"""


@dataclass(frozen=True)
class NewKernel:
    """A saxpy that no cache has seen. Its code is new, so the compiler can skip no stage."""

    # The offset is small enough that every sum is exact in float32.
    offset: int = field(default_factory=lambda: secrets.randbelow(2**23))

    def load(self) -> Any:
        return fk.load(source=SAXPY.replace("y[i])", f"y[i]) + {self.offset}.0"))

    def time_load(self) -> float:
        start = time.perf_counter()
        self.load()
        return time.perf_counter() - start

    def find_problem(self, device: str) -> str | None:
        x = np.arange(1000, dtype=np.float32)
        out = np.full_like(x, np.nan)
        self.load().saxpy(2.0, x, x, out, device=device)
        wrong = np.count_nonzero(out != 3 * x.astype(np.float64) + self.offset)
        return f"{wrong} of {out.size} elements are wrong or NaN" if wrong else None


def time_compiles(bench: Bench) -> tuple[float, NewKernel]:
    """Returns the median time to compile a new kernel, and one of those kernels."""
    NewKernel().load()  # This does the one-time set-up, if that is still due.
    kernels = [NewKernel() for _ in range(1 if bench.quick else ROUNDS)]
    return median(kernel.time_load() for kernel in kernels), kernels[0]


@dataclass(frozen=True)
class Compile:
    id: str
    title: str = "compile a new saxpy (against load_inline)"

    @needs_rust
    def measure(self, bench: Bench, result: Result) -> None:
        ours, kernel = time_compiles(bench)
        result.record_check(kernel.find_problem(bench.device))
        seconds = {OURS: ours}
        if reason := "it takes too long for a quick run" if bench.quick else why_no_load_inline():
            result.notes.append(f"{PEER} {LEFT_OUT}: {reason}")
        else:
            with optional_peer(PEER, result.notes):
                # It takes about a minute, so it runs once.
                seconds[PEER] = call_in_new_process(time_load_inline)
        result.record_times(seconds, MILLISECONDS)


@dataclass(frozen=True)
class CompileLong:
    id: str
    title: str = "compile 4,000 checked lines (against 8 times as long as 500 take)"

    @needs_rust
    def measure(self, bench: Bench, result: Result) -> None:
        NewKernel().load()  # This does the one-time set-up, if that is still due.
        lines = 40 if bench.quick else 4000
        short, kernel = time_long_kernel(lines // 8)
        long, _ = time_long_kernel(lines)
        result.record_times({OURS: long}, MILLISECONDS)
        result.ratio = 8 * short / long
        # Only the short one runs, because compiling the other for `cpu` takes a minute.
        out = np.zeros(1, np.uint32)
        kernel(np.full(3, 5, np.uint32), out, device=bench.device)
        result.record_check(None if out[0] == lines // 8 * 5 else f"the sum is {out[0]}")


def time_long_kernel(lines: int) -> tuple[float, Any]:
    """Returns the time from a new source to its PTX, and the kernel."""
    offset = NewKernel().offset
    steps = "\n".join(f"*slot += x[(i + {offset + k}) % x.len()];" for k in range(lines))
    source = f"""use ferrokern_std::prelude::*;
        #[kernel] pub fn long(x: &[u32], out: Output<u32>) {{
            for (i, slot) in out {{ {steps} }}
        }}"""
    start = time.perf_counter()
    kernel = fk.load(source=source).long
    _ = kernel.ptx  # With a GPU, only the first launch would generate it.
    return time.perf_counter() - start, kernel


def why_no_load_inline() -> str | None:
    if shutil.which("ninja") is None:
        return "load_inline needs ninja on PATH"
    try:
        from torch.utils.cpp_extension import CUDA_HOME
    except ImportError:
        return "it is not installed"
    if CUDA_HOME is None or not Path(CUDA_HOME, "bin", "nvcc").exists():
        return "load_inline needs nvcc; set CUDA_HOME to a CUDA toolkit"
    return None


def time_load_inline() -> float:
    import torch
    from torch.utils.cpp_extension import load_inline

    if not torch.cuda.is_available():  # PyTorch would ask the GPU which target to build for.
        os.environ.setdefault("TORCH_CUDA_ARCH_LIST", "7.5")
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        load_inline(
            "saxpy",
            cpp_sources=f"{CUDA_DECLARATION};",
            cuda_sources=CUDA_SAXPY + CUDA_LAUNCHER,
            functions=["launch"],
            build_directory=folder,
        )
        return time.perf_counter() - start


@dataclass(frozen=True)
class CacheHit:
    id: str
    title: str = "load a cached saxpy in a new process (against compiling it)"

    @needs_rust
    def measure(self, bench: Bench, result: Result) -> None:
        compile_seconds, kernel = time_compiles(bench)
        result.notes.append(f"a compile takes {MILLISECONDS.convert(compile_seconds):.0f} ms")
        # With no compiler on PATH, a cache miss is an error, and cannot pass for a slow hit.
        without_rust = partial(call_in_new_process, kernel.time_load, PATH=os.devnull)
        hits = [without_rust() for _ in range(1 if bench.quick else ROUNDS)]
        result.record_times({OURS: median(hits)}, MILLISECONDS)
        result.ratio = compile_seconds / median(hits)
        result.record_check(kernel.find_problem(bench.device))
