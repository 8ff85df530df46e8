"""The usual row: one call, checked, then timed against the peers on the same data."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import ferrokern as fk
from ferrokern._bench import timing
from ferrokern._bench.checks import find_problem, poison_like
from ferrokern._bench.libraries import Library, find_referee
from ferrokern._bench.row import OURS, Bench, Result, Unit
from ferrokern._bench.work import Work

NO_BFLOAT16 = "left out: bfloat16 data needs the ml_dtypes package"


@dataclass(frozen=True)
class Comparison:
    id: str
    work: Work
    target: float | None = None
    unit: Unit | None = None  # The work's throughput, unless given.
    remark: str = ""
    schedule: timing.Schedule = timing.FULL
    has_hardware_limit: bool = True

    @property
    def title(self) -> str:
        return f"{self.work.title} ({self.remark})" if self.remark else self.work.title

    def measure(self, bench: Bench, result: Result) -> None:
        work = self.work
        result.target = self.target if bench.has_intended_peers else None
        referee = find_referee(bench.peers, work.dtype)
        if referee is None:
            result.notes.append(NO_BFLOAT16)
            return
        trial = Trial(work, bench.device, referee)
        result.record_check(trial.find_problem())

        schedule = timing.QUICK if bench.quick else self.schedule
        batches = partial(
            timing.Batches,
            batch_seconds=schedule.batch_seconds,
            on_cpu=not bench.quick and not any(peer.on_gpu for peer in bench.peers),
        )
        samplers = {OURS: batches(trial.our_call(), partial(fk.synchronize, bench.device))}
        for peer in bench.peers:
            try:
                if work.is_for(peer.name) and peer.supports(work):
                    samplers[peer.name] = batches(trial.peer_call(peer), peer.synchronize)
            except Exception as error:
                result.record_lost_peer(peer.name, error)
        seconds = timing.interleave(samplers, schedule, result.record_lost_peer)
        result.record_times(seconds, self.unit or work.throughput)


class Trial:
    """One draw of random operands, and each library's call on them."""

    def __init__(self, work: Work, device: str, referee: Library) -> None:
        self.work, self.device, self.referee = work, device, referee
        self.stored = [referee.random(shape, work.dtype) for shape in work.shapes]
        self.our_operands = work.view([self.to_ours(x) for x in self.stored])

    def to_ours(self, array: Any) -> Any:
        if self.work.on_host:
            return self.referee.to_host(array).copy()
        # A copy, so that a kernel which damages its operands cannot change the reference too.
        return fk.asarray(array, device=self.device, copy=True)

    def our_call(self, **options: Any) -> Callable[[], Any]:
        if self.work.on_host:
            options["device"] = self.device
        return self.work.bind(fk, self.our_operands, **self.work.our_options, **options)

    def peer_call(self, peer: Library) -> Callable[[], Any]:
        if self.work.on_host:
            return partial(call_through_device, self.work, peer, self.our_operands)
        return self.work.bind(peer.module, self.work.view([peer.adopt(x) for x in self.stored]))

    def find_problem(self) -> str | None:
        """Checks the call as it is timed, then into a poisoned `out`, where a gap must show."""
        check = partial(find_problem, self.work, self.referee, self.work.view(self.stored))
        allocated = self.referee.adopt(self.our_call()())
        if problem := check(allocated):
            return problem
        out = self.to_ours(poison_like(self.work, self.referee, allocated))
        del allocated
        self.our_call(out=out)()
        problem = check(self.referee.adopt(out))
        return problem and f"with out=, {problem}"


def call_through_device(work: Work, peer: Library, operands: Sequence[Any]) -> Any:
    return peer.to_host(work.bind(peer.module, [peer.adopt(x) for x in operands])())
