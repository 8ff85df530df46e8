"""Rows that time the first result of a new process."""

import time
from dataclasses import dataclass
from functools import partial

import ferrokern as fk
from benches.processes import call_in_new_process, run_source
from ferrokern._bench import timing
from ferrokern._bench.checks import find_problem
from ferrokern._bench.comparison import NO_BFLOAT16, Bench
from ferrokern._bench.peers import Peer, gpu_index
from ferrokern._bench.result import MILLISECONDS, OURS, Result
from ferrokern._bench.work import Work

# All processes share the monotonic clock, so the child reads it before its slow exit.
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
    """Times a process from its start until the sum of two arrays is back on the host."""

    id: str
    title: str = "new process to first result"

    def measure(self, bench: Bench, result: Result) -> None:
        samplers = {
            name: partial(time_first_result, add_source(name, bench.device))
            for name in [OURS, *(peer.name for peer in bench.peers)]
        }
        rounds = 1 if bench.quick else PROCESS_ROUNDS
        schedule = timing.Schedule(batch_seconds=0, min_rounds=rounds, min_seconds=0)
        seconds = timing.interleave(samplers, schedule, result.notes)
        result.record_times(seconds, MILLISECONDS)
        result.record_check(None)  # A process with a wrong result has raised.


def add_source(library: str, device: str) -> str:
    """Returns code that sets `result` to `values + values`, both of which are NumPy arrays."""
    return {
        OURS: f"import ferrokern; x = ferrokern.asarray(values, device={device!r})\n"
        "result = (x + x).numpy()",
        "PyTorch": f"import torch; x = torch.from_numpy(values).to({device!r})\n"
        "result = (x + x).cpu().numpy()",
        "CuPy": f"import cupy; cupy.cuda.Device({gpu_index(device)}).use()\n"
        "x = cupy.asarray(values); result = cupy.asnumpy(x + x)",
        "NumPy": "result = values + values",
    }[library]


def time_first_result(source: str) -> float:
    start = time.monotonic()
    return float(run_source(FIRST_RESULT.format(source=source)).split()[-1]) - start


@dataclass(frozen=True)
class FirstCall:
    """Times a first call, in which the driver compiles the PTX. The context exists already."""

    id: str
    work: Work

    @property
    def title(self) -> str:
        return f"first {self.work.title}, driver cache off"

    def measure(self, bench: Bench, result: Result) -> None:
        if self.work.dtype == "bfloat16" and not Peer.makes_bfloat16:
            result.notes.append(NO_BFLOAT16)
            return
        seconds, problem = call_in_new_process(
            partial(time_first_call, self.work, bench.device), CUDA_CACHE_DISABLE="1"
        )
        result.record_times({OURS: seconds}, MILLISECONDS)
        result.record_check(problem)


def time_first_call(work: Work, device: str) -> tuple[float, str | None]:
    numpy = Peer()
    stored = [numpy.random(shape, work.dtype) for shape in work.shapes]
    fk.memory_info(device)  # This creates the context, and loads no kernel.
    start = time.perf_counter()
    operands = work.view([fk.asarray(x, device=device) for x in stored])
    result = work.bind(fk, operands, **work.our_options)()
    fk.synchronize(device)
    seconds = time.perf_counter() - start
    return seconds, find_problem(work, numpy, work.view(stored), numpy.asarray(result))
