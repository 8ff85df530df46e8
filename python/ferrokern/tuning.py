"""Shows and exports what tuning has chosen for kernels that have `tune(...)`."""

import os
from dataclasses import dataclass, field

from ferrokern._kernels import Kernel, Module

__all__ = ["Result", "export", "results"]


@dataclass(frozen=True)
class Result:
    """What tuning has found for one kernel, card and class of call. It prints as a short table.

    - `kernel` and `card` are their names.
    - `call` is the class of call, with each length rounded up to a power of two.
    - `constants` is the choice, as keywords that a call takes.
    - `seconds` has the time of each candidate that has run, and `skipped` why each other has not.
    """

    kernel: str
    card: str
    call: str
    constants: dict[str, bool | int | str]
    seconds: dict[str, float]
    skipped: dict[str, str]
    _text: str = field(repr=False)

    def __str__(self) -> str:
        return self._text


def results(kernels: Kernel | Module, /) -> list[Result]:
    """The results for a kernel, or for all of a module: those shipped, and those in the cache."""
    if isinstance(kernels, Module):
        return [result for name in kernels.__all__ for result in results(getattr(kernels, name))]
    if not isinstance(kernels, Kernel):
        raise TypeError(f"results takes a kernel or a module, not {type(kernels).__name__}")
    return [
        Result(kernel, card, call, dict(constants), _in_seconds(times), skipped, text)
        for kernel, card, call, constants, times, skipped, text in kernels._native.tuning_results()
    ]


def export(module: Module, path: str | os.PathLike[str], /) -> None:
    """Write the results of a module to a JSON file, for `fk.load(..., tuning=path)`.

    If the file has results for the same sources, those for other cards and calls stay in it.
    """
    if not isinstance(module, Module):
        raise TypeError(f"export takes a module from fk.load, not {type(module).__name__}")
    module.__native__.export_tuning(os.fspath(path))


def _in_seconds(nanoseconds: dict[str, int]) -> dict[str, float]:
    fastest_first = sorted(nanoseconds.items(), key=lambda pair: pair[1])
    return {candidate: time / 1e9 for candidate, time in fastest_first}
