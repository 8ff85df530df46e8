"""`ferrokern bench` times the built-in functions against the installed peers, and checks them.

The repository's benches/ builds on this package. It passes its own kind of report to `run`.
"""

import sys
from argparse import Namespace
from dataclasses import replace
from importlib.util import find_spec

import ferrokern as fk
from ferrokern._bench.comparison import Bench
from ferrokern._bench.peers import find_peers
from ferrokern._bench.report import Report
from ferrokern._bench.rows import select


def run(flags: Namespace, report_type: type[Report] = Report) -> bool:
    """Does what the command's flags ask for, and returns whether every result was right."""
    if flags.saved is not None and (flags.device is not None or flags.quick):
        raise ValueError("--from measures nothing, so it takes neither --device nor --quick")
    if flags.plot is not None and flags.plot.suffix.lower() not in (".svg", ".png"):
        raise ValueError(f"the plot's name must end in .svg or .png, and is {flags.plot}")
    if flags.plot is not None and find_spec("matplotlib") is None:
        raise ValueError("a plot needs matplotlib: pip install 'ferrokern[plots]'")
    # A file that cannot be written must fail now, and not after minutes of measuring.
    for path in filter(None, [flags.json, flags.plot]):
        is_new = not path.exists()
        path.open("a").close()
        if is_new:
            path.resolve().unlink()

    if flags.saved is None:
        device = fk.empty(0, device=flags.device).device
        quick = flags.quick or device == "sim"  # The simulator would take days at full sizes.
        rows = report_type.rows_to_measure(device, quick, flags.only)
        peers, notes = find_peers(device)
        bench = Bench(device, peers, quick, rows)
        for number, row in enumerate(rows, 1):
            print(f"[{number}/{len(rows)}] {row.id} ... ", end="", file=sys.stderr, flush=True)
            print(bench.measure(row).summary(), file=sys.stderr)
            if not quick:
                bench.release_memory()
        report = report_type.of(bench, notes)
    else:
        report = report_type.read(flags.saved)
        report = replace(report, rows=select(report.rows, flags.only, str(flags.saved)))

    print(report.table())
    if flags.json is not None:
        report.write(flags.json)
    if flags.plot is not None:
        report.plot(flags.plot)
    return all(result.check != "failed" for result in report.rows)
