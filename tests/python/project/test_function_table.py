"""What is written outside the table of elementwise functions agrees with it."""

import subprocess
import sys
from pathlib import Path

import pytest

import ferrokern as fk
from ferrokern._native import ELEMENTWISE

REPOSITORY = Path(__file__).parents[3]
SCRIPT = REPOSITORY / ".ci/write_exports.py"


@pytest.mark.skipif(not SCRIPT.exists(), reason="needs a checkout of the repository")
def test_the_exports_and_stubs_are_up_to_date():
    run = subprocess.run([sys.executable, SCRIPT, "--check"], capture_output=True, text=True)
    assert run.returncode == 0, run.stderr


def test_each_function_is_exported_and_documented():
    manual = (REPOSITORY / "docs/python.md").read_text(encoding="utf-8")
    assert "add" in ELEMENTWISE
    for name in ELEMENTWISE:
        assert name in fk.__all__
        assert getattr(fk, name).__doc__
        assert f"`{name}`" in manual
