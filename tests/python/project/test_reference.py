"""The reference describes every public name, and its examples run."""

import doctest
import importlib
import inspect
import re
import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import ferrokern as fk

REPOSITORY = Path(__file__).parents[3]
HOOK = REPOSITORY / ".ci/manual/reference.py"
if not HOOK.exists():
    pytest.skip("needs a checkout of the repository", allow_module_level=True)

reference = SimpleNamespace(**runpy.run_path(str(HOOK)))
PAGES = sorted((REPOSITORY / "docs/reference").glob("*.md"))
PUBLIC_MODULES = [
    "ferrokern",
    *(f"ferrokern.{it.stem}" for it in sorted(Path(fk.__file__).parent.glob("[a-z]*"))),
]
PUBLIC_MODULES.remove("ferrokern.py")  # That is py.typed.
TEXT = "\n".join(page.read_text(encoding="utf-8") for page in PAGES)


@pytest.mark.parametrize("module_name", PUBLIC_MODULES)
def test_each_public_name_is_described(module_name):
    module = pytest.importorskip(module_name, exc_type=ImportError)
    lines = reference.DIRECTIVE.findall(TEXT)
    listed = [name for source, names in lines if source == module_name for name in names.split()]
    values = {name: getattr(module, name) for name in module.__all__}
    assert sorted(listed) == sorted(name for name, value in values.items() if callable(value))
    for name, value in values.items():
        if callable(value):
            assert reference.description(value), f"{name} has no docstring"
        elif not inspect.ismodule(value):
            assert f"`fk.{name}`" in TEXT, f"the constant {name} is in no table"
        for member in reference.members(value) if inspect.isclass(value) else []:
            assert getattr(value, member).__doc__, f"{name}.{member} has no docstring"


def examples_of(page):
    """Those that are written in the page, and those in the docstrings of its entries."""
    text = page.read_text(encoding="utf-8")
    for source, names in reference.DIRECTIVE.findall(text):
        if source != "rustdoc":
            module = pytest.importorskip(source, exc_type=ImportError)
            for name in names.split():
                text += "\n".join(["", *reference.entry(source, name, getattr(module, name))])
    return re.findall(r"^```pycon\n(.*?)^```$", text, re.DOTALL | re.MULTILINE)


def run(example, name):
    test = doctest.DocTestParser().get_doctest(example, {"fk": fk, "np": np}, name, None, 0)
    report = []
    results = doctest.DocTestRunner(verbose=False).run(test, out=report.append)
    assert results.attempted
    assert not results.failed, "".join(report)


@pytest.mark.filterwarnings("error::ferrokern.SlowKernelWarning")
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_of_a_page(device, page, monkeypatch):
    monkeypatch.setenv("FERROKERN_DEVICE", device)
    for example in examples_of(page):
        run(example, page.name)


@pytest.mark.parametrize("module_name", ["ferrokern", "ferrokern.random"])
def test_the_example_of_a_module(module_name):
    run(importlib.import_module(module_name).__doc__, module_name)


def test_the_examples_in_docstrings_are_found():
    assert len(examples_of(REPOSITORY / "docs/reference/sorting.md")) >= 3
