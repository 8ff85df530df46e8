"""The tutorial runs as a reader follows it, and quotes the kernels and their figures truly."""

import os
import re
import subprocess
import textwrap

import pytest

from support.pages import ROOT, TUTORIAL, blocks, linked_files, name_of, run_block

INDEX = TUTORIAL / "index.md"
CHAPTERS = sorted(TUTORIAL.glob("[0-9]*.md"))
EXCERPTS = [block for page in sorted(TUTORIAL.glob("*.md")) for block in blocks(page, "rust")]
every_chapter = pytest.mark.parametrize("chapter", CHAPTERS, ids=name_of)


@pytest.fixture
def readers_folder(tmp_path, monkeypatch):
    """An empty folder, after the index's command that copies the kernels there."""
    [command] = [block.text for block in blocks(INDEX, "sh") if block.text.startswith("cp ")]
    variables = {**os.environ, "CHECKOUT": str(ROOT)}
    subprocess.run(["sh", "-c", command], cwd=tmp_path, env=variables, check=True)
    monkeypatch.chdir(tmp_path)


def test_the_index_lists_every_chapter():
    assert len(CHAPTERS) >= 8
    assert {chapter.resolve() for chapter in CHAPTERS} <= linked_files(INDEX)


def test_only_chapters_have_python():
    assert [page for page in sorted(TUTORIAL.glob("*.md")) if blocks(page, "python")] == CHAPTERS


@pytest.mark.filterwarnings("error::ferrokern.SlowKernelWarning")
@pytest.mark.usefixtures("readers_folder")
@every_chapter
def test_a_chapter_runs_as_one_script(device, chapter, monkeypatch, capsys):
    monkeypatch.setenv("FERROKERN_DEVICE", device)
    variables = {"__name__": "__main__"}
    for block in blocks(chapter, "python"):
        run_block(block, variables)
        # A block that shows an error prints it, so silence means that there was none.
        printed = capsys.readouterr().out
        assert printed or "\nexcept " not in block.text, f"line {block.line} raises nothing"


@pytest.mark.parametrize("excerpt", EXCERPTS, ids=lambda it: f"{name_of(it.page)}:{it.line}")
def test_rust_is_an_excerpt_of_a_file_that_the_page_links(excerpt):
    files = [path for path in linked_files(excerpt.page) if path.suffix == ".rs"]
    sources = ["\n" + path.read_text(encoding="utf-8") for path in files]
    indented = ["\n" + textwrap.indent(excerpt.text, "    " * depth) for depth in range(4)]
    assert any(text in source for text in indented for source in sources)


@every_chapter
def test_its_figures_are_those_of_the_rows_that_it_cites(chapter):
    section = chapter.read_text(encoding="utf-8").split("## How fast it is")[1].split("\n## ")[0]
    [citation] = re.findall(r"\[rows? (.*?)\]\(\.\./performance\.md", section)
    table = (ROOT / "docs" / "performance.md").read_text(encoding="utf-8")
    rows = [re.search(rf"^\| {id} \|.*", table, re.MULTILINE) for id in citation.split(" and ")]
    cells = {cell.strip() for row in rows for cell in row[0].split("|")}

    # A figure has a unit, or is a peer's, as in "Triton has 4246 and PyTorch 4270".
    ours = re.findall(r"([\d.]+) (?:GB/s|TFLOP/s|ms)", section)
    peers = re.findall(r"(?:has|Triton|PyTorch) (\d+)", section)
    assert ours
    assert {*ours, *peers} <= cells
