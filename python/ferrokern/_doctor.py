"""`ferrokern doctor`: what this machine has, whether it works, and how to get the rest."""

import platform
import shutil
import tempfile
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

import ferrokern as fk
from ferrokern import _native

OLDEST_CUDA = 12
INSTALL_DRIVER = "install NVIDIA's driver, release 525 or later; no CUDA toolkit is needed"
LEAST_FREE_BYTES = 16 * 2**20
CHOOSE_CACHE = "set FERROKERN_CACHE_DIR to a folder that you can write"

KERNEL = """
use ferrokern_std::prelude::*;

#[kernel]
pub fn double(x: &[f32], out: Output<f32>) {
    for (i, slot) in out {
        *slot = 2.0 * x[i];
    }
}
"""


class Finding(NamedTuple):
    """One line of the report. "missing" only limits what works here; "FAULT" means broken."""

    state: Literal["ok", "missing", "FAULT"]
    subject: str
    text: str
    fix: str | None = None

    def __str__(self) -> str:
        text = self.text if self.fix is None else f"{self.text}\nfix: {self.fix}"
        return f"{self.state:9}{self.subject:11}" + text.replace("\n", "\n" + " " * 20)


def examine() -> Iterator[Finding]:
    versions = f"{fk.__version__}, on Python {platform.python_version()}, NumPy {np.__version__}"
    yield Finding("ok", "ferrokern", versions)
    yield from _driver_and_gpus()
    tools = _native.Tools()
    yield from _compilers(tools)
    yield _cache(tools.cache)
    can_compile = tools.rust is not None and tools.is_set_up
    if tools.is_set_up:
        yield Finding("ok", "set-up", "done")
    else:
        text = "not done; the first compile would do it, and needs the network"
        yield Finding("missing", "set-up", text, "ferrokern setup")
    built_in = _attempt("built-in", _run_built_in)
    yield built_in
    if can_compile and built_in.state == "ok":
        yield _attempt("fk.load", _run_own)


def _driver_and_gpus() -> Iterator[Finding]:
    try:
        cuda, count, why_missing = _native.probe_driver()
    except fk.CudaError as error:
        fix = f"restart the machine if the driver was just updated, or else {INSTALL_DRIVER}"
        yield Finding("FAULT", "driver", str(error), fix)
        return
    if cuda is None:
        fix = f"for a GPU, {INSTALL_DRIVER}. Start a container with --gpus all"
        yield Finding("missing", "driver", f"none was found ({why_missing})", fix)
    elif count and int(cuda.partition(".")[0]) < OLDEST_CUDA:
        text = f"it is for CUDA {cuda}, and ferrokern needs {OLDEST_CUDA}.0 or later"
        yield Finding("FAULT", "driver", text, INSTALL_DRIVER)
    else:
        yield Finding("ok", "driver", f"for CUDA {cuda}")
    if not count:
        fix = "if the machine has one, check nvidia-smi and CUDA_VISIBLE_DEVICES"
        yield Finding("missing", "GPU", "none, so work runs on the CPU", fix if cuda else None)
    yield from (_gpu(f"cuda:{ordinal}") for ordinal in range(count))


def _gpu(name: str) -> Finding:
    try:
        memory = fk.memory_info(name)
        free = f"{memory.free / 2**30:.1f} of {memory.total / 2**30:.1f} GiB free"
        return Finding("ok", "GPU", f"{name}, {_native.describe(name)}, {free}")
    except (fk.CudaError, ValueError) as error:
        if name not in fk.devices():
            return Finding("missing", "GPU", str(error), "use a newer card, or the CPU")
        return Finding("FAULT", "GPU", f"{name}: {error}", _fix_for(error))


def _compilers(tools: _native.Tools) -> Iterator[Finding]:
    if tools.rust is not None:
        yield Finding("ok", "Rust", f"{tools.rust_version}, in {tools.rust}")
    else:
        text = f"{tools.rust_version} was not found; only compiling your own kernels needs it"
        fix = f"rustup toolchain install {tools.rust_version} --profile minimal"
        if not shutil.which("rustup"):
            fix = f"install rustup (see rustup.rs), and then: {fix}"
        yield Finding("missing", "Rust", text, fix)
    if linker := shutil.which("cc"):
        yield Finding("ok", "C linker", linker)
    else:
        text = "there is no `cc` on PATH; only compiling your own kernels needs it"
        yield Finding("missing", "C linker", text, "install gcc, as in: apt install gcc")


def _cache(folder: Path | None) -> Finding:
    if folder is None:
        return Finding("FAULT", "cache", "there is no home folder for it", CHOOSE_CACHE)
    try:
        nearest = next(each for each in (folder, *folder.parents) if each.exists())
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        text = f"{folder} cannot be written ({error.strerror})"
    else:
        disk = shutil.disk_usage(nearest)
        # Some file systems report no sizes at all.
        if disk.free >= LEAST_FREE_BYTES or not disk.total:
            return Finding("ok", "cache", f"{folder}, {_size_of(folder) / 2**20:.0f} MiB")
        text = f"{folder} is full ({disk.free // 2**10} KiB are free)"
    if _size_of(folder / "kernels"):
        return Finding("missing", "cache", f"{text}, so it only serves hits", CHOOSE_CACHE)
    return Finding("FAULT", "cache", text, CHOOSE_CACHE)


def _size_of(folder: Path) -> int:
    try:
        return sum(path.lstat().st_size for path in folder.rglob("*") if path.is_file())
    except OSError:  # Another process is removing entries, or we may not read the folder.
        return 0


def _attempt(subject: str, run: Callable[[], str]) -> Finding:
    try:
        return Finding("ok", subject, run())
    except (RuntimeError, ValueError, MemoryError) as error:
        # Compiling for the CPU needs a linker, whose absence has been reported.
        is_expected = isinstance(error, fk.CompileError) and not shutil.which("cc")
        return Finding("missing" if is_expected else "FAULT", subject, str(error), _fix_for(error))


def _fix_for(error: Exception) -> str:
    if "no space left in" in str(error):
        return "make room in that folder, or choose another"
    if "FERROKERN_" in str(error):
        return "correct that variable, or unset it"
    if isinstance(error, fk.CompileError):
        return "see that `cc` works; then delete the cache's folder and run: ferrokern setup"
    if "is not available" in str(error):
        return "unset FERROKERN_DEVICE, or choose one of: " + ", ".join(fk.devices())
    return "see whether nvidia-smi shows a working GPU with free memory"


def _run_built_in() -> str:
    x = fk.asarray(np.arange(1000, dtype=np.float32))
    return _checked("fk.add", x, fk.add(x, x))


def _run_own() -> str:
    x = fk.asarray(np.arange(1000, dtype=np.float32))
    out = fk.zeros(1000, "float32")
    # The source is unique, because a cache hit would say nothing about the compiler.
    fk.load(source=f"{KERNEL}// {uuid.uuid4()}").double(x, out)
    return _checked("a kernel from Rust source", x, out)


def _checked(what: str, x: fk.Array, doubled: fk.Array) -> str:
    if not np.array_equal(doubled.numpy(), 2 * x.numpy()):
        raise RuntimeError(f"{what} gave a wrong result on {x.device}")
    return f"{what} ran on {x.device}, with the right result"
