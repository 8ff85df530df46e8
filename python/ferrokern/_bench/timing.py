"""Times the libraries in turn, so that all of them see the same clock speeds and temperature."""

import math
import time
import timeit
from collections.abc import Callable, Iterator, Mapping
from itertools import cycle, permutations
from statistics import median
from typing import NamedTuple

from ferrokern._bench.result import optional_peer
from ferrokern._bench.work import Call


class Schedule(NamedTuple):
    batch_seconds: float
    min_rounds: int
    min_seconds: float


FULL = Schedule(batch_seconds=0.01, min_rounds=6, min_seconds=1.0)
QUICK = Schedule(batch_seconds=0.001, min_rounds=2, min_seconds=0.0)


def time_batch(call: Call, count: int, synchronize: Call) -> float:
    batch = "for _ in range(count): call()\nsynchronize()"
    return timeit.timeit(batch, setup=synchronize, number=1, globals=locals())


def samples(call: Call, synchronize: Call, batch_seconds: float, on_cpu: bool) -> Iterator[float]:
    """Yields seconds per call, each from a batch that is long enough to hide the launch latency."""
    count = 1
    time_batch(call, count, synchronize)  # The first call compiles, loads and allocates.
    while (seconds := time_batch(call, count, synchronize)) < batch_seconds / 2:
        count *= 2
    count = math.ceil(count * batch_seconds / seconds)
    while True:
        # The previous library's thread pool spins after its work, and would take our cores.
        for _ in range(25 if on_cpu else 0):
            before = time.process_time()
            time.sleep(0.02)  # This is longer than the tick at which CPU time is counted.
            if time.process_time() - before < 0.002:
                break
        yield time_batch(call, count, synchronize) / count


def interleave(
    samplers: Mapping[str, Callable[[], float]], schedule: Schedule, notes: list[str]
) -> dict[str, float]:
    """Returns the median of each library's samples. A peer that raises is left out, with a note."""
    times: dict[str, list[float]] = {name: [] for name in samplers}
    deadline = math.inf
    # A library heats the GPU for the next one, so the rounds go through every order.
    for rounds, order in enumerate(cycle(permutations(samplers)), 1):
        for name in filter(times.__contains__, order):
            with optional_peer(name, notes):  # If the sampler raises, the name is not put back.
                times[name] = [*times.pop(name), samplers[name]()]
        # The clock starts after the first round, whose warm-ups can take any time.
        deadline = min(deadline, time.perf_counter() + schedule.min_seconds)
        if rounds >= schedule.min_rounds and time.perf_counter() >= deadline:
            break
    return {name: median(times[name]) for name in samplers if name in times}
