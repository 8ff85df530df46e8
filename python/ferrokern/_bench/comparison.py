"""Checks one call, and then times it against the peers on the same data."""

import gc
import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import ferrokern as fk
from ferrokern._bench import timing
from ferrokern._bench.checks import find_problem
from ferrokern._bench.peers import Peer, gpu_index
from ferrokern._bench.result import OURS, Result, Unit, one_line, optional_peer
from ferrokern._bench.work import Call, Work
from ferrokern._libraries import free_caches

NO_BFLOAT16 = "left out: bfloat16 data needs the ml_dtypes package"


@dataclass(frozen=True)
class Bench:
    """The state of one run. A row is anything with the `id`, `title` and `measure` below."""

    device: str
    peers: Sequence[Peer]
    quick: bool
    rows: Sequence[Any] = ()
    results: dict[str, Result] = field(default_factory=dict)
    schedule: timing.Schedule = timing.FULL

    def measure(self, row: Any) -> Result:
        result = Result(row.id, row.title)
        try:
            row.measure(self, result)
        except Exception as error:  # The other rows are still worth having.
            result.record_check(one_line(error))
        self.results[row.id] = result
        return result

    def time(self, calls: Mapping[str, Call], result: Result, unit: Unit) -> None:
        schedule = timing.QUICK if self.quick else self.schedule
        on_cpu = not self.quick and any(peer.name == "NumPy" for peer in self.peers)
        samplers = {
            name: timing.samples(call, self.synchronize, schedule.batch_seconds, on_cpu).__next__
            for name, call in calls.items()
        }
        result.record_times(timing.interleave(samplers, schedule, result.notes), unit)

    def synchronize(self) -> None:
        fk.synchronize(self.device)  # This waits for the peers' work too.

    def release_memory(self) -> None:
        gc.collect()
        # After a fault on the device these calls fail too, and the row has already reported it.
        with suppress(Exception):
            fk.empty_cache(self.device)  # This goes first, since it may release a peer's array.
            free_caches(gpu_index(self.device))


@dataclass(frozen=True)
class Comparison:
    id: str
    work: Work
    unit: Unit | None = None  # The default is the work's throughput.
    remark: str = ""

    @property
    def title(self) -> str:
        return f"{self.work.title} ({self.remark})" if self.remark else self.work.title

    def measure(self, bench: Bench, result: Result) -> None:
        work = self.work
        # This library makes the data and the reference.
        makers = (p for p in [*bench.peers, Peer()] if work.dtype != "bfloat16" or p.makes_bfloat16)
        if (library := next(makers, None)) is None:
            result.notes.append(NO_BFLOAT16)
            return

        def our_copy(array: Any) -> Any:
            """A kernel that overwrote its operands must not change the reference too."""
            if work.on_host:
                return library.to_host(array).copy()
            return fk.asarray(array, device=bench.device, copy=True)

        stored = [library.random(shape, work.dtype) for shape in work.shapes]
        operands = work.view([our_copy(x) for x in stored])
        options = {**work.our_options, **({"device": bench.device} if work.on_host else {})}
        call = work.bind(fk, operands, **options)
        check = partial(find_problem, work, library, work.view(stored))
        found = library.asarray(call())
        if not (problem := check(found)):
            # A new result may reuse memory that already holds right values. So run once more, into
            # an output that is filled with a value that no right result has.
            is_integer = work.dtype == "int32" or work.function == "argmax"
            found = our_copy(library.module.full_like(found, -(2**31) if is_integer else math.nan))
            work.bind(fk, operands, **options, out=found)()
            problem = check(library.asarray(found))
            problem = problem and f"with out=, {problem}"
        del found
        result.record_check(problem)

        calls = {OURS: call}
        for peer in bench.peers:
            with optional_peer(peer.name, result.notes):
                if work.on_host:
                    calls[peer.name] = partial(call_with_copies, work, peer, operands)
                elif work.function != "matmul" or work.dtype in peer.matmul_dtypes:
                    theirs = work.view([peer.asarray(x) for x in stored])
                    calls[peer.name] = work.bind(peer.module, theirs)
        bench.time(calls, result, self.unit or work.throughput)


def call_with_copies(work: Work, peer: Peer, operands: Sequence[Any]) -> Any:
    return peer.to_host(work.bind(peer.module, [peer.asarray(x) for x in operands])())
