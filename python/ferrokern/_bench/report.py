"""The results as a table, and as JSON."""

import json
import math
from collections.abc import Sequence
from dataclasses import asdict

from ferrokern._bench.machine import Machine
from ferrokern._bench.row import OURS, Result

JSON_FORMAT = 1
ABSENT = "-"
TEXT_COLUMNS = {"id", "work", "unit", "status", "check"}


def as_json(machine: Machine, results: Sequence[Result], notes: Sequence[str]) -> str:
    rows = [{**asdict(result), "met": result.met} for result in results]
    document = {"format": JSON_FORMAT, **asdict(machine), "notes": notes, "rows": rows}
    return json.dumps(document, indent=2, ensure_ascii=False) + "\n"


def as_text(machine: Machine, results: Sequence[Result], notes: Sequence[str]) -> str:
    commit = f" ({machine.commit[:10]})" if machine.commit else ""
    driver = f", driver {machine.driver_version}" if machine.driver_version else ""
    peers = ", ".join(f"{name} {version}" for name, version in machine.peers.items())
    columns = [*machine.peers, *(name for result in results for name in result.peers)]
    has_matmul = any("matmul" in result.work for result in results)
    lines = [
        f"ferrokern {machine.version}{commit} on {machine.device}: {machine.description}{driver}",
        f"Against {peers}. The ratio is the fastest peer's time over ours.",
        *(["A matmul's sizes are M x N x K."] if has_matmul else []),
        *(["These are quick sizes: the figures say little about speed."] if machine.quick else []),
        "",
        *aligned([cells(result, columns, machine.quick) for result in results]),
        "",
        *notes,
        *(f"{result.id}: {note}" for result in results for note in result.notes),
    ]
    return "\n".join(lines).rstrip()


def cells(result: Result, peers: Sequence[str], quick: bool) -> dict[str, str]:
    targets = {
        "target": target(result),
        "status": {True: "met", False: "short", None: ABSENT}[result.met],
    }
    return {
        "id": result.id,
        "work": result.work,
        "unit": result.unit or ABSENT,
        OURS: figure(result.ours),
        **{name: figure(result.peers.get(name)) for name in peers},
        "ratio": ABSENT if result.ratio is None else f"{result.ratio:.3f}",
        **({} if quick else targets),
        "check": "FAILED" if result.check == "failed" else result.check,
    }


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
