"""examples/demo.py, which `make demo` runs."""

import runpy
from pathlib import Path

import numpy as np
import pytest

import ferrokern as fk
from support.bench import damage

DEMO = Path(__file__).parents[3] / "examples" / "demo.py"


def test_the_demo_passes_and_names_its_device(capsys):
    assert runpy.run_path(str(DEMO))["main"]() == 0
    assert fk.default_device() in capsys.readouterr().out


@pytest.mark.parametrize("value", [np.nan, -1.0])
def test_the_demo_fails_on_a_mismatch(value, monkeypatch):
    damage(monkeypatch, "matmul", lambda _: value)
    assert runpy.run_path(str(DEMO))["main"]() == 1
