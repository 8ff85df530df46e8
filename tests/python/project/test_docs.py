"""Every example in the README and under docs/ runs, and every link leads somewhere."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]
EXAMPLE = re.compile(r"^```python\n(.*?)^```$", re.DOTALL | re.MULTILINE)
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def examples():
    for page in PAGES:
        text = page.read_text(encoding="utf-8")
        for match in EXAMPLE.finditer(text):
            lines_before = text.count("\n", 0, match.start(1))
            # The blank lines make a traceback point into the page.
            source = "\n" * lines_before + match[1]
            yield pytest.param(page, source, id=f"{page.name}:{lines_before + 1}")


def test_the_examples_are_found():
    assert len(list(examples())) >= 3


@pytest.mark.filterwarnings("error::ferrokern.SlowKernelWarning")
@pytest.mark.parametrize(("page", "source"), list(examples()))
def test_example(device, page, source, monkeypatch, tmp_path):
    monkeypatch.setenv("FERROKERN_DEVICE", device)
    monkeypatch.chdir(tmp_path)
    exec(compile(source, page, "exec"), {"__name__": "__main__"})


@every_page
def test_its_rust_is_run_by_cargo(page):
    """The README's blocks are the files of a project, which .ci/check_dependents.py builds."""
    first_lines = re.findall(r"^```rust\n(.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    is_doctest = f'include_str!("../docs/{page.name}")' in (ROOT / "host" / "lib.rs").read_text()
    are_files = page.name == "README.md" and all(line.endswith(".rs") for line in first_lines)
    assert is_doctest or are_files or not first_lines


@every_page
def test_its_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
