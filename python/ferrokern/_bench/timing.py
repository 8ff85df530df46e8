"""Times contenders in turn, so that all see the same clocks and the same heat."""

import gc
import math
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import permutations
from statistics import median

from ferrokern._bench.row import OURS

OnLostPeer = Callable[[str, Exception], None]
Sampler = Callable[[], float]


@dataclass(frozen=True)
class Schedule:
    batch_seconds: float
    least_rounds: int
    least_seconds: float


FULL = Schedule(batch_seconds=0.01, least_rounds=6, least_seconds=1.0)
BRIEF = Schedule(batch_seconds=0.01, least_rounds=6, least_seconds=0.3)
QUICK = Schedule(batch_seconds=0.001, least_rounds=2, least_seconds=0.0)


@dataclass
class Batches:
    """A sampler of seconds per call. A batch of calls hides the latency of the first and last."""

    call: Callable[[], object]
    synchronize: Callable[[], None]
    batch_seconds: float
    on_cpu: bool
    calls: int = 0

    def __call__(self) -> float:
        if self.calls == 0:
            self.warm_up()
        if self.on_cpu:
            wait_for_idle_threads()
        return self.time_batch() / self.calls

    def warm_up(self) -> None:
        self.calls = 1
        self.time_batch()  # Compiles, loads and allocates, so its time says nothing.
        while (seconds := self.time_batch()) < self.batch_seconds / 2:
            self.calls *= 2
        self.calls = math.ceil(self.calls * self.batch_seconds / seconds)

    def time_batch(self) -> float:
        return time_calls(self.call, self.calls, self.synchronize)


def time_calls(call: Callable[[], object], count: int, synchronize: Callable[[], None]) -> float:
    synchronize()
    start = time.perf_counter()
    for _ in range(count):
        call()
    synchronize()
    return time.perf_counter() - start


def wait_for_idle_threads() -> None:
    """A thread pool spins after its work, and would take cores from the next contender."""
    window = 0.02  # Longer than the tick at which other threads' time is counted.
    for _ in range(25):
        before = time.process_time()
        time.sleep(window)
        if time.process_time() - before < window / 10:
            return


def interleave(
    samplers: Mapping[str, Sampler], schedule: Schedule, on_lost_peer: OnLostPeer
) -> dict[str, float]:
    """Each sampler's median. A peer that raises is dropped; an error of ours is passed on."""
    samples: dict[str, list[float]] = {name: [] for name in samplers}
    orders = balanced_orders(list(samplers))
    rounds, deadline = 0, math.inf
    with paused_collector():
        while rounds < schedule.least_rounds or time.perf_counter() < deadline:
            for name in orders[rounds % len(orders)]:
                if name not in samples:
                    continue
                try:
                    samples[name].append(samplers[name]())
                except Exception as error:
                    if name == OURS:
                        raise
                    del samples[name]
                    on_lost_peer(name, error)
            if rounds == 0:  # It held the warm-ups, which can take any time.
                deadline = time.perf_counter() + schedule.least_seconds
            rounds += 1
    return {name: median(times) for name, times in samples.items()}


def balanced_orders(names: list[str]) -> list[list[str]]:
    """Every order, since the one before leaves its heat behind. The lead changes each round."""
    cycles = [[names[0], *rest] for rest in permutations(names[1:])]
    return [cycle[lead:] + cycle[:lead] for cycle in cycles for lead in range(len(names))]


@contextmanager
def paused_collector() -> Iterator[None]:
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
