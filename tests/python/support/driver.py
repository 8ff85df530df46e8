"""Watches a new interpreter start with a driver that is missing, broken or a stand-in."""

import os
import textwrap

from support.process import run_python

PRELUDE = """
import ctypes
import os

import ferrokern as fk
import numpy as np

def report(call):
    try:
        print("returned", call())
    except Exception as error:
        print(type(error).__name__, " ".join(str(error).splitlines()))
"""

UNSET = dict.fromkeys(
    ["FERROKERN_DEVICE", "FERROKERN_ARCH", "FERROKERN_MEMORY_LIMIT", "FERROKERN_PRECOMPILE"]
)


def lines_of(code, **env):
    result = run_python(PRELUDE + textwrap.dedent(code), **UNSET | env)
    assert "panicked" not in result.stderr
    return result.stdout.splitlines()


def searching(folder):
    """A value of LD_LIBRARY_PATH that puts `folder` first."""
    return os.pathsep.join(filter(None, [str(folder), os.environ.get("LD_LIBRARY_PATH")]))


WITHOUT_A_GPU = """
print(fk.devices(), fk.default_device(), fk.add(1, 2))
report(lambda: fk.ones(1, device="cuda"))
os.environ["FERROKERN_DEVICE"] = "cuda"
report(lambda: fk.add(np.ones(2), 1))
"""


def why_cuda_is_refused(**env):
    """Also checks that the default is `cpu`, and that a choice of `cuda` never falls back."""
    default, by_argument, by_variable = lines_of(WITHOUT_A_GPU, **env)
    assert default == "['cpu', 'sim'] cpu 3"
    assert by_argument == by_variable
    assert by_argument.startswith("CudaError")
    return by_argument
