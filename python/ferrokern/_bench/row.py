"""What a row of the table is given, and what it fills in."""

import gc
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal, Protocol

import ferrokern as fk

if TYPE_CHECKING:
    from ferrokern._bench.libraries import Library

OURS = "ferrokern"
INSTALL_RUST = re.compile(r"rustup toolchain install.*")


@dataclass(frozen=True)
class Bench:
    device: str
    peers: Sequence["Library"]
    quick: bool
    rows: Sequence["Row"] = ()
    results: dict[str, "Result"] = field(default_factory=dict)  # So far, by id.

    @property
    def has_intended_peers(self) -> bool:
        """A GPU's targets are set against GPU libraries: beating NumPy does not meet them."""
        return self.device == "cpu" or any(peer.on_gpu for peer in self.peers)

    def release_memory(self) -> None:
        gc.collect()
        # After a fault on the device these fail too, and the row has already reported it.
        with suppress(Exception):
            # Ours first: it may hold a peer's array until the work on it is known to be done.
            fk.empty_cache(self.device)
            for peer in self.peers:
                peer.release_memory()


@dataclass(frozen=True)
class Unit:
    """Turns a call's seconds into a figure: a rate of `amount` per call, or else a time."""

    name: str
    scale: float
    amount: float | None = None

    def figure(self, seconds: float) -> float:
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
    target: float | None = None  # The least `ratio` that meets it.
    limit: float | None = None  # For a row without peers: what `ours` has to stay under.
    hardware_share: float | None = None  # The least time that the hardware needs, over ours.
    limited_by: str | None = None  # The hardware limit that sets that time.
    check: Literal["ok", "failed", "skipped"] = "skipped"
    notes: list[str] = field(default_factory=list)

    @property
    def met(self) -> bool | None:
        if self.target is not None and self.ratio is not None:
            return self.ratio >= self.target and self.check == "ok"
        if self.limit is not None and self.ours is not None:
            return self.ours < self.limit and self.check == "ok"
        return None

    def record_times(self, seconds: Mapping[str, float], unit: Unit) -> None:
        self.seconds = dict(seconds)
        self.unit = unit.name
        self.ours = unit.figure(seconds[OURS])
        self.peers = {name: unit.figure(time) for name, time in seconds.items() if name != OURS}
        if self.peers:
            self.ratio = min(seconds[name] for name in self.peers) / seconds[OURS]

    def record_check(self, problem: str | None) -> None:
        if problem is not None:
            self.check = "failed"
            self.notes.append(problem)
        elif self.check != "failed":
            self.check = "ok"

    def record_lost_peer(self, name: str, error: Exception) -> None:
        self.notes.append(f"{name} is left out: {one_line(error)}")


class Row(Protocol):
    @property
    def id(self) -> str: ...

    @property
    def title(self) -> str: ...

    def measure(self, bench: Bench, result: Result) -> None: ...


def measure(row: Row, bench: Bench) -> Result:
    result = Result(row.id, row.title)
    try:
        row.measure(bench, result)
    except Exception as error:  # The other rows are still worth having.
        if reason := needs_rust(error):
            result.notes.append(f"left out: {reason}")
        else:
            result.record_check(one_line(error))
    if bench.quick:
        result.target = result.limit = None
    bench.results[row.id] = result
    return result


def needs_rust(error: Exception) -> str | None:
    command = INSTALL_RUST.search(str(error)) if isinstance(error, fk.CompileError) else None
    return f"it needs Rust ({command[0]})" if command else None


def one_line(error: Exception) -> str:
    first_line = str(error).strip().partition("\n")[0]
    return f"{type(error).__name__}: {first_line}"
