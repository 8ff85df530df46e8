"""Crates for kernels that are given as text."""

import pickle
import runpy
import subprocess

import numpy as np
import pytest

import ferrokern as fk
from support.examples import EXAMPLES
from support.kernels import SAXPY, refused
from support.process import run_python

EXAMPLE = EXAMPLES / "proof_of_work.py"
SOURCE = runpy.run_path(str(EXAMPLE))["SOURCE"]
SHA2 = {"sha2": "0.10"}


def test_a_second_load_needs_no_rust_and_a_pickle_brings_the_crates(tmp_path):
    module = fk.load(source=SOURCE, dependencies=SHA2)
    again = run_python(
        f"from ferrokern import load; print(load(source={SOURCE!r}, dependencies={SHA2}))",
        PATH=tmp_path,
    )
    assert (again.stdout, again.stderr) == ("<ferrokern.Module source: search>\n", "")
    # With a header of zeros, hashlib finds 5 as the first nonce that gives four zero bits.
    best = np.array(99, np.uint32)
    pickle.loads(pickle.dumps(module)).search(bytes(16), 4, 99, best, grid=1, device="cpu")
    assert best == 5


def test_a_crate_gets_libm_in_place_of_its_defaults_and_its_first_build_shows(capfd, tmp_path):
    features = 'default = ["std"]\nstd = []\nlibm = []\nextra = []\nunused = []'
    manifest = f'[package]\nname = "flags"\n[lib]\npath = "lib.rs"\n[features]\n{features}'
    flags = ", ".join(f'cfg!(feature = "{it}")' for it in ("std", "libm", "extra", "unused"))
    (tmp_path / "Cargo.toml").write_text(manifest)
    # It does not declare `no_std`, and builds for a GPU all the same.
    (tmp_path / "lib.rs").write_text(f"pub const ALL: [bool; 4] = [{flags}];")
    git = ["git", "-C", tmp_path, "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for command in "init", "add .", "commit --message=flags":
        subprocess.run([*git, *command.split()], check=True, capture_output=True)

    check = "const _: () = assert!(matches!(renamed::ALL, [false, true, true, false]));"
    table = {"package": "flags", "git": tmp_path.as_uri(), "features": ["extra"]}
    fk.load(source=SAXPY.read_text() + check, dependencies={"renamed": table})
    assert "ferrokern: compiled flags\n" in capfd.readouterr().err
    fk.load(source=SAXPY.read_text() + check + "\n", dependencies={"renamed": table})
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize(
    ("dependencies", "error", "words"),
    [
        (["sha2"], TypeError, ["dependencies", "version"]),
        ({"sha2": 0.1}, ValueError, ["sha2", "version"]),
        ({"sha2": None}, ValueError, ["dependencies", "null"]),
        ({"mine": {"path": "."}}, ValueError, ["mine", "path", "folder"]),
        ({"sha2": '1"\n[patch]'}, fk.CompileError, ["version requirement", "sha2"]),
    ],
)
def test_wrong_dependencies_are_refused(dependencies, error, words):
    with refused(error, *words):
        fk.load(source=SOURCE, dependencies=dependencies)


def test_a_path_takes_no_dependencies():
    with refused(ValueError, "source", "Cargo.toml"):
        fk.load(SAXPY, dependencies=SHA2)
