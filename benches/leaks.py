"""The row that looks for memory leaks over many small operations."""

import gc
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import ferrokern as fk
from benches.processes import call_in_new_process
from ferrokern._bench.comparison import Bench
from ferrokern._bench.peers import is_gpu
from ferrokern._bench.result import Result

THREADS = 8
MIB = 2**20


class MemoryUse(NamedTuple):
    host: int
    device: int


@dataclass(frozen=True)
class MemoryGrowth:
    """Reports how much the host's or the device's memory use grows, whichever is more."""

    id: str
    operations: int

    @property
    def title(self) -> str:
        return f"memory growth, {self.operations:,} operations on {THREADS} threads"

    def measure(self, bench: Bench, result: Result) -> None:
        # In this process, a leak could hide in the heap that earlier rows have freed.
        growth, wrong = call_in_new_process(partial(measure_growth, bench.device, self.operations))
        result.unit = "MiB"
        result.ours = max(0, *growth) / MIB
        result.notes.append(
            f"host {growth.host / MIB:+.2f} MiB, device {growth.device / MIB:+.2f} MiB"
        )
        result.record_check(f"{wrong} results are wrong or NaN" if wrong else None)


def measure_growth(device: str, operations: int) -> tuple[MemoryUse, int]:
    with ThreadPoolExecutor(THREADS) as pool:

        def run_threads(total: int) -> int:
            run = partial(count_wrong_results, device, total // THREADS)
            return sum(pool.map(run, range(THREADS)))

        wrong = run_threads(operations // 5)  # This warm-up fills the pools and caches.
        before = memory_use(device)
        wrong += run_threads(operations)
        after = memory_use(device)
    return MemoryUse(after.host - before.host, after.device - before.device), wrong


def memory_use(device: str) -> MemoryUse:
    gc.collect()
    fk.empty_cache(device)
    memory = fk.memory_info(device)
    resident_pages = int(Path("/proc/self/statm").read_text().split()[1])
    # The driver's count includes streams, events and any memory that our allocator has lost.
    # It moves in large steps, so `used` is added to show a small array that is never freed.
    seen_by_driver = memory.total - memory.free if is_gpu(device) else 0
    return MemoryUse(resident_pages * os.sysconf("SC_PAGE_SIZE"), memory.used + seen_by_driver)


def count_wrong_results(device: str, operations: int, thread: int) -> int:
    # Small whole numbers make every result exact.
    host = np.random.default_rng().integers(-8, 8, (16 + thread, 16)).astype(np.float32)
    mix: list[Callable[[Any, Any], Any]] = [
        lambda xp, x: x + x,
        lambda xp, x: x * x[0],
        lambda xp, x: xp.sum(x),
        lambda xp, x: xp.max(x, axis=0),
        lambda xp, x: xp.argmax(x, axis=1),
        lambda xp, x: x @ x.T,
        lambda xp, x: x[::2, ::-1].copy(),
        lambda xp, x: x.astype(np.int32),
        lambda xp, x: xp.subtract(x, host),
    ]
    expected = [operation(np, host.astype(np.float64)) for operation in mix]
    stream: AbstractContextManager[object] = fk.Stream(device) if thread % 2 else nullcontext()
    with stream:
        x = fk.asarray(host, device=device)
        return sum(
            not np.array_equal(operation(fk, x).numpy(), exact)
            for operation, exact in islice(cycle(zip(mix, expected, strict=True)), operations)
        )
