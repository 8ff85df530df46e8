"""Times the libraries in turn, so that all of them see the same clock speeds and temperature."""

import gc
import math
import time
from collections.abc import Callable, Iterator, Mapping
from itertools import permutations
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
    synchronize()
    start = time.perf_counter()
    for _ in range(count):
        call()
    synchronize()
    return time.perf_counter() - start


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
    # A library heats the GPU for the next one, so use every order, with a new leader each round.
    first, *others = samplers
    cycles = [[first, *rest] for rest in permutations(others)]
    orders = [cycle[lead:] + cycle[:lead] for cycle in cycles for lead in range(len(cycle))]
    rounds, deadline = 0, math.inf
    gc.disable()
    try:
        while rounds < schedule.min_rounds or time.perf_counter() < deadline:
            for name in filter(times.__contains__, orders[rounds % len(orders)]):
                with optional_peer(name, notes):
                    # If the sampler raises, the name is not put back.
                    times[name] = [*times.pop(name), samplers[name]()]
            if rounds == 0:  # The first round includes the warm-ups, which can take any time.
                deadline = time.perf_counter() + schedule.min_seconds
            rounds += 1
    finally:
        gc.enable()
    return {name: median(times[name]) for name in samplers if name in times}
