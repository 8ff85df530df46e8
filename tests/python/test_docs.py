"""Every Python example in the README and under docs/ runs."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
EXAMPLE = re.compile(r"^```python\n(.*?)^```$", re.DOTALL | re.MULTILINE)


def examples():
    for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]:
        text = page.read_text(encoding="utf-8")
        for match in EXAMPLE.finditer(text):
            lines_before = text.count("\n", 0, match.start(1))
            # The blank lines make a traceback point into the page.
            source = "\n" * lines_before + match[1]
            yield pytest.param(page, source, id=f"{page.name}:{lines_before + 1}")


def test_the_examples_are_found():
    assert len(list(examples())) >= 3


@pytest.mark.parametrize(("page", "source"), list(examples()))
def test_example(device, page, source, monkeypatch, tmp_path):
    monkeypatch.setenv("FERROKERN_DEVICE", device)
    monkeypatch.chdir(tmp_path)
    exec(compile(source, page, "exec"), {"__name__": "__main__"})
