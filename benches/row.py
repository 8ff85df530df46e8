"""What a row is, and the comparison that several kinds of row build on."""

from dataclasses import dataclass, replace
from typing import Protocol

from ferrokern._bench import timing
from ferrokern._bench.comparison import Bench, Comparison
from ferrokern._bench.peers import PyTorch
from ferrokern._bench.result import Result

BRIEF = timing.FULL._replace(min_seconds=0.3)


class Row(Protocol):
    @property
    def id(self) -> str: ...

    @property
    def title(self) -> str: ...

    def measure(self, bench: Bench, result: Result) -> None: ...


@dataclass(frozen=True)
class AgainstPyTorch(Comparison):
    """A comparison that leaves out the other peers."""

    schedule: timing.Schedule = timing.FULL

    def measure(self, bench: Bench, result: Result) -> None:
        peers = [peer for peer in bench.peers if isinstance(peer, PyTorch)]
        super().measure(replace(bench, peers=peers, schedule=self.schedule), result)
