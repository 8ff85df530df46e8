"""What the installed package needs, loads and exposes."""

import importlib.metadata
import importlib.resources
import re
import shutil
import subprocess

import pytest

import ferrokern as fk
from ferrokern import _native
from support import run_python


def readelf(option):
    if not shutil.which("readelf"):
        pytest.skip("readelf is not installed")
    command = ["readelf", "--wide", option, _native.__file__]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def test_numpy_is_the_only_required_dependency():
    required = [line for line in importlib.metadata.requires("ferrokern") if "extra ==" not in line]
    assert [re.match(r"[\w-]+", line)[0] for line in required] == ["numpy"]


def test_the_version_is_the_distributions():
    assert fk.__version__ == importlib.metadata.version("ferrokern")


def test_the_types_are_shipped():
    package = importlib.resources.files("ferrokern")
    assert (package / "py.typed").is_file()
    assert (package / "_native.pyi").is_file()


def test_the_native_module_links_nothing_of_nvidias():
    needed = re.findall(r"\(NEEDED\).*\[(.*)\]", readelf("--dynamic"))
    assert "libc.so.6" in needed
    assert [name for name in needed if re.match(r"lib(cu|nv|python|LLVM)", name)] == []


def test_the_native_module_neither_exports_nor_imports_driver_symbols():
    symbols = readelf("--dyn-syms")
    assert "PyInit__native" in symbols
    assert re.findall(r"\bcu(?:da|blas)?[A-Z]\w*", symbols) == []


def test_importing_starts_no_threads():
    result = run_python(
        """
        import os

        import numpy

        before = os.listdir("/proc/self/task")
        import ferrokern
        print(len(os.listdir("/proc/self/task")) - len(before))
        """
    )
    assert result.stdout == "0\n"


def test_work_on_numpy_arrays_imports_no_other_library(device):
    result = run_python(
        """
        import sys

        import ferrokern as fk
        import numpy as np

        x = fk.asarray([[1.0, 2.0]]) + np.ones(2)
        repr(fk.sum(fk.from_dlpack(x) @ x.T))
        print(*sorted({"cupy", "dask", "jax", "numba", "torch"} & sys.modules.keys()))
        """,
        FERROKERN_DEVICE=device,
    )
    assert result.stdout == "\n"


def test_only_bfloat16_on_numpys_side_needs_ml_dtypes():
    result = run_python(
        """
        import sys

        sys.modules["ml_dtypes"] = None
        import ferrokern as fk
        import numpy as np

        for code in "?bhilBHILefd":
            x = fk.asarray(np.ones(3, code))
            assert x.dtype == code and fk.sum(x).item() == 3 and (x * x).numpy().dtype == code
        try:
            fk.asarray(np.ones(3, "V2"))
        except TypeError:
            print("refused")
        try:
            fk.ones(3, "bfloat16").numpy()
        except (ImportError, TypeError) as error:
            print("ml_dtypes" in str(error))
        """,
        FERROKERN_DEVICE="cpu",
    )
    assert result.stdout.split() == ["refused", "True"]


@pytest.mark.parametrize("extra", ["dask", "jax", "torch"])
def test_a_missing_extra_names_the_install_command(extra):
    result = run_python(
        f"""
        import sys

        sys.modules["{extra}"] = None
        try:
            import ferrokern.{extra}
        except ImportError as error:
            print(error)
        """
    )
    assert f"pip install 'ferrokern[{extra}]'" in result.stdout
    assert extra in importlib.metadata.metadata("ferrokern").get_all("Provides-Extra")
