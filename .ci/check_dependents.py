"""Builds and runs Rust projects outside the checkout, which depend on its last commit by git URL.

usage: check_dependents.py [FOLDER]    a FOLDER is kept, with the programs in target/debug
"""

import ctypes.util
import importlib
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
URL = ROOT.as_uri()

# A block whose first line is a comment with a file's name.
FILE_IN_DOCS = re.compile(
    r"^```[\w,]+\n(?:#|//) (\S+\.(?:toml|rs))\n(.*?)^```$", re.DOTALL | re.MULTILINE
)

# The driver's functions that only cust calls. The last one succeeds if its ten arguments, of which
# four come on the stack, are 1 to 10.
FOR_CUST = """
ANYWHERE(cuDevicePrimaryCtxSetFlags_v2, ())
IN_CONTEXT(cuStreamCreateWithPriority, (word *stream), cuStreamCreate(stream))
IN_CONTEXT(cuMemcpyHtoD_v2, (void *to, void *from, word bytes), memcpy(to, from, bytes))

int cuLaunchCooperativeKernel(
    int a, int b, int c, int d, int e, int f, int g, int h, int i, int j
) {
    return a != 1 || b != 2 || c != 3 || d != 4 || e != 5
        || f != 6 || g != 7 || h != 8 || i != 9 || j != 10;
}
"""

STRUCT_OF_TWO_LAYOUTS = """
#[repr(C)]
#[derive(Clone, Copy, Plain)]
pub struct Word(#[cfg(target_os = "cuda")] u32, #[cfg(not(target_os = "cuda"))] u64);

#[kernel]
pub fn take(_words: &[Word]) {}
"""


def run(project: Path, *command: str | Path, status: int = 0, **more: str) -> str:
    print(f"{project.name}: {' '.join(map(str, command))}", flush=True)
    # The projects must bring their own settings.
    env = {name: value for name, value in os.environ.items() if name != "CUDA_LIBRARY_PATH"}
    # To save time, they share compiled dependencies, and write nothing that only a later edit or a
    # debugger would use.
    env |= {"CARGO_TARGET_DIR": str(project.parent / "target"), "CARGO_TERM_QUIET": "true"}
    env |= {"CARGO_INCREMENTAL": "0", "CARGO_PROFILE_DEV_DEBUG": "false", **more}
    done = subprocess.run(
        command, cwd=project, env=env, capture_output=True, text=True, check=False
    )
    if done.returncode != status:
        sys.exit(f"{done.stdout}{done.stderr}it ended with status {done.returncode}")
    return done.stdout + done.stderr


def expect(output: str, words: str) -> None:
    if words not in output:
        sys.exit(f"{output}does not say: {words}")


def lint(project: Path) -> None:
    run(project, "cargo", "clippy", "--all-targets", "--", "-Dwarnings")


def copy_of(source: str, parent: Path) -> Path:
    project = parent / Path(source).name
    shutil.copytree(ROOT / source, project, ignore=shutil.ignore_patterns("target", "Cargo.lock"))
    manifest = project / "Cargo.toml"
    manifest.write_text(re.sub(r'path = "\.\./\.\.[^"]*"', f'git = "{URL}"', manifest.read_text()))
    return project


def check_readme(parent: Path) -> None:
    """A new project gets only what the README shows."""
    project = parent / "readme"
    run(parent, "cargo", "new", "--vcs=none", project)
    for name, text in FILE_IN_DOCS.findall((ROOT / "README.md").read_text()):
        file, text = project / name, text.replace("file:///path/to/ferrokern", URL)
        file.parent.mkdir(exist_ok=True)
        kept = file.read_text().removesuffix("[dependencies]\n") if name == "Cargo.toml" else ""
        file.write_text(
            kept + ("#![forbid(unsafe_code)]\n" if name == "src/main.rs" else "") + text
        )
    expect(run(project, "cargo", "run"), "the sum is 18")
    lint(project)
    if found := re.findall(r"pyo3|numpy", run(project, "cargo", "tree")):
        sys.exit(f"Python is among its dependencies: {found}")

    program, nothing = parent / "target/debug/readme", str(parent / "nothing")
    # It carries its kernels, so it needs neither Rust nor a cache that was filled.
    bare = {"PATH": nothing, "FERROKERN_CACHE_DIR": nothing}
    expect(run(project, program, status=0, FERROKERN_DEVICE="sim", **bare), "the sum is 18")
    expect(run(project, program, status=1, FERROKERN_DEVICE="cuda:99"), "is not available")

    kernels = project / "kernels.rs"
    original = kernels.read_text()
    kernels.write_text(original.replace("y[i]", "y[i] + 1.0"))
    expect(run(project, "cargo", "run"), "the sum is 22")
    kernels.write_text(original.replace("y[i]", 'option_env!("ONE").map_or(y[i], |_| 1.0)'))
    expect(run(project, "cargo", "run"), "the sum is 18")
    expect(run(project, "cargo", "run", ONE="yes"), "the sum is 16")
    kernels.write_text(original.replace("y[i]", "z[i]"))
    expect(run(project, "cargo", "build", status=101), "kernels.rs:")
    kernels.write_text(original + STRUCT_OF_TWO_LAYOUTS)
    expect(run(project, "cargo", "build", status=101), "other fields on the CPU than on the GPU")
    check_without_default_features(project)


def check_without_default_features(project: Path) -> None:
    """The README's project, with the program from the manual that shares a struct."""
    for name, text in FILE_IN_DOCS.findall((ROOT / "docs/rust.md").read_text()):
        (project / name).write_text("#![forbid(unsafe_code)]\n" + text)
    manifest = project / "Cargo.toml"
    lean = manifest.read_text().replace("ferrokern = {", "ferrokern = { default-features = false,")
    manifest.write_text(lean)
    if "ferrokern-builder" in run(project, "cargo", "tree", "--edges=normal"):
        sys.exit("without the feature `jit`, the builder is still linked into the program")
    for device in "cpu", "sim":
        output = run(project, "cargo", "run", status=0, FERROKERN_DEVICE=device)
        expect(output, "the means are [1.0, 2.0, 2.0, 4.0]")


def check_launchers(parent: Path) -> None:
    project = copy_of("tests/launchers", parent)
    # Only with unstable features does rustdoc check why an example does not compile.
    rustdoc = project / "rustdoc"
    rustdoc.write_text('#!/bin/sh\nRUSTC_BOOTSTRAP=1 exec rustdoc "$@"\n')
    rustdoc.chmod(0o755)
    run(project, "cargo", "test", RUSTDOC=str(rustdoc))
    run(project, "cargo", "test", "--tests", FERROKERN_DEVICE="sim")
    lint(project)

    on_mock = ["--test=launching", "--", "--ignored", "--test-threads=1"]
    expect(run(project, "cargo", "test", *on_mock, LD_LIBRARY_PATH=mock_in(project)), "4 passed")


def mock_in(folder: Path) -> str:
    """Builds the Python tests' mock of NVIDIA's driver, and returns an LD_LIBRARY_PATH for it."""
    sys.path.append(str(ROOT / "tests/python"))
    return str(importlib.import_module("support.mock_driver").build_in(folder, FOR_CUST))


def check_beside_cust(parent: Path) -> None:
    project = copy_of("examples/beside-cust", parent)
    if ctypes.util.find_library("cuda"):
        expect(run(project, "cargo", "run"), "cust reads [11.0, 22.0, 33.0, 44.0]")
    # The mock copies memory, but its kernels do nothing.
    output = run(project, "cargo", "run", LD_LIBRARY_PATH=mock_in(project))
    expect(output, "ferrokern reads [1.0, 2.0, 3.0, 4.0]")
    expect(output, "cust reads [10.0, 20.0, 30.0, 40.0]")
    lint(project)


def check_rust_cuda(parent: Path) -> None:
    project = copy_of("examples/rust-cuda", parent)
    if ctypes.util.find_library("cuda"):
        expect(run(project, "cargo", "run"), "sums are right")
    else:
        expect(run(project, "cargo", "run", status=1), "NoDevice")
    lint(project)


def main() -> None:
    with tempfile.TemporaryDirectory() as temporary:
        parent = Path(sys.argv[1] if sys.argv[1:] else temporary).resolve()
        parent.mkdir(exist_ok=True)
        for check in check_readme, check_launchers, check_beside_cust, check_rust_cuda:
            check(parent)


if __name__ == "__main__":
    main()
