"""Rows that run the kernels for cards before Hopper, on whichever card there is."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from benches.processes import call_in_new_process
from benches.row import Row
from ferrokern._bench.comparison import Bench
from ferrokern._bench.peers import find_peers
from ferrokern._bench.result import Result


@dataclass(frozen=True)
class OnOlderCard:
    """Runs a comparison in a new process, because FERROKERN_ARCH is read only once."""

    comparison: Row
    arch: int = 80

    @property
    def id(self) -> str:
        return self.comparison.id

    @property
    def title(self) -> str:
        return f"{self.comparison.title} (FERROKERN_ARCH=sm_{self.arch})"

    def measure(self, bench: Bench, result: Result) -> None:
        if self.id not in bench.results:
            # Importing the peers takes longer than a row, so one process runs all rows for an arch.
            pending = [
                row.comparison
                for row in bench.rows
                if isinstance(row, OnOlderCard) and row.arch == self.arch
            ]
            peer_names = [peer.name for peer in bench.peers]
            measure_pending = partial(measure_here, pending, bench.device, bench.quick, peer_names)
            # The second variable holds Triton to `mma.sync`.
            variables = {"FERROKERN_ARCH": f"sm_{self.arch}", "DISABLE_MMA_V3": "1"}
            bench.results.update(call_in_new_process(measure_pending, **variables))
        vars(result).update(vars(bench.results[self.id]), work=self.title)


def measure_here(
    rows: Sequence[Row], device: str, quick: bool, expected_peers: Sequence[str]
) -> dict[str, Result]:
    peers, notes = find_peers(device)
    lost_peers = [note for note in notes if note.startswith(tuple(expected_peers))]
    bench = Bench(device, peers, quick)
    for row in rows:
        bench.measure(row).notes += lost_peers
        bench.release_memory()
    return bench.results
