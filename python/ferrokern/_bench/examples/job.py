"""What an example's job describes, and the row that checks and times it on both sides."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

import ferrokern as fk
from ferrokern._bench import timing
from ferrokern._bench.row import MILLISECONDS, OURS, Bench, Result, Unit

HostArray: TypeAlias = NDArray[Any]
Call = Callable[[], Sequence[Any]]  # Queues the work, the same each time, and returns its outputs.
Check = Callable[..., str | None]  # Says what is wrong with those outputs, if anything.


class Job(ABC):
    peer = "CuPy"

    @property
    @abstractmethod
    def title(self) -> str: ...

    @property
    def unit(self) -> Unit:
        return MILLISECONDS

    @property
    def needs(self) -> dict[str, int]:
        """Bytes or operations, by the name of the peak that limits them."""
        return {}

    @abstractmethod
    def prepare(self, generator: np.random.Generator) -> tuple[list[HostArray], Check]:
        """Random inputs and poisoned outputs, of which each side gets a copy, and their check."""

    @abstractmethod
    def ours(self, arrays: Sequence[fk.Array]) -> Call: ...

    @abstractmethod
    def theirs(self, module: Any, arrays: Sequence[Any]) -> Call: ...


class MemoryBound(Job):
    @property
    @abstractmethod
    def bytes_moved(self) -> int: ...

    @property
    def unit(self) -> Unit:
        return Unit("GB/s", 1e9, self.bytes_moved)

    @property
    def needs(self) -> dict[str, int]:
        return {"memory": self.bytes_moved}


@dataclass(frozen=True)
class Example:
    id: str
    job: Job
    target: float

    @property
    def title(self) -> str:
        return self.job.title

    def measure(self, bench: Bench, result: Result) -> None:
        result.target = self.target if bench.has_intended_peers else None
        arrays, check = self.job.prepare(np.random.default_rng())
        schedule = timing.QUICK if bench.quick else timing.FULL
        batches = partial(timing.Batches, batch_seconds=schedule.batch_seconds, on_cpu=False)

        def find_problem(call: Call) -> str | None:
            return check(*(to_host(output, bench.device) for output in call()))

        ours = self.job.ours([fk.asarray(x, device=bench.device, copy=True) for x in arrays])
        result.record_check(find_problem(ours))
        samplers = {OURS: batches(ours, partial(fk.synchronize, bench.device))}
        for peer in bench.peers:
            if peer.name != self.job.peer:
                continue
            try:
                theirs = self.job.theirs(peer.module, [peer.adopt(x.copy()) for x in arrays])
                # A twin that does other work would make the ratio meaningless.
                if problem := find_problem(theirs):
                    raise RuntimeError(problem)
                samplers[peer.name] = batches(theirs, peer.synchronize)
            except Exception as error:
                result.record_lost_peer(peer.name, error)
        seconds = timing.interleave(samplers, schedule, result.record_lost_peer)
        result.record_times(seconds, self.job.unit)


def load(example: str) -> fk.Module:
    return fk.load(Path(__file__).with_name(f"{example}.rs"))


def to_host(output: Any, device: str) -> HostArray:
    array = fk.asarray(output, device=device)
    # NumPy has no bfloat16 of its own.
    return (array.astype(np.float32) if array._dtype_name == "bfloat16" else array).numpy()


def returning(outputs: Sequence[Any], *launches: Callable[[], object]) -> Call:
    def call() -> Sequence[Any]:
        for launch in launches:
            launch()
        return outputs

    return call


def count_wrong(is_right: HostArray, what: str = "elements") -> str | None:
    """It is given the right ones, so that NaN, which compares false, is a wrong one."""
    wrong = is_right.size - np.count_nonzero(is_right)
    return f"{wrong} of {is_right.size} {what} are wrong or NaN" if wrong else None
