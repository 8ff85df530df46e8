"""`ferrokern bench`: times ferrokern against its peers, and checks its results in the same run.

`rows` lists what is measured. Each kind of row has a module: `comparison`, `startup`, `compiling`
and `leaks`.
"""

import re
import sys
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path

import ferrokern as fk
from ferrokern._bench import report
from ferrokern._bench.libraries import find_peers
from ferrokern._bench.machine import describe_machine
from ferrokern._bench.row import Bench, Result, Row, one_line
from ferrokern._bench.rows import rows_for

INSTALL_RUST = re.compile(r"rustup toolchain install.*")


def run(device: str | None, patterns: Sequence[str], quick: bool, json_path: Path | None) -> bool:
    """Prints the table, and returns whether every check passed."""
    device = fk.empty(0, device=device).device
    quick = quick or device == "sim"  # Full sizes would take it days.
    rows = select(rows_for(device, quick), patterns)
    if json_path is not None:
        json_path.open("a").close()  # A bad path should fail now, not after the run.

    peers, notes = find_peers(device)
    bench = Bench(device, peers, quick)
    results = []
    for number, row in enumerate(rows, 1):
        print(f"[{number}/{len(rows)}] {row.id}: {row.title}", file=sys.stderr, flush=True)
        results.append(measure(row, bench))
        bench.release_memory()

    machine = describe_machine(bench)
    print(report.as_text(machine, results, notes))
    if json_path is not None:
        json_path.write_text(report.as_json(machine, results, notes), encoding="utf-8")
    return all(result.check != "failed" for result in results)


def select(rows: Sequence[Row], patterns: Sequence[str]) -> list[Row]:
    for pattern in patterns:
        if not any(fnmatchcase(row.id, pattern) for row in rows):
            known = ", ".join(row.id for row in rows)
            raise ValueError(f"no row matches {pattern!r}; this device has {known}")
    return [row for row in rows if any(fnmatchcase(row.id, p) for p in patterns or ["*"])]


def measure(row: Row, bench: Bench) -> Result:
    result = Result(row.id, row.title)
    try:
        row.measure(bench, result)
    except Exception as error:  # The other rows are still worth having.
        if isinstance(error, fk.CompileError) and (command := INSTALL_RUST.search(str(error))):
            result.notes.append(f"left out: it needs Rust ({command[0]})")
        else:
            result.record_check(one_line(error))
    if bench.quick:
        result.target = result.limit = None
    return result
