"""Reads the code blocks and the links of the manual's pages."""

import re
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[3]
TUTORIAL = ROOT / "docs" / "tutorial"


class Block(NamedTuple):
    page: Path
    line: int
    text: str


def name_of(page):
    return page.relative_to(ROOT).as_posix().removeprefix("docs/")


def blocks(page, language):
    text = page.read_text(encoding="utf-8")
    matches = re.finditer(rf"^```{language}\n(.*?)^```$", text, re.DOTALL | re.MULTILINE)
    return [Block(page, text.count("\n", 0, match.start(1)) + 1, match[1]) for match in matches]


def run_block(block, variables):
    # The blank lines make a traceback point into the page.
    exec(compile("\n" * (block.line - 1) + block.text, block.page, "exec"), variables)


def linked_files(page):
    paths = re.findall(r"\]\(([^)#]+)", page.read_text(encoding="utf-8"))
    return {(page.parent / path).resolve() for path in paths}
