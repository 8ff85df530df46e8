"""`ferrokern new`: a small project, from the files in _template/."""

import keyword
import re
import sys
from pathlib import Path

from ferrokern import _native

_TEMPLATE = Path(__file__).with_name("_template")


def write_project(folder: Path) -> None:
    name = folder.name
    package = name.replace("-", "_").lower()
    if not re.fullmatch(r"[A-Za-z]([A-Za-z0-9_-]*[A-Za-z0-9])?", name):
        raise ValueError(
            f"the name {name or str(folder)!r} must start with a letter, end with a letter or "
            "digit, and have only ASCII letters, digits, '-' and '_'"
        )
    if keyword.iskeyword(package) or package in (*sys.stdlib_module_names, "ferrokern", "numpy"):
        raise ValueError(f"the name {name!r} is taken: a package could not be imported by it")
    if folder.exists():
        raise FileExistsError(f"{folder} exists already")

    for source in _TEMPLATE.rglob("*.in"):
        relative = str(source.relative_to(_TEMPLATE).with_suffix(""))
        target = folder / relative.replace("dot-", ".").replace("package", package)
        text = source.read_text(encoding="utf-8")
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_text(
            text.replace("$NAME", name).replace("$PACKAGE", package), encoding="utf-8"
        )
    _native.write_device_library(str(folder / "vendor"))
