"""A machine with a GPU may have no Rust. A row that has to compile is left out there."""

import re
from collections.abc import Callable
from functools import wraps
from typing import TypeVar

import ferrokern as fk
from ferrokern._bench.comparison import Bench
from ferrokern._bench.result import Result

T = TypeVar("T")


def missing_rust(error: Exception) -> str | None:
    """Returns a short explanation if `error` says that Rust is not installed."""
    command = re.search(r"rustup toolchain install.*", str(error))
    return (
        f"it needs Rust ({command[0]})" if command and isinstance(error, fk.CompileError) else None
    )


def needs_rust(measure: Callable[[T, Bench, Result], None]) -> Callable[..., None]:
    """Decorates a row's `measure` method."""

    @wraps(measure)
    def measure_or_leave_out(row: T, bench: Bench, result: Result) -> None:
        try:
            measure(row, bench, result)
        except fk.CompileError as error:
            if not (reason := missing_rust(error)):
                raise
            result.notes.append(f"left out: {reason}")

    return measure_or_leave_out
