"""The cell magic `%%ferrokern`, for IPython and Jupyter."""

import argparse
import shlex
from typing import Any, NoReturn

from ferrokern import _native
from ferrokern._kernels import load_text, warn_about


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        from IPython.core.error import UsageError

        raise UsageError(f"{message}\n{self.format_usage().strip()}")


def _dependency(text: str) -> tuple[str, str]:
    name, _, version = text.partition("=")
    if not (name and version):
        raise argparse.ArgumentTypeError(f"{text!r} must have the form glam=0.30")
    return name, version


def _name(text: str) -> str:
    if not text.isidentifier():
        raise argparse.ArgumentTypeError(f"{text!r} is not a Python name")
    return text


def load_ipython_extension(ipython: Any) -> None:
    """Adds the cell magic. `%load_ext ferrokern` calls this."""
    parser = _Parser(prog="%%ferrokern", add_help=False)
    parser.add_argument("name", nargs="?", type=_name)
    parser.add_argument(
        "-d", "--dependency", action="append", type=_dependency, metavar="CRATE=VERSION"
    )
    parser.add_argument("--min-arch")

    def ferrokern(line: str, cell: str) -> None:
        """Compile a cell of Rust, and define each of its kernels as a Python function.

        %%ferrokern [NAME] [-d CRATE=VERSION]... [--min-arch sm_80]

        With NAME, it defines only that, as the module that `fk.load` would return.
        """
        options = parser.parse_args(shlex.split(line))
        dependencies = dict(options.dependency or ())
        try:
            # The empty line stands for that of the magic, so that line numbers are the cell's.
            module = load_text("cell.rs", "\n" + cell, options.min_arch, dependencies)
        except _native.CompileError as error:
            # The frames of a traceback would be IPython's and ours, and would bury rustc's message.
            lines = str(error).splitlines()
            vars(error)["_render_traceback_"] = lambda: lines
            raise
        warn_about(module)
        kernels = {name: getattr(module, name) for name in module.__all__}
        ipython.push({options.name: module} if options.name else kernels)

    ipython.register_magic_function(ferrokern, "cell")
