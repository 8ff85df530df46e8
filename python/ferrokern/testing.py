"""Help with testing and timing your own kernels."""

import contextlib
import itertools
import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ferrokern import _native
from ferrokern._kernels import LAUNCH_OPTIONS, Kernel
from ferrokern._libraries import library_of

__all__ = ["assert_race_free", "simulate", "time"]

# The simulator's scheduling orders: forward, backward, and six pseudo-random ones.
_ORDERS = range(8)
# The orders in which accesses are recorded. The order matters where an atomic decides what a thread
# does, such as which block is the last.
_RECORDED_ORDERS = range(2)


def time(
    fn: Callable[[], object], *, warmup: int = 3, repeat: int = 20, device: str | None = None
) -> float:
    """The median time of `fn()` in seconds, over `repeat` calls that follow `warmup` others.

    On a GPU, the time is measured between two events on the current stream. That is PyTorch's or
    CuPy's stream if one of them is not on the default stream. So the time counts the work that `fn`
    queues there, and any time that the GPU is idle while it waits for that work. `device` is where
    the work runs.

    >>> x = fk.ones(1000)
    >>> fk.testing.time(lambda: x + x) > 0
    True
    """
    if not callable(fn):
        raise TypeError(f"`fn` must be a function, as in `lambda: x + x`, not {type(fn).__name__}")
    for name, count, least in ("warmup", warmup, 0), ("repeat", repeat, 1):
        if not hasattr(count, "__index__"):
            raise TypeError(f"`{name}` must be an integer, not {type(count).__name__}")
        if operator.index(count) < least:
            raise ValueError(f"`{name}` must be at least {least}, and is {count}")
    device = _native.empty(0, device=device).device
    for _ in range(warmup):
        fn()
    stamps = [_native.Timestamp(device)]
    for _ in range(repeat):
        fn()
        stamps.append(_native.Timestamp(device))
    _native.synchronize(device)  # The time of a kernel that panicked would mean nothing.
    return float(np.median([end.seconds_since(start) for start, end in itertools.pairwise(stamps)]))


@contextlib.contextmanager
def simulate(arch: str) -> Iterator[None]:
    """Make "sim" act like a GPU of the architecture `arch`, such as "sm_80", in a `with` block.

    Kernels take the paths that they would take on that GPU. The choice holds for all threads, and
    takes the place of FERROKERN_ARCH on "sim".
    """
    before = _native.simulate(arch)
    try:
        yield
    finally:
        _native.simulate(before)


def assert_race_free(kernel: Kernel, /, *arguments: object, **launch: Any) -> None:
    """Raise AssertionError if the kernel has a data race, or its results depend on thread order.

    The kernel runs on "sim", on copies of the arguments. `launch` takes the keywords of a call, of
    which `device` and `stream` are ignored.

    First, every access to global and shared memory is recorded. Two threads race if they access the
    same byte, at least one writes, at least one access is not atomic, and no barrier, warp
    operation, or release and acquire orders them. The error names both lines and both threads.

    Atomics cannot race in that sense, so the kernel then runs in several orders of threads and
    blocks, and its results must have the same bits in all. A sum by float atomics fails this check.
    """
    if not isinstance(kernel, Kernel):
        raise TypeError(f"`kernel` must be a kernel from fk.load, not {type(kernel).__name__}")
    options = {name: value for name, value in launch.items() if name in LAUNCH_OPTIONS}
    options |= {"device": "sim", "stream": None}
    keywords = [name for name in launch if name not in LAUNCH_OPTIONS]
    # An argument's key is its position or its name, whichever way it was given.
    on_host: dict[int | str, Any] = {i: _on_host(argument) for i, argument in enumerate(arguments)}
    on_host |= {name: _on_host(launch[name]) for name in keywords}
    written: dict[int | str, str] = {
        i if i < len(arguments) else parameter.name: parameter.name
        for i, parameter in enumerate(kernel._native.instances[0])
        if parameter.is_written
    }

    def run(order: int, *, find_race: bool = False) -> dict[int | str, Any]:
        copies = {
            key: value.copy() if key in written and isinstance(value, np.ndarray) else value
            for key, value in on_host.items()
        }
        by_position = tuple(copies[i] for i in range(len(arguments)))
        by_name = {name: copies[name] for name in keywords}
        try:
            race = kernel._native.launch(
                by_position, by_name, order=order, find_race=find_race, **options
            )
        except _native.KernelPanic as panic:
            if order == _ORDERS[0]:
                raise
            raise AssertionError(
                f"kernel `{kernel.__name__}` has a race: in one order, {panic}"
            ) from panic
        if race:
            raise AssertionError(race)
        return copies

    for order in _RECORDED_ORDERS:
        run(order, find_race=True)
    first = run(_ORDERS[0])
    for order in _ORDERS[1:]:
        other = run(order)
        for key, name in written.items():
            if first[key] is not None and (difference := _difference(first[key], other[key])):
                raise AssertionError(
                    f"kernel `{kernel.__name__}` has a race: `{name}` depends on the order of its "
                    f"threads. {difference}"
                )


def _on_host(argument: Any) -> Any:
    is_array = not isinstance(argument, np.ndarray | np.generic) and library_of(argument)
    return _native.asarray(argument).numpy() if is_array else argument


def _difference(a: NDArray[Any], b: NDArray[Any]) -> str | None:
    """Describes where two arrays differ. It compares their bits, so that a NaN equals itself."""
    a, b = a.reshape(-1), b.reshape(-1)
    differs = np.flatnonzero((a[:, None].view(np.uint8) != b[:, None].view(np.uint8)).any(axis=1))
    if not differs.size:
        return None
    at = differs[0]
    return f"{differs.size} of {a.size} elements differ; element {at} was {a[at]}, and then {b[at]}"
