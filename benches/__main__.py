"""`python -m benches`, which takes the flags of `ferrokern bench`."""

import sys
from argparse import Namespace
from collections.abc import Sequence

from benches.report import FullReport
from ferrokern import _bench, _cli


def run(flags: Namespace) -> int:
    return 0 if _bench.run(flags, FullReport) else _cli.FAILED


def main(argv: Sequence[str] | None = None) -> int:
    parser = _cli.OneLineParser(
        prog="python -m benches",
        description="Runs every benchmark. A wrong result gives status 1; a missed target is only "
        "shown.",
        allow_abbrev=False,
    )
    _cli.add_bench_flags(parser)
    parser.set_defaults(run=run)
    return _cli.run_command(parser.prog, parser.parse_args(argv))


if __name__ == "__main__":
    sys.exit(main())
