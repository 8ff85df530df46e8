"""Sets up races on a GPU that are lost for certain unless the work is ordered."""

import contextlib
import gc
import itertools
from dataclasses import dataclass

import numpy as np

import ferrokern as fk

SIZE = 1 << 16
DEFAULT_STREAM = 0

# About a tenth of a second, in which the host must queue both sides of the race.
SLOW_KERNEL_CYCLES = 200_000_000

# No two laps share a value, so recycled memory never holds the right answer by chance.
_values = itertools.count(3, 7)


@dataclass(frozen=True)
class Lap:
    value: int
    is_rehearsal: bool

    @contextlib.contextmanager
    def stalled(self, handle, *, host_waits=False):
        """Holds up the stream `handle` behind a slow kernel, and waits for the GPU at the end.

        Unless `host_waits`, the body must end before the kernel does. That shows both that its
        calls are asynchronous and that there was a race to lose.
        """
        import torch

        stream = torch.cuda.ExternalStream(handle) if handle else torch.cuda.default_stream()
        fk.synchronize("cuda")
        with collector_paused():
            with torch.cuda.stream(stream):
                torch.cuda._sleep(1 if self.is_rehearsal else SLOW_KERNEL_CYCLES)
            slow_kernel = stream.record_event()
            yield
            has_waited = slow_kernel.query()
        fk.synchronize("cuda")
        assert self.is_rehearsal or host_waits or not has_waited, "the host waited for the GPU"


def laps():
    """A rehearsal, and then the race. A kernel's first launch loads it, which may synchronise."""
    fk.empty_cache("cuda")
    yield Lap(next(_values), is_rehearsal=True)
    yield Lap(next(_values), is_rehearsal=False)


@contextlib.contextmanager
def collector_paused():
    """A collection can outlast the slow kernel, and can free what an earlier test left behind."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def filled(value):
    return fk.full(SIZE, value, np.float32, device="cuda")


def distinct(array):
    """The different values in any library's array."""
    return set(array.tolist())
