"""The check of the layers passes on this repository, and fails on each kind of violation."""

import subprocess
import sys
from pathlib import Path

import pytest

REPOSITORY = Path(__file__).parents[3]
SCRIPT = REPOSITORY / ".ci/check_layers.py"

pytestmark = pytest.mark.skipif(not SCRIPT.exists(), reason="needs a checkout of the repository")

SOUND = {
    "host/lib.rs": "mod base;\nmod runtime;\npub use runtime::Stream;\n",
    "host/base/mod.rs": "mod error;\npub use error::Error;\n",
    "host/base/error.rs": '// crate::runtime::Stream\npub struct Error("crate::runtime::X");\n',
    "host/runtime/mod.rs": "mod array;\nmod stream;\npub use array::*;\npub use stream::Stream;\n",
    "host/runtime/stream.rs": "use crate::base::Error;\npub struct Stream;\n",
    "host/runtime/array.rs": (
        "use super::Stream;\nuse crate::base::Error;\npub struct Array;\n"
        "impl Error {\n    pub fn on_stream(&self) {}\n    pub fn latest() {}\n}\n"
    ),
    "python/ferrokern/__init__.py": "from ferrokern._high import run\n",
    "python/ferrokern/_high.py": "from ferrokern import _low\n",
    "python/ferrokern/_low.py": "from ferrokern import _native\n",
    "python/ferrokern/_native.pyi": "",
    "python/src/high.rs": "use crate::low::Low;\n",
    "python/src/low.rs": "pub struct Low;\n",
    "python/src/lib.rs": '#[pyclass(module = "ferrokern")]\nfn f() { py.import("numpy"); }\n',
}

UPWARDS = "base imports runtime"
RUST_CYCLE = "runtime::stream imports runtime::array"
NATIVE = "the native module imports ferrokern._high"


def check(repository):
    return subprocess.run([sys.executable, SCRIPT, repository], capture_output=True, text=True)


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def test_this_repository_and_the_small_one_pass(tmp_path):
    for repository in [REPOSITORY, write(tmp_path, SOUND)]:
        outcome = check(repository)
        assert (outcome.returncode, outcome.stderr) == (0, "")


@pytest.mark.parametrize(
    ("file", "addition", "complaint"),
    [
        ("host/base/error.rs", "use crate::{base::X, runtime::{Stream as S}};", UPWARDS),
        ("host/base/error.rs", "fn f() { super::super::runtime::g() }", UPWARDS),
        ("host/base/error.rs", "fn f(error: Error) { error.on_stream() }", UPWARDS),
        ("host/base/error.rs", "fn f() { Error::latest() }", UPWARDS),
        ("host/base/error.rs", "use crate::Stream;", "`Stream` comes from the crate root"),
        ("host/stray.rs", "", "it is in none of the layers"),
        ("host/runtime/stream.rs", "use super::array::Array;", RUST_CYCLE),
        ("host/runtime/stream.rs", "use crate::runtime::Array;", RUST_CYCLE),
        ("host/runtime/stream.rs", "mod inner { use super::super::Array; }", RUST_CYCLE),
        ("python/ferrokern/_low.py", "import ferrokern", "_low imports ferrokern"),
        (
            "python/ferrokern/_low.py",
            "def f():\n    from . import _high",
            "imports ferrokern._high",
        ),
        ("python/ferrokern/_low.py", "import_module('ferrokern._high')", "imports ferrokern._high"),
        ("python/src/low.rs", "fn f() { crate::high::g() }", "low imports high"),
        ("python/src/lib.rs", 'fn g() { imported!(\nx.py(), "ferrokern._high", "f") }', NATIVE),
        ("python/src/lib.rs", 'fn g() { py.import("ferrokern._high") }', NATIVE),
    ],
)
def test_a_violation_fails_and_names_its_file(tmp_path, file, addition, complaint):
    outcome = check(write(tmp_path, SOUND | {file: SOUND.get(file, "") + addition}))
    assert outcome.returncode == 1
    assert complaint in outcome.stderr
    assert f"{file}:" in outcome.stderr
