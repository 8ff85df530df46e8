"""The `ferrokern` command."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

import ferrokern as fk
from ferrokern import _doctor, _native
from ferrokern._kernels import load_silently
from ferrokern._new import write_project

FAILED = 1
BAD_INPUT = 2
INTERRUPTED = 130


class OneLineParser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(BAD_INPUT, f"{self.prog}: error: {message}\n")


def build_parser() -> argparse.ArgumentParser:
    # An abbreviation that works today would break when a later flag shares its prefix.
    parser = OneLineParser(
        prog="ferrokern", description="GPU arrays, with kernels in Rust.", allow_abbrev=False
    )
    parser.add_argument("--version", action="version", version=f"ferrokern {fk.__version__}")
    commands = parser.add_subparsers(dest="command", required=True)

    doctor = commands.add_parser(
        "doctor",
        help="check the driver, the GPUs, Rust and the cache, and run a kernel",
        description="Reports what this machine has, and the fix for what it lacks. Something "
        "broken gives status 1; having no GPU, or no Rust, does not.",
        allow_abbrev=False,
    )
    doctor.set_defaults(run=run_doctor)

    setup = commands.add_parser(
        "setup",
        help="do the one-time set-up for compiling kernels",
        description="Has rustup install Rust if need be, and builds what compiling kernels needs. "
        "After that, single files compile without the network.",
        allow_abbrev=False,
    )
    setup.set_defaults(run=run_setup)

    build = commands.add_parser(
        "build",
        help="compile kernels to a PTX file",
        description="Compiles kernels to a file that loads where there is no Rust.",
        allow_abbrev=False,
    )
    build.add_argument("source", type=Path, help="a .rs file, or a crate's folder")
    build.add_argument("-o", "--output", metavar="FILE", type=Path, help="default: NAME.ptx")
    build.add_argument("--min-arch", metavar="ARCH", help="raise the target, as in sm_80")
    build.add_argument(
        "--tuning", metavar="FILE", help="include the results that fk.tuning.export wrote to FILE"
    )
    build.set_defaults(run=run_build)

    new = commands.add_parser(
        "new",
        help="write a small project with a kernel crate and a Python package",
        allow_abbrev=False,
    )
    new.add_argument("name", metavar="NAME", type=Path, help="the project's folder")
    new.set_defaults(run=run_new)

    bench = commands.add_parser(
        "bench",
        help="time ferrokern against PyTorch, CuPy or NumPy",
        description="Times the built-in functions against PyTorch, CuPy or NumPy, and checks "
        "their results. A wrong result gives status 1.",
        allow_abbrev=False,
    )
    add_bench_flags(bench)
    bench.set_defaults(run=run_bench)
    return parser


def add_bench_flags(bench: argparse.ArgumentParser) -> None:
    bench.add_argument("--device", metavar="D", help="cuda, cuda:N, cpu or sim")
    bench.add_argument(
        "--only",
        metavar="PATTERN",
        nargs="+",
        action="extend",
        default=[],
        help="run the rows whose id matches a pattern, as in 'matmul-*'",
    )
    bench.add_argument("--quick", action="store_true", help="use small sizes, as sim always does")
    bench.add_argument("--json", metavar="FILE", type=Path, help="also write the results to FILE")
    bench.add_argument(
        "--plot", metavar="FILE", type=Path, help="also draw the ratios, as .svg or .png"
    )
    bench.add_argument(
        "--from",
        dest="saved",
        metavar="FILE",
        type=Path,
        help="measure nothing: take the results that --json wrote to FILE",
    )


def run_doctor(arguments: argparse.Namespace) -> int:
    faults = 0
    for finding in _doctor.examine():
        print(finding, flush=True)  # If a step hangs, the last line shows which.
        faults += finding.state == "FAULT"
    return FAILED if faults else 0


def run_setup(arguments: argparse.Namespace) -> int:
    _native.set_up()
    print(f"Kernels can be compiled. The tools are in {_native.Tools().cache}.")
    return 0


def run_build(arguments: argparse.Namespace) -> int:
    output = arguments.output or Path(arguments.source.resolve().stem + ".ptx")
    if output.suffix != ".ptx":
        raise ValueError(f"the output's name must end in .ptx, and is {output}")
    module, stale = load_silently(arguments.source, min_arch=arguments.min_arch).__native__, None
    if arguments.tuning is not None:
        module, stale = module.with_tuning(arguments.tuning)
    ptx = module.ptx
    # Merging the instances can change what is inlined, so the warnings are those of the file.
    found = [message for _, message in _native.Module.from_ptx(ptx, None).warnings()]
    for message in filter(None, [stale, *found]):
        print(f"ferrokern build: warning: {message}", file=sys.stderr)
    output.parent.mkdir(parents=True, exist_ok=True)
    output.write_text(ptx, encoding="utf-8")
    return 0


def run_new(arguments: argparse.Namespace) -> int:
    write_project(arguments.name)
    print(f"Wrote {arguments.name}. Its README.md says how to build and test it.")
    return 0


def run_bench(arguments: argparse.Namespace) -> int:
    from ferrokern import _bench  # The other commands should not pay for this import.

    return 0 if _bench.run(arguments) else FAILED


def main(argv: Sequence[str] | None = None) -> int:
    arguments = build_parser().parse_args(argv)
    return run_command(f"ferrokern {arguments.command}", arguments)


def run_command(name: str, arguments: argparse.Namespace) -> int:
    """Calls `arguments.run`, and turns an expected error into a message and an exit status."""
    try:
        status: int = arguments.run(arguments)
    except (ValueError, OSError, fk.CudaError) as error:
        print(f"{name}: error: {error}", file=sys.stderr)
        return BAD_INPUT
    except fk.CompileError as error:
        print(f"{name}: error: {error}", file=sys.stderr)
        return FAILED
    except KeyboardInterrupt:
        return INTERRUPTED
    return status
