"""Asks NVIDIA's assembler what a GPU would make of some PTX."""

import os
import shutil
import subprocess
import sysconfig
from pathlib import Path

import pytest


def ptxas_report(path, arch):
    in_wheel = Path(sysconfig.get_path("purelib")).glob("nvidia/*/bin/ptxas")
    ptxas = next(in_wheel, None) or shutil.which("ptxas")
    if ptxas is None:
        pytest.skip("ptxas was not found: pip install nvidia-cuda-nvcc")
    command = [ptxas, "--verbose", f"--gpu-name={arch}", "--output-file", os.devnull, path]
    return subprocess.run(command, capture_output=True, text=True, check=True).stderr
