"""A comparison with PyTorch that leaves the cost of the calls out, by replaying graphs."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import ferrokern as fk
from benches.row import BRIEF, AgainstPyTorch
from ferrokern._bench.comparison import Bench
from ferrokern._bench.peers import is_gpu
from ferrokern._bench.result import OURS, Result, Unit
from ferrokern._bench.timing import Schedule
from ferrokern._bench.work import Call

# So many calls in one graph take longer than a replay's launch, even for the smallest product.
CALLS = 10


@dataclass(frozen=True)
class Replayed(AgainstPyTorch):
    schedule: Schedule = BRIEF

    def measure(self, bench: Bench, result: Result) -> None:
        super().measure(Replaying(**vars(bench)), result)


class Replaying(Bench):
    def time(self, calls: Mapping[str, Call], result: Result, unit: Unit) -> None:
        # PyTorch's graph would give all ten results the same memory, and ours would not.
        calls = {name: partial(call, out=call()) for name, call in calls.items()}
        replays = {
            name: recorded(call) if name == OURS else self.captured(call)
            for name, call in calls.items()
        }
        super().time(replays, result, unit)
        result.record_times({name: it / CALLS for name, it in result.seconds.items()}, unit)

    def captured(self, call: Call) -> Call:
        if not is_gpu(self.device):  # PyTorch has graphs only for a GPU.
            return lambda: repeat(call)
        cuda: Any = self.peers[0].module.cuda
        call()  # cuBLAS cannot set itself up during a capture.
        with cuda.graph(graph := cuda.CUDAGraph()):
            repeat(call)
        replay: Call = graph.replay
        return replay


def recorded(call: Call) -> Call:
    with fk.Graph() as graph:
        repeat(call)
    return graph.replay


def repeat(call: Call) -> None:
    for _ in range(CALLS):
        call()
