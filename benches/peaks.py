"""Measures the hardware's peak rates, with the small kernels in probes/.

Each file has one kernel, `probe`, which runs in blocks of 256 threads:

- `probe(rounds, out)` does 4096 operations per thread and round, and leaves `rounds` in `out`.
- In `memory.rs`, `probe(x, out)` reads all of `x`, and writes nothing if that is all zeros.
"""

import math
import os
import re
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np

import ferrokern as fk
from benches.row import BRIEF
from benches.without_rust import missing_rust
from ferrokern import _native
from ferrokern._bench import timing
from ferrokern._bench.comparison import Bench
from ferrokern._bench.peers import CuPy, PyTorch, is_gpu
from ferrokern._bench.result import Unit, one_line
from ferrokern._bench.work import Call

PROBES = Path(__file__).with_name("probes")
HOPPER = 90
BLOCK_THREADS = 256
OPERATIONS_PER_ROUND = 4096
MAX_ROUNDS = 2**20  # float32 still counts them exactly.
VECTORS_PER_BLOCK = 1024

UNITS = {
    **dict.fromkeys(["memory", "upload", "download"], Unit("GB/s", 1e9)),
    **dict.fromkeys(["float32", "float64", "mma", "wgmma"], Unit("TFLOP/s", 1e12)),
    "int32": Unit("TOP/s", 1e12),
}


def arch_in_use(device: str) -> int:
    """Returns the GPU's compute capability, as in 90, or FERROKERN_ARCH's if that is lower."""
    named = f"{_native.describe(device)} {os.environ.get('FERROKERN_ARCH', '')}"
    return min(map(int, re.findall(r"sm_(\d+)", named)))


def measure_peaks(names: Sequence[str], bench: Bench) -> tuple[dict[str, float], list[str]]:
    """Returns bytes or operations per second by name, and notes on the peaks that are missing."""
    peaks = {}
    missing: dict[str, list[str]] = {}
    for name in names:
        try:
            peaks[name] = measure_peak(name, bench)
        except Exception as error:  # The rows are worth having without it.
            missing.setdefault(missing_rust(error) or one_line(error), []).append(name)
        bench.release_memory()
    return peaks, [f"No limit for {', '.join(lost)}: {why}" for why, lost in missing.items()]


def measure_peak(name: str, bench: Bench) -> float:
    if name in ("upload", "download"):
        return pcie_rate(name, bench)
    # Hopper has a larger `mma` shape for float64, which only code compiled for sm_90 uses.
    for_hopper = name == "float64" and is_gpu(bench.device) and arch_in_use(bench.device) >= HOPPER
    probe = fk.load(PROBES / f"{name}.rs", min_arch=f"sm_{HOPPER}" if for_hopper else None).probe
    return memory_rate(probe, bench) if name == "memory" else operation_rate(probe, bench)


def operation_rate(probe: fk.Kernel, bench: Bench) -> float:
    # With over a hundred blocks for each multiprocessor, an uneven last wave costs under 1%.
    blocks = 2 if bench.quick else 2**14
    out = fk.empty(blocks * BLOCK_THREADS, np.float32, device=bench.device)
    synchronize = bench.synchronize

    def launch(rounds: int) -> Callable[[], None]:
        return partial(probe, rounds, out, grid=blocks, block=BLOCK_THREADS)

    # Make one launch as long as a batch, so that starting and ending its blocks costs little.
    launch(1)()
    rounds, long_enough = 2, schedule(bench).batch_seconds
    while rounds < MAX_ROUNDS and timing.time_batch(launch(rounds), 1, synchronize) < long_enough:
        rounds *= 2

    out[...] = math.nan
    seconds = best_seconds(launch(rounds), bench)
    if wrong := np.count_nonzero(out.numpy() != rounds):
        raise RuntimeError(f"{wrong} of the probe's {out.size} results are wrong or NaN")
    return float(out.size * rounds * OPERATIONS_PER_ROUND / seconds)


def memory_rate(probe: fk.Kernel, bench: Bench) -> float:
    blocks = 2 if bench.quick else 2**16  # That is 1 GiB, far more than the L2 cache holds.
    x = fk.zeros((blocks * VECTORS_PER_BLOCK, 4), np.uint32, device=bench.device)
    out = fk.ones(blocks, np.uint32, device=bench.device)
    launch = partial(probe, x, out, grid=blocks, block=BLOCK_THREADS)
    seconds = best_seconds(launch, bench)
    if np.any(out.numpy() != 1):
        raise RuntimeError("the probe wrote a result, though it was given only zeros")
    return float(x.nbytes / seconds)


def pcie_rate(direction: str, bench: Bench) -> float:
    """Times a peer's copies between pinned host memory and the device."""
    peer = next((peer for peer in bench.peers if isinstance(peer, PyTorch | CuPy)), None)
    if peer is None:
        raise RuntimeError("pinned copies are measured with PyTorch or CuPy")
    xp, size = peer.module, 2**16 if bench.quick else 2**28
    if isinstance(peer, PyTorch):
        host = xp.zeros(size, dtype=xp.uint8, pin_memory=is_gpu(peer.device))
        on_device = xp.zeros(size, dtype=xp.uint8, device=peer.device)
        upload = partial(on_device.copy_, host, non_blocking=True)
        download = partial(host.copy_, on_device, non_blocking=True)
    else:
        host = np.frombuffer(xp.cuda.alloc_pinned_memory(size), np.uint8, size)
        on_device = xp.zeros(size, np.uint8)
        upload, download = partial(on_device.set, host), partial(on_device.get, out=host)
    copy = upload if direction == "upload" else download
    return size / best_seconds(copy, bench)


def schedule(bench: Bench) -> timing.Schedule:
    return timing.QUICK if bench.quick else BRIEF


def best_seconds(call: Call, bench: Bench) -> float:
    """Returns a call's time in the fastest batch, since a peak is the best that can be reached."""
    plan = schedule(bench)
    samples = timing.samples(call, bench.synchronize, plan.batch_seconds, on_cpu=False)
    return min(next(samples) for _ in range(plan.min_rounds))
