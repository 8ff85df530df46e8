"""Measures the most that the hardware can do, with the small kernels in `probes`.

Each is a kernel `probe`, for blocks of 256 threads:

- `probe(rounds, out)` does 4096 operations per thread and round, and leaves `rounds` in `out`.
- In `memory.rs`, `probe(x, out)` reads all of `x`, and writes nothing if that is all zeros.
"""

import math
import os
import re
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import ferrokern as fk
from ferrokern import _native
from ferrokern._bench import timing
from ferrokern._bench.libraries import GpuLibrary, is_gpu
from ferrokern._bench.row import Bench, Unit, needs_rust, one_line

PROBES = Path(__file__).with_name("probes")
HOPPER = 90
BLOCK_THREADS = 256
OPERATIONS_PER_ROUND = 4096
MOST_ROUNDS = 2**20  # float32 still counts them exactly.
VECTORS_PER_BLOCK = 1024

UNITS = {
    **dict.fromkeys(["memory", "upload", "download"], Unit("GB/s", 1e9)),
    **dict.fromkeys(["float32", "float64", "mma", "wgmma"], Unit("TFLOP/s", 1e12)),
    "int32": Unit("TOP/s", 1e12),
}


def arch_in_use(device: str) -> int:
    """The card's architecture, unless FERROKERN_ARCH is lower."""
    named = f"{_native.describe(device)} {os.environ.get('FERROKERN_ARCH', '')}"
    return min(map(int, re.findall(r"sm_(\d+)", named)))


def measure_peaks(names: Sequence[str], bench: Bench) -> tuple[dict[str, float], list[str]]:
    """Bytes or operations per second, and one line for each reason that some are missing."""
    peaks = {}
    missing: dict[str, list[str]] = {}
    for name in names:
        try:
            peaks[name] = measure_peak(name, bench)
        except Exception as error:  # The rows are worth having without it.
            missing.setdefault(needs_rust(error) or one_line(error), []).append(name)
        bench.release_memory()
    return peaks, [f"No limit for {', '.join(lost)}: {why}" for why, lost in missing.items()]


def measure_peak(name: str, bench: Bench) -> float:
    if name in ("upload", "download"):
        return link_rate(name, bench)
    # Hopper has a larger instruction for float64, which takes code that is compiled for it.
    is_larger = name == "float64" and is_gpu(bench.device) and arch_in_use(bench.device) >= HOPPER
    probe = fk.load(PROBES / f"{name}.rs", min_arch=f"sm_{HOPPER}" if is_larger else None).probe
    return memory_rate(probe, bench) if name == "memory" else operation_rate(probe, bench)


def operation_rate(probe: fk.Kernel, bench: Bench) -> float:
    # With over a hundred blocks for each multiprocessor, an uneven last wave costs under 1%.
    blocks = 2 if bench.quick else 2**14
    out = fk.empty(blocks * BLOCK_THREADS, np.float32, device=bench.device)
    synchronize = partial(fk.synchronize, bench.device)

    def launch(rounds: int) -> Callable[[], None]:
        return partial(probe, rounds, out, grid=blocks, block=BLOCK_THREADS)

    # One launch is to fill a batch, so that starting and ending its blocks counts for little.
    launch(1)()
    rounds, long_enough = 2, schedule(bench).batch_seconds
    while rounds < MOST_ROUNDS and timing.time_calls(launch(rounds), 1, synchronize) < long_enough:
        rounds *= 2

    out[...] = math.nan
    seconds = least_seconds(launch(rounds), synchronize, bench)
    if wrong := np.count_nonzero(out.numpy() != rounds):
        raise RuntimeError(f"{wrong} of the probe's {out.size} results are wrong or NaN")
    return out.size * rounds * OPERATIONS_PER_ROUND / seconds


def memory_rate(probe: fk.Kernel, bench: Bench) -> float:
    blocks = 2 if bench.quick else 2**16  # 1 GiB, which no cache holds.
    x = fk.zeros((blocks * VECTORS_PER_BLOCK, 4), np.uint32, device=bench.device)
    out = fk.ones(blocks, np.uint32, device=bench.device)
    launch = partial(probe, x, out, grid=blocks, block=BLOCK_THREADS)
    seconds = least_seconds(launch, partial(fk.synchronize, bench.device), bench)
    if np.any(out.numpy() != 1):
        raise RuntimeError("the probe wrote a result, though it was given only zeros")
    return x.nbytes / seconds


def link_rate(direction: str, bench: Bench) -> float:
    peer = next((peer for peer in bench.peers if isinstance(peer, GpuLibrary)), None)
    if peer is None:
        raise RuntimeError("pinned copies are measured with PyTorch or CuPy")
    size = 2**16 if bench.quick else 2**28
    upload, download = peer.pinned_copies(size)
    copy = upload if direction == "upload" else download
    return size / least_seconds(copy, peer.synchronize, bench)


def schedule(bench: Bench) -> timing.Schedule:
    return timing.QUICK if bench.quick else timing.BRIEF


def least_seconds(call: Callable[[], Any], synchronize: Callable[[], None], bench: Bench) -> float:
    """A call's time in the best batch: a limit is what the hardware can do at all."""
    plan = schedule(bench)
    sample = timing.Batches(call, synchronize, plan.batch_seconds, on_cpu=False)
    return min(sample() for _ in range(plan.least_rounds))
