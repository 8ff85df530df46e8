"""Every example in the README and under docs/ runs, and every link leads somewhere."""

import re

import pytest

from support.pages import ROOT, TUTORIAL, blocks, name_of, run_block

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
# A chapter's blocks belong together, so test_tutorial.py checks those.
OUTSIDE_THE_TUTORIAL = [page for page in PAGES if page.parent != TUTORIAL]


def examples():
    for page in OUTSIDE_THE_TUTORIAL:
        for block in blocks(page, "python"):
            yield pytest.param(block, id=f"{name_of(page)}:{block.line}")


def test_the_examples_are_found():
    assert len(list(examples())) >= 3


@pytest.mark.filterwarnings("error::ferrokern.SlowKernelWarning")
@pytest.mark.parametrize("block", list(examples()))
def test_example(device, block, monkeypatch, tmp_path):
    monkeypatch.setenv("FERROKERN_DEVICE", device)
    monkeypatch.chdir(tmp_path)
    run_block(block, {"__name__": "__main__"})


@pytest.mark.parametrize("page", OUTSIDE_THE_TUTORIAL, ids=name_of)
def test_its_rust_is_run_by_cargo(page):
    """The README's blocks are the files of a project, which .ci/check_dependents.py builds."""
    first_lines = re.findall(r"^```rust\n(.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    is_doctest = f'include_str!("../docs/{page.name}")' in (ROOT / "host" / "lib.rs").read_text()
    are_files = page.name == "README.md" and all(line.endswith(".rs") for line in first_lines)
    assert is_doctest or are_files or not first_lines


def test_the_readme_shows_the_saxpy_that_is_measured():
    kernel = (ROOT / "benches/kernels/saxpy.rs").read_text(encoding="utf-8").split("#[kernel]")[1]
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    assert readme.count(kernel) == readme.count("fn saxpy") > 0


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_its_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        if path.startswith("https://"):
            continue  # The tests use no network.
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
