"""`ferrokern bench`: times ferrokern against its peers, and checks its results in the same run.

`rows` lists what is measured. Each kind of row has a module: `comparison`, `sweep`,
`older_cards`, `startup`, `compiling` and `leaks`. `roofline` sets the rows against the limits
that `peaks` measures.
"""

import sys
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path

import ferrokern as fk
from ferrokern._bench.libraries import find_peers
from ferrokern._bench.machine import describe_machine
from ferrokern._bench.report import Report, as_json
from ferrokern._bench.roofline import record_shares
from ferrokern._bench.row import Bench, Row, measure
from ferrokern._bench.rows import rows_for
from ferrokern._bench.sweep import Mean
from ferrokern._bench.table import as_text


def run(device: str | None, patterns: Sequence[str], quick: bool, json_path: Path | None) -> bool:
    """Prints the table, and returns whether every check passed."""
    device = fk.empty(0, device=device).device
    quick = quick or device == "sim"  # Full sizes would take it days.
    rows = select(rows_for(device, quick), patterns)
    if json_path is not None:
        json_path.open("a").close()  # A bad path should fail now, not after the run.

    peers, notes = find_peers(device)
    bench = Bench(device, peers, quick, rows)
    results = []
    for number, row in enumerate(rows, 1):
        print(f"[{number}/{len(rows)}] {row.id}: {row.title}", file=sys.stderr, flush=True)
        results.append(measure(row, bench))
        bench.release_memory()

    limits, missing_limits = record_shares(bench)
    report = Report(describe_machine(bench), results, limits, notes + missing_limits)
    print(as_text(report))
    if json_path is not None:
        json_path.write_text(as_json(report), encoding="utf-8")
    return all(result.check != "failed" for result in results)


def select(rows: Sequence[Row], patterns: Sequence[str]) -> list[Row]:
    for pattern in patterns:
        if not any(fnmatchcase(row.id, pattern) for row in rows):
            known = ", ".join(row.id for row in rows)
            raise ValueError(f"no row matches {pattern!r}; this device has {known}")
    named = [row for row in rows if any(fnmatchcase(row.id, p) for p in patterns or ["*"])]
    parts = [part_id for row in named if isinstance(row, Mean) for part_id in row.part_ids]
    return [row for row in rows if row in named or row.id in parts]
