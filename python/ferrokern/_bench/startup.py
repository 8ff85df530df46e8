"""Rows that time the first result of a new process."""

import time
from dataclasses import dataclass
from functools import partial

import ferrokern as fk
from ferrokern._bench import timing
from ferrokern._bench.checks import find_problem
from ferrokern._bench.comparison import NO_BFLOAT16
from ferrokern._bench.libraries import NumPy
from ferrokern._bench.processes import call_in_new_process, run_source
from ferrokern._bench.row import MILLISECONDS, OURS, Bench, Result
from ferrokern._bench.work import Work

# The monotonic clock is the whole system's, so the child can stop it before its slow exit.
FIRST_RESULT = """
import time, numpy
values = numpy.random.default_rng().standard_normal(1024, numpy.float32)
{source}
finished = time.monotonic()
assert numpy.array_equal(result, 2 * values.astype(numpy.float64)), "the result is wrong"
print(finished)
"""

# A peer's process takes seconds. The median of three leaves out the one that fills disk caches.
PROCESS_ROUNDS = 3


@dataclass(frozen=True)
class NewProcess:
    """From starting Python to the sum of two arrays back on the host, imports included."""

    id: str
    target: float
    title: str = "new process to first result"

    def measure(self, bench: Bench, result: Result) -> None:
        result.target = self.target if bench.has_intended_peers else None
        sources = {
            OURS: f"import ferrokern; x = ferrokern.asarray(values, device={bench.device!r})\n"
            "result = (x + x).numpy()",
            **{peer.name: peer.first_result_source for peer in bench.peers},
        }
        samplers = {name: partial(time_first_result, source) for name, source in sources.items()}
        rounds = 1 if bench.quick else PROCESS_ROUNDS
        schedule = timing.Schedule(batch_seconds=0, least_rounds=rounds, least_seconds=0)
        seconds = timing.interleave(samplers, schedule, result.record_lost_peer)
        result.record_times(seconds, MILLISECONDS)
        result.record_check(None)  # A process with a wrong result has raised.


def time_first_result(source: str) -> float:
    start = time.monotonic()
    return float(run_source(FIRST_RESULT.format(source=source)).split()[-1]) - start


@dataclass(frozen=True)
class FirstCall:
    """What a first call costs beyond the context, when the driver has to compile its kernels."""

    id: str
    work: Work
    limit_ms: float

    @property
    def title(self) -> str:
        return f"first {self.work.title}, driver cache off"

    def measure(self, bench: Bench, result: Result) -> None:
        result.limit = self.limit_ms
        if not NumPy().can_make(self.work.dtype):
            result.notes.append(NO_BFLOAT16)
            return
        seconds, problem = call_in_new_process(
            partial(time_first_call, self.work, bench.device), CUDA_CACHE_DISABLE="1"
        )
        result.record_times({OURS: seconds}, MILLISECONDS)
        result.record_check(problem)


def time_first_call(work: Work, device: str) -> tuple[float, str | None]:
    referee = NumPy()
    stored = [referee.random(shape, work.dtype) for shape in work.shapes]
    fk.memory_info(device)  # Creates the context, and loads no kernel.
    start = time.perf_counter()
    operands = work.view([fk.asarray(x, device=device) for x in stored])
    result = work.bind(fk, operands, **work.our_options)()
    fk.synchronize(device)
    seconds = time.perf_counter() - start
    return seconds, find_problem(work, referee, work.view(stored), referee.adopt(result))
