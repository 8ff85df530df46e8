"""`ferrokern bench`: times ferrokern against its peers, and checks its results in the same run.

`rows` lists what is measured. Each kind of row has a module: `comparison`, `sweep`,
`older_cards`, `examples`, `training`, `startup`, `compiling` and `leaks`. `roofline` sets the rows
against the limits that `peaks` measures. The outcome is a `report`, shown as a `table` or a `plot`.
"""

import sys
from collections.abc import Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path

import ferrokern as fk
from ferrokern._bench import plot, table
from ferrokern._bench.libraries import find_peers
from ferrokern._bench.machine import describe_machine
from ferrokern._bench.report import Report, as_json, read_json
from ferrokern._bench.roofline import record_shares
from ferrokern._bench.row import Bench, Row, measure
from ferrokern._bench.rows import rows_for
from ferrokern._bench.sweep import Mean


def run(device: str | None, patterns: Sequence[str], quick: bool) -> Report:
    device = fk.empty(0, device=device).device
    quick = quick or device == "sim"  # Full sizes would take it days.
    rows = select(rows_for(device, quick), patterns)
    peers, notes = find_peers(device)
    bench = Bench(device, peers, quick, rows)
    results = []
    for number, row in enumerate(rows, 1):
        show_progress(f"[{number}/{len(rows)}] {row.id}: {row.title} ... ")
        results.append(measure(row, bench))
        show_progress(f"{table.outcome(results[-1])}\n")
        bench.release_memory()
    limits, missing_limits = record_shares(bench)
    return Report(describe_machine(bench), results, limits, notes + missing_limits)


def show_progress(text: str) -> None:
    print(text, end="", file=sys.stderr, flush=True)


def read(path: Path, patterns: Sequence[str]) -> Report:
    report = read_json(path)
    ids = matching([result.id for result in report.results], patterns, owner=str(path))
    return replace(report, results=[result for result in report.results if result.id in ids])


def select(rows: Sequence[Row], patterns: Sequence[str]) -> list[Row]:
    ids = matching([row.id for row in rows], patterns, owner="this device")
    means = [row for row in rows if row.id in ids and isinstance(row, Mean)]
    ids += [part_id for mean in means for part_id in mean.part_ids]
    return [row for row in rows if row.id in ids]


def matching(ids: Sequence[str], patterns: Sequence[str], owner: str) -> list[str]:
    for pattern in patterns:
        if not any(fnmatchcase(name, pattern) for name in ids):
            raise ValueError(f"no row matches {pattern!r}; {owner} has {', '.join(ids)}")
    return [name for name in ids if any(fnmatchcase(name, p) for p in patterns or ["*"])]


def check_outputs(json_path: Path | None, plot_path: Path | None) -> None:
    """What `publish` would refuse should fail before the run, and not after it."""
    if plot_path is not None:
        plot.check_possible(plot_path)
    for path in filter(None, [json_path, plot_path]):
        is_new = not path.exists()
        path.open("a").close()
        if is_new:
            path.resolve().unlink()


def publish(report: Report, json_path: Path | None, plot_path: Path | None) -> None:
    print(table.as_text(report))
    if json_path is not None:
        json_path.write_text(as_json(report), encoding="utf-8")
    if plot_path is not None:
        plot.save(report, plot_path)
