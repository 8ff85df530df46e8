"""The description of an example's work, and the row that checks and times it and its peer."""

import runpy
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from types import SimpleNamespace
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

import ferrokern as fk
from benches.without_rust import needs_rust
from ferrokern._bench.comparison import Bench
from ferrokern._bench.peers import CuPy
from ferrokern._bench.result import MILLISECONDS, OURS, Result, Unit, optional_peer

EXAMPLES = Path(__file__).parents[2] / "examples"

HostArray: TypeAlias = NDArray[Any]
Call = Callable[[], Sequence[Any]]  # Queues the work, the same each time, and returns its outputs.
Check = Callable[..., str | None]  # Says what is wrong with those outputs, if anything.


class Job(ABC):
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
        """Returns the arrays, of which each library gets a copy, and the check of the outputs.

        The inputs are random. The outputs start with wrong values, so that a gap in them shows.
        """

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

    @property
    def title(self) -> str:
        return self.job.title

    @needs_rust
    def measure(self, bench: Bench, result: Result) -> None:
        arrays, check = self.job.prepare(np.random.default_rng())

        def find_problem(call: Call) -> str | None:
            return check(*(to_host(output, bench.device) for output in call()))

        ours = self.job.ours([fk.asarray(x, device=bench.device, copy=True) for x in arrays])
        result.record_check(find_problem(ours))
        calls = {OURS: ours}
        for peer in bench.peers:
            if peer.name != CuPy.name:
                continue
            with optional_peer(peer.name, result.notes):
                theirs = self.job.theirs(peer.module, [peer.asarray(x.copy()) for x in arrays])
                # A twin that does other work would make the ratio meaningless.
                if problem := find_problem(theirs):
                    raise RuntimeError(problem)
                calls[peer.name] = theirs
        bench.time(calls, result, self.job.unit)


@cache
def functions_of(name: str) -> SimpleNamespace:
    """What an example's Python file defines."""
    return SimpleNamespace(**runpy.run_path(str(EXAMPLES / f"{name}.py")))


def load(example: str) -> fk.Module:
    return fk.load(EXAMPLES / f"{example}.rs")


def to_host(output: Any, device: str) -> HostArray:
    array: fk.Array = fk.asarray(output, device=device)
    return array.numpy()


def count_wrong(is_right: HostArray, what: str = "elements") -> str | None:
    """Takes a mask of the right elements, because every comparison with NaN is false."""
    wrong = is_right.size - np.count_nonzero(is_right)
    return f"{wrong} of {is_right.size} {what} are wrong or NaN" if wrong else None
