"""Ways to run an example on the test's device."""

import runpy
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest

from support.compare import full_name
from support.examples import EXAMPLES


@pytest.fixture
def run_example(device, tmp_path, monkeypatch):
    monkeypatch.setenv("FERROKERN_DEVICE", device)

    def run(name, *arguments):
        command = [sys.executable, EXAMPLES / name, *arguments]
        result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
        assert result.returncode == 0, result.stderr
        assert result.stdout.endswith(f" on {full_name(device)}\n")
        return result.stdout

    return run


@pytest.fixture
def example(device, monkeypatch):
    monkeypatch.setenv("FERROKERN_DEVICE", device)
    monkeypatch.syspath_prepend(EXAMPLES)
    return lambda name: SimpleNamespace(**runpy.run_path(str(EXAMPLES / f"{name}.py")))


@pytest.fixture
def random():
    return np.random.default_rng(0)
