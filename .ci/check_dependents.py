"""Builds and runs Rust projects outside the checkout, which depend on its last commit by git URL.

usage: check_dependents.py [FOLDER]    a FOLDER is kept, with the programs in target/debug
"""

import ctypes.util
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
    r"^```\w+\n(?:#|//) (\S+\.(?:toml|rs))\n(.*?)^```$", re.DOTALL | re.MULTILINE
)

# It succeeds if its ten arguments, of which four come on the stack, are 1 to 10.
PICKY_DRIVER = """
int cuLaunchCooperativeKernel(
    int a, int b, int c, int d, int e, int f, int g, int h, int i, int j
) {
    return a != 1 || b != 2 || c != 3 || d != 4 || e != 5
        || f != 6 || g != 7 || h != 8 || i != 9 || j != 10;
}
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
    kernels.write_text(original)
    check_without_default_features(project)


def check_without_default_features(project: Path) -> None:
    manifest = project / "Cargo.toml"
    lean = manifest.read_text().replace("ferrokern = {", "ferrokern = { default-features = false,")
    manifest.write_text(lean)
    if "ferrokern-builder" in run(project, "cargo", "tree", "--edges=normal"):
        sys.exit("without the feature `jit`, the builder is still linked into the program")
    for device in "cpu", "sim":
        expect(run(project, "cargo", "run", status=0, FERROKERN_DEVICE=device), "the sum is 18")


def check_launchers(parent: Path) -> None:
    project = copy_of("tests/launchers", parent)
    # Only with unstable features does rustdoc check why an example does not compile.
    rustdoc = project / "rustdoc"
    rustdoc.write_text('#!/bin/sh\nRUSTC_BOOTSTRAP=1 exec rustdoc "$@"\n')
    rustdoc.chmod(0o755)
    run(project, "cargo", "test", RUSTDOC=str(rustdoc))
    run(project, "cargo", "test", "--tests", FERROKERN_DEVICE="sim")
    lint(project)

    (project / "driver.c").write_text(PICKY_DRIVER)
    run(project, "cc", "-shared", "-fPIC", "-o", "libcuda.so.1", "driver.c")
    program = parent / "target/debug/examples/beside_cust"
    expect(run(project, program, LD_LIBRARY_PATH=str(project)), "CUDA_SUCCESS\nCUDA_SUCCESS")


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
        for check in check_readme, check_launchers, check_rust_cuda:
            check(parent)


if __name__ == "__main__":
    main()
