"""Writes the Python exports and stubs of the elementwise functions, from the built native module.

usage: write_exports.py [--check]

With `--check` it changes nothing, and fails if a file is out of date.
"""

import inspect
import re
import sys
from functools import partial
from pathlib import Path

from ferrokern import _native

PACKAGE = Path(__file__).parents[1] / "python" / "ferrokern"
BEGIN = "# The elementwise functions. .ci/write_exports.py writes these lines from their table.\n"
END = "# The generated lines end here.\n"
# The package has functions of its own with these names, which call the native ones.
WRAPPED = {"clip"}
# The type in _native.pyi of a function with these operands.
PROTOCOLS: dict[tuple[str, ...], str] = {
    ("x",): "_Unary",
    ("a", "b"): "_Binary",
    ("x", "min", "max"): "Callable[[Array, Operand, Operand], Array]",
}


def exports(names: list[str]) -> str:
    imported = "".join(f"    {name},\n" for name in names)
    listed = "".join(f'    "{name}",\n' for name in names)
    return f"from ferrokern._native import (\n{imported})\n\n__all__ = [\n{listed}]\n"


def stub(name: str) -> str:
    parameters = inspect.signature(getattr(_native, name)).parameters.values()
    operands = tuple(p.name for p in parameters if p.kind is not p.KEYWORD_ONLY)
    return f"{name}: {PROTOCOLS[operands]}\n"


def main(arguments: list[str]) -> None:
    if arguments not in ([], ["--check"]):
        sys.exit(__doc__)
    # Ruff sorts digits by their value, so log2 comes before log10.
    names = sorted(_native.ELEMENTWISE, key=partial(re.sub, r"\d+", lambda it: it[0].zfill(4)))
    generated = {
        "__init__.py": exports([name for name in names if name not in WRAPPED]),
        "_native.pyi": "".join(map(stub, names)) + "\n",
    }
    for file, lines in generated.items():
        path = PACKAGE / file
        before, rest = path.read_text().split(BEGIN)
        current, after = rest.split(END)
        if current == lines:
            continue
        if arguments:
            sys.exit(f"{path} is out of date: run `python .ci/write_exports.py`")
        path.write_text(before + BEGIN + lines + END + after)


if __name__ == "__main__":
    main(sys.argv[1:])
