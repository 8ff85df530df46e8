"""`fk.load` of files, strings and crates, and what Python sees of the kernels."""

import hashlib
import inspect
import pickle
import pydoc
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import ferrokern as fk
from support import run_python

SAXPY = """
use ferrokern_std::prelude::*;

/// `a * x + y`.
#[kernel]
pub fn saxpy(a: f32, x: &[f32], y: &[f32], out: Output<f32>) {
    for (i, slot) in out {
        *slot = a.mul_add(x[i], y[i]);
    }
}
"""

FILES = {
    "affine.rs": """\
//! An inner doc comment, and an attribute, must come first in a crate.
#![allow(dead_code)]

use ferrokern_std::prelude::*;

mod constants;
mod more;

/// Multiplies by three, then adds seven.
///
/// Déjà vu: a \\ backslash.
#[kernel]
pub fn affine(values: &[i32], out: Output<i32>) {
    for (i, slot) in out {
        *slot = values[i] * constants::FACTOR + constants::offset::OFFSET;
    }
}

pub fn not_a_kernel() {}
""",
    "constants.rs": "pub mod offset;\n\npub const FACTOR: i32 = 3;\n",
    "constants/offset.rs": 'pub const OFFSET: i32 = include!("../seven.txt");\n',
    "seven.txt": "7\n",
    "more/mod.rs": """\
use cuda_std::prelude::*;

#[kernel]
pub fn count_up(out: Output<u32>) {
    for (i, slot) in out {
        *slot = i as u32;
    }
}
""",
}

CRATE = {
    "Cargo.toml": """\
[package]
name = "hashing"
version = "0.1.0"
edition = "2024"

[dependencies]
ferrokern-std = "0.1"
sha2 = { version = "0.10", default-features = false }
""",
    "src/lib.rs": """\
#![no_std]

use ferrokern_std::prelude::*;
use sha2::{Digest, Sha256};

#[kernel]
pub fn sha256(messages: &[[u8; 80]], digests: Output<[u8; 32]>) {
    for (i, digest) in digests {
        *digest = Sha256::digest(messages[i]).into();
    }
}
""",
}


def write(folder, files, encoding="utf-8", newline="\n"):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding=encoding, newline=newline)
    return folder


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def affine_of_1_2(module, device):
    out = np.zeros(2, np.int32)
    module.affine(np.int32([1, 2]), out, device=device)
    return out.tolist()


@pytest.fixture
def affine(tmp_path):
    return write(tmp_path / "my kernels" / "é (v2)", FILES) / "affine.rs"


def test_a_string(device):
    x, out = np.arange(4, dtype=np.float32), np.empty(4, np.float32)
    assert fk.load(source=SAXPY).saxpy(2.0, x, x, out, device=device) is None
    assert out.tolist() == [0, 3, 6, 9]


@pytest.mark.parametrize("as_path", [str, lambda path: path], ids=["str", "Path"])
def test_a_file_with_mod_files(affine, as_path, device):
    assert affine_of_1_2(fk.load(as_path(affine)), device) == [10, 13]


def test_a_kernel_in_a_mod_file(affine, device):
    out = np.zeros(3, np.uint32)
    fk.load(affine).count_up(out, device=device)
    assert out.tolist() == [0, 1, 2]


def test_a_relative_path_outlives_the_working_directory(affine, device, monkeypatch, tmp_path):
    monkeypatch.chdir(affine.parent / "more")
    module = fk.load("../affine.rs")
    monkeypatch.chdir(tmp_path)
    assert affine_of_1_2(module, device) == [10, 13]


def test_a_module_keeps_the_text_that_was_loaded(tmp_path):
    # The code for the CPU is compiled late, and must still be that of the PTX.
    unseen = FILES | {"affine.rs": f"{FILES['affine.rs']}// {tmp_path}\n"}
    module = fk.load(write(tmp_path, unseen) / "affine.rs")
    write(tmp_path, {"seven.txt": "8\n"})
    assert affine_of_1_2(module, "cpu") == [10, 13]


def test_the_working_directory_is_neither_read_nor_written(tmp_path):
    other_project = {
        "Cargo.toml": "not a manifest",
        ".cargo/config.toml": '[build]\nrustflags = ["--no-such-flag"]\n',
        "ferrokern_std.rs": "not Rust",
    }
    before = contents(write(tmp_path, other_project))
    result = run_python(f"""
        import os, ferrokern as fk

        os.chdir({str(tmp_path)!r})
        print(fk.load(source={SAXPY + f"// {tmp_path}"!r}).saxpy.__name__)
    """)
    assert result.stdout == "saxpy\n"
    assert contents(tmp_path) == before


def test_files_saved_on_windows(tmp_path, device):
    module = fk.load(write(tmp_path, FILES, "utf-8-sig", "\r\n") / "affine.rs")
    assert affine_of_1_2(module, device) == [10, 13]
    assert "seven.\n\nDéjà vu" in module.affine.__doc__


def test_a_string_with_a_bom_and_crlf():
    module = fk.load(source="\ufeff" + SAXPY.lstrip().replace("\n", "\r\n"))
    assert module.saxpy.__doc__ == fk.load(source=SAXPY).saxpy.__doc__


@pytest.mark.parametrize("name", ["2 fast-kernels é (v1.0).rs", "@args.rs", "--version.rs"])
def test_a_file_may_have_any_name(name, tmp_path):
    # rustc would read its arguments from this file, if it took `@args.rs` for an option.
    write(tmp_path, {"args.rs": "--no-such-flag"})
    x, out = np.float32([1]), np.float32([0])
    fk.load(write(tmp_path, {name: SAXPY}) / name).saxpy(2.0, x, x, out, device="cpu")
    assert out.tolist() == [3]


def test_a_crate_with_a_dependency(tmp_path, device):
    folder = write(tmp_path / "my kernels" / "é (v2)", CRATE)
    before = contents(tmp_path)
    messages = np.random.default_rng(0).integers(0, 256, (70, 80), np.uint8)
    digests = np.zeros((70, 32), np.uint8)

    fk.load(folder).sha256(messages, digests, device=device)

    assert list(map(bytes, digests)) == [hashlib.sha256(row).digest() for row in messages]
    assert contents(tmp_path) == before


def affine_crate(folder, offset=7):
    # The comment makes the text new, so that the cache has no code for it yet.
    root = f"{FILES['affine.rs']}// {folder}\n".replace("#![allow", "#![no_std]\n#![allow")
    files = FILES | {"lib.rs": root, "seven.txt": f"{offset}\n"}
    sources = {
        f"src/{name}": text.replace("cuda_std", "ferrokern_std") for name, text in files.items()
    }
    return write(folder, CRATE | sources)


def test_a_pickled_crate_takes_its_files_along(tmp_path):
    folder = affine_crate(tmp_path / "crate")
    stored = pickle.dumps(fk.load(folder))
    shutil.rmtree(folder)
    assert affine_of_1_2(pickle.loads(stored), "cpu") == [10, 13]


def test_crates_of_one_name_are_kept_apart(tmp_path):
    folders = [affine_crate(tmp_path / name, offset) for name, offset in [("a", 7), ("b", 8)]]
    assert [affine_of_1_2(fk.load(folder), "cpu") for folder in folders] == [[10, 13], [11, 14]]


def test_a_crates_file_may_be_replaced_by_an_older_one(tmp_path):
    # As by `mv`, `rsync` or `tar`. Cargo, left alone, goes by the time.
    folder = affine_crate(write(tmp_path, {"backup.txt": "8\n"}) / "crate")
    assert affine_of_1_2(fk.load(folder), "cpu") == [10, 13]
    (tmp_path / "backup.txt").replace(folder / "src" / "seven.txt")
    assert affine_of_1_2(fk.load(folder), "cpu") == [11, 14]


def test_threads_may_race_to_a_first_launch(tmp_path):
    saxpy = fk.load(source=f"{SAXPY}// {tmp_path}").saxpy

    def launch(a):
        x, out = np.float32([1]), np.float32([0])
        saxpy(a, x, x, out, device="cpu")
        return out[0]

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(launch, range(4))) == [1, 2, 3, 4]


def test_min_arch_runs_on_every_device(device):
    x, out = np.float32([1]), np.float32([0])
    fk.load(source=SAXPY, min_arch="sm_80").saxpy(2.0, x, x, out, device=device)
    assert out.tolist() == [3]


@pytest.mark.parametrize("name", ["sm_70", "sm80", "hopper", ""])
def test_an_unknown_min_arch_lists_the_known_ones(name):
    with pytest.raises(ValueError, match=r"sm_75.*sm_90"):
        fk.load(source=SAXPY, min_arch=name)


def test_only_kernels_are_attributes(affine):
    module = fk.load(affine)
    assert [name for name in dir(module) if not name.startswith("_")] == ["affine", "count_up"]
    with pytest.raises(AttributeError, match="not_a_kernel"):
        _ = module.not_a_kernel


def test_help_shows_the_rust_signature_and_the_doc_comment(affine):
    text = pydoc.render_doc(fk.load(affine).affine, renderer=pydoc.plaintext)
    assert "affine(values: &[i32], out: Output<i32>)" in text
    assert "Multiplies by three, then adds seven." in text
    assert "Déjà vu: a \\ backslash." in text


def test_help_on_a_module_lists_its_kernels(affine):
    text = pydoc.render_doc(fk.load(affine), renderer=pydoc.plaintext)
    assert "affine(" in text
    assert "count_up(" in text


def test_inspect_sees_arguments_and_launch_keywords():
    parameters = inspect.signature(fk.load(source=SAXPY).saxpy).parameters.values()
    positional = [p.name for p in parameters if p.kind == p.POSITIONAL_OR_KEYWORD]
    keywords = {p.name: p.default for p in parameters if p.kind == p.KEYWORD_ONLY}
    assert positional == ["a", "x", "y", "out"]
    assert keywords == dict.fromkeys(["grid", "block", "shared_bytes", "stream", "device"])


def test_parameters_may_have_names_that_python_reserves():
    source = """
        use ferrokern_std::prelude::*;

        #[kernel]
        pub fn decay(lambda: f32, block: u32, r#in: &[f32], out: Output<f32>) {
            for (i, slot) in out {
                *slot = lambda * r#in[i] + block as f32;
            }
        }
    """
    decay, out = fk.load(source=source).decay, np.float32([0])
    decay(0.5, 1, np.float32([4]), out, block=32, device="cpu")
    assert out.tolist() == [3]
    assert len(inspect.signature(decay).parameters) == 4 + 5
    assert "lambda: f32" in pydoc.render_doc(decay, renderer=pydoc.plaintext)


@pytest.mark.parametrize("name", ["missing.rs", "missing.ptx", "missing"])
def test_a_missing_file(name, tmp_path):
    with pytest.raises(FileNotFoundError, match=name):
        fk.load(tmp_path / name)


def test_a_folder_that_is_no_crate(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"Cargo\.toml"):
        fk.load(tmp_path)


def test_a_file_in_utf_16_names_the_encoding_that_is_needed(tmp_path):
    write(tmp_path, {"wide.rs": SAXPY}, "utf-16")
    with pytest.raises((ValueError, fk.CompileError), match=r"(?is)wide\.rs.*utf-8"):
        fk.load(tmp_path / "wide.rs")


@pytest.mark.parametrize(
    "arguments", [{}, {"path": "saxpy.rs", "source": SAXPY}, {"path": 3}, {"source": 3}]
)
def test_it_takes_one_path_or_one_source(arguments):
    with pytest.raises(TypeError):
        fk.load(**arguments)
