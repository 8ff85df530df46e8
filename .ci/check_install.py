"""Installs each distribution into a new environment outside the checkout, and uses it there.

usage: check_install.py DIST              the wheel in DIST
       check_install.py DIST --sources    the sdist in DIST, and the last commit by its git URL
"""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]

USE = """
import importlib.resources, sys
import numpy as np
import ferrokern as fk

assert fk.__file__.startswith(sys.prefix), fk.__file__
for name in "py.typed", "_native.pyi", "_template/pyproject.toml.in":
    assert (importlib.resources.files(fk) / name).is_file(), name

kernels = fk.load(source='''
use ferrokern_std::prelude::*;

#[kernel]
pub fn shift(x: &[f32], out: Output<f32>) {
    for (i, slot) in out {
        *slot = x[i] + NUMBER.0;
    }
}
''')
for device in {fk.default_device(), "sim"}:
    x, out = fk.asarray([[1, 2], [3, 4]], "f4", device=device), fk.empty(4, "f4", device=device)
    assert fk.sum(fk.add(x @ x, 1)).item() == 58
    kernels.shift(x, out)
    assert out.tolist() == [1 + NUMBER, 2 + NUMBER, 3 + NUMBER, 4 + NUMBER]
    try:
        kernels.shift(x[:1], out)
        fk.synchronize(device)
    except fk.KernelPanic as panic:
        assert panic.line == 7, panic
    else:
        sys.exit("a bad index did not panic")

for extra in "torch", "jax", "dask":
    try:
        importlib.import_module(f"ferrokern.{extra}")
    except ImportError as error:
        assert f"pip install 'ferrokern[{extra}]'" in str(error), error
    else:
        sys.exit(f"the environment is not clean: it has {extra}")
"""


def check(installer: str, requirement: str) -> None:
    print(f"{installer} install {requirement}", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        programs = Path(folder, "venv", "bin")
        # These could make up for what a distribution lacks.
        hidden = ("CUDA_LIBRARY_PATH", "PYTHONPATH", "VIRTUAL_ENV")
        env = {name: value for name, value in os.environ.items() if name not in hidden}

        def run(*command: str | Path) -> None:
            subprocess.run(command, cwd=folder, env=env, check=True)

        if installer == "uv":
            uv = [sys.executable, "-m", "uv", "--quiet", "--no-cache"]
            run(*uv, "venv", "--python", sys.executable, "venv")
            run(*uv, "pip", "install", "--python", programs / "python", requirement)
        else:
            run(sys.executable, "-m", "venv", "venv")
            run(programs / "pip", "install", "--quiet", "--no-cache-dir", requirement)
        run(programs / "ferrokern", "setup")
        run(programs / "ferrokern", "doctor")
        run(programs / "ferrokern", "bench", "--quick")
        # A kernel that is new to the cache proves that this installation can compile.
        run(programs / "python", "-c", USE.replace("NUMBER", str(int.from_bytes(os.urandom(2)))))


def main() -> None:
    dist = Path(sys.argv[1]).resolve()
    (wheel,), (sdist,) = dist.glob("*.whl"), dist.glob("*.tar.gz")
    if not re.search(r"-cp311-abi3-manylinux_2_28_", wheel.name):
        sys.exit(f"{wheel.name} is not a manylinux_2_28 abi3 wheel")
    if "--sources" in sys.argv[2:]:
        # Each of these compiles everything, so the installers share them out.
        check("uv", str(sdist))
        check("pip", f"git+{ROOT.as_uri()}")
    else:
        check("pip", str(wheel))
        check("uv", str(wheel))


if __name__ == "__main__":
    main()
