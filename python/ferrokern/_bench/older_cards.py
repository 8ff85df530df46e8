"""Rows that run the kernels for cards before Hopper, on whichever card there is."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from ferrokern._bench.comparison import Comparison
from ferrokern._bench.libraries import find_peers
from ferrokern._bench.processes import call_in_new_process
from ferrokern._bench.row import Bench, Result, measure

ARCH = 80


@dataclass(frozen=True)
class OnOlderCard:
    """A comparison in a new process, since a device reads FERROKERN_ARCH once, when it opens."""

    comparison: Comparison

    @property
    def id(self) -> str:
        return self.comparison.id

    @property
    def title(self) -> str:
        return f"{self.comparison.title} (FERROKERN_ARCH=sm_{ARCH})"

    def measure(self, bench: Bench, result: Result) -> None:
        if self.id not in bench.results:
            # Importing the peers takes longer than a row, so one process serves all that are due.
            due = [
                row.comparison
                for row in bench.rows
                if isinstance(row, OnOlderCard) and row.id not in bench.results
            ]
            peer_names = [peer.name for peer in bench.peers]
            measure_due = partial(measure_here, due, bench.device, bench.quick, peer_names)
            bench.results.update(call_in_new_process(measure_due, FERROKERN_ARCH=f"sm_{ARCH}"))
        vars(result).update(vars(bench.results[self.id]), work=self.title)


def measure_here(
    rows: Sequence[Comparison], device: str, quick: bool, expected_peers: Sequence[str]
) -> dict[str, Result]:
    peers, notes = find_peers(device)
    lost_peers = [note for note in notes if note.startswith(tuple(expected_peers))]
    bench = Bench(device, peers, quick)
    for row in rows:
        measure(row, bench).notes += lost_peers
        bench.release_memory()
    return bench.results
