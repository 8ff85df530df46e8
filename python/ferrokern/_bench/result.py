"""What one row of the benchmark has measured."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

OURS = "ferrokern"
LEFT_OUT = "is left out"


class Unit(NamedTuple):
    """Turns the time of a call into a rate of `amount` per call, or into a time if that is None."""

    name: str
    scale: float
    amount: float | None = None

    def convert(self, seconds: float) -> float:
        return (seconds if self.amount is None else self.amount / seconds) / self.scale


MILLISECONDS = Unit("ms", 1e-3)
MICROSECONDS = Unit("µs", 1e-6)


@dataclass
class Result:
    id: str
    work: str
    unit: str | None = None
    ours: float | None = None
    peers: dict[str, float] = field(default_factory=dict)
    seconds: dict[str, float] = field(default_factory=dict)
    ratio: float | None = None
    check: Literal["ok", "failed", "skipped"] = "skipped"
    notes: list[str] = field(default_factory=list)

    def record_times(self, seconds: Mapping[str, float], unit: Unit) -> None:
        self.seconds = dict(seconds)
        self.unit = unit.name
        self.ours = unit.convert(seconds[OURS])
        self.peers = {name: unit.convert(time) for name, time in seconds.items() if name != OURS}
        if self.peers:
            self.ratio = min(seconds[name] for name in self.peers) / seconds[OURS]

    def record_check(self, problem: str | None) -> None:
        self.check = "ok" if problem is None else "failed"
        if problem is not None:
            self.notes.append(problem)

    @property
    def has_bar(self) -> bool:
        return self.ratio is not None or self.check == "failed"

    def summary(self) -> str:
        if self.check != "ok":
            return "skipped" if self.check == "skipped" else f"FAILED: {'; '.join(self.notes)}"
        ratio = "" if self.ratio is None else f", ratio {self.ratio:.3f}"
        return f"{three_digits(self.ours)} {self.unit}{ratio}, ok"

    def cells(self, peers: Sequence[str]) -> dict[str, str]:
        """This row's text in each column of the table."""
        return {
            "id": self.id,
            "work": self.work,
            "unit": self.unit or "",
            OURS: three_digits(self.ours),
            **{name: three_digits(self.peers.get(name)) for name in peers},
            "ratio": "" if self.ratio is None else f"{self.ratio:.3f}",
            "check": "FAILED" if self.check == "failed" else self.check,
        }


def three_digits(value: float | None) -> str:
    """Formats a number with at least three significant digits, and without an exponent."""
    if value is None:
        return ""
    decimals = max(0, 2 - math.floor(math.log10(value))) if value > 0 else 0
    return f"{value:.{decimals}f}"


def one_line(error: Exception) -> str:
    return f"{type(error).__name__}: {error}".strip().partition("\n")[0]


@contextmanager
def optional_peer(name: str, notes: list[str]) -> Iterator[None]:
    """Turns a peer's error into a note, since the other figures are still worth having."""
    try:
        yield
    except Exception as error:
        if name == OURS:
            raise
        notes.append(f"{name} {LEFT_OUT}: {one_line(error)}")
