"""A report as text."""

import math
from collections.abc import Mapping, Sequence

from ferrokern._bench.peaks import UNITS
from ferrokern._bench.report import Report
from ferrokern._bench.row import OURS, Result

ABSENT = "-"
STATUS = {True: "met", False: "short", None: ABSENT}
TEXT_COLUMNS = {"id", "work", "unit", "status", "check"}


def as_text(report: Report) -> str:
    machine, results = report.machine, report.results
    commit = f" ({machine.commit[:10]})" if machine.commit else ""
    driver = f", driver {machine.driver_version}" if machine.driver_version else ""
    peers = ", ".join(f"{name} {version}" for name, version in machine.peers.items())
    columns = [*machine.peers, *(name for result in results for name in result.peers)]
    has_matmul = any("matmul" in result.work for result in results)
    lines = [
        f"ferrokern {machine.version}{commit} on {machine.device}: {machine.description}{driver}",
        f"Against {peers}. The ratio is the fastest peer's time over ours.",
        *([limits_line(report.hardware_limits)] if report.hardware_limits else []),
        *(["A matmul's sizes are M x N x K."] if has_matmul else []),
        *([report.float32_remark] if report.float32_remark else []),
        *(["These are quick sizes: the figures say little about speed."] if machine.quick else []),
        "",
        *aligned([cells(result, columns, machine.quick) for result in results]),
        "",
        *report.notes,
        *(f"{result.id}: {note}" for result in results for note in result.notes),
    ]
    return "\n".join(lines).rstrip()


def limits_line(limits: Mapping[str, float]) -> str:
    figures = [
        f"{name} {figure(limits[name] / unit.scale)} {unit.name}"
        for name, unit in UNITS.items()
        if name in limits
    ]
    return f"Measured limits: {', '.join(figures)}."


def cells(result: Result, peers: Sequence[str], quick: bool) -> dict[str, str]:
    targets = {
        "target": target(result),
        "status": STATUS[result.met],
    }
    return {
        "id": result.id,
        "work": result.work,
        "unit": result.unit or ABSENT,
        OURS: figure(result.ours),
        **{name: figure(result.peers.get(name)) for name in peers},
        "ratio": ABSENT if result.ratio is None else f"{result.ratio:.3f}",
        **({} if quick else targets),
        "of limit": ABSENT if result.hardware_share is None else f"{result.hardware_share:.0%}",
        "check": "FAILED" if result.check == "failed" else result.check,
    }


def outcome(result: Result) -> str:
    """A row in a few words, for while the others are still running."""
    if result.check == "failed":
        return f"FAILED: {'; '.join(result.notes)}"
    if result.ours is None:
        return result.check
    parts = [f"{figure(result.ours)} {result.unit}"]
    if result.ratio is not None:
        parts.append(f"ratio {result.ratio:.3f}")
    if result.met is not None:
        parts.append(f"{STATUS[result.met]} (target {target(result)})")
    return ", ".join([*parts, result.check])


def target(result: Result) -> str:
    if result.limit is not None:
        return f"< {result.limit:g}"
    return ABSENT if result.target is None else f"{result.target:.2f}"


def figure(value: float | None) -> str:
    """At least three significant digits, and no exponent."""
    if value is None:
        return ABSENT
    decimals = max(0, 2 - math.floor(math.log10(value))) if value > 0 else 0
    return f"{value:.{decimals}f}"


def aligned(rows: Sequence[dict[str, str]]) -> list[str]:
    table = [{column: column for column in rows[0]}, *rows]
    widths = {column: max(len(row[column]) for row in table) for column in rows[0]}
    return [
        "  ".join(
            (cell.ljust if column in TEXT_COLUMNS else cell.rjust)(widths[column])
            for column, cell in row.items()
        ).rstrip()
        for row in table
    ]
