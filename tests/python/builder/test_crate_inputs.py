"""Whatever a kernel crate's build reads, a change to it gives the new kernel."""

import os
import pickle
import re
import shutil
import subprocess

import numpy as np
import pytest

import ferrokern as fk
from support import run_python

MANIFEST = """\
[package]
name = "tiles"
version = "0.1.0"
edition = "2024"

[dependencies]
ferrokern-std = "0.1"
"""

KERNEL = """\
use ferrokern_std::prelude::*;

#[kernel]
pub fn fill(out: Output<u32>) {
    for (_, slot) in out {
        *slot = 77000 + VALUE;
    }
}
"""

GENERATED = 'include!(concat!(env!("OUT_DIR"), "/value.rs"))'
FROM_ENV = 'match u32::from_str_radix(env!("TILE"), 10) { Ok(tile) => tile, _ => 0 }'
READ_TILE = 'std::env::var("TILE").unwrap()'
READ_FILE = 'std::fs::read_to_string("tile.txt").unwrap()'
COUNT_TABLES = 'std::fs::read_dir("tables").unwrap().count().to_string()'
CONFIG = ".cargo/config.toml"


def script(value, *instructions):
    """A build.rs that prints `instructions`, and generates the text that `value` gives."""
    prints = "".join(f'println!("{instruction}");' for instruction in instructions)
    write = f'std::fs::write(std::env::var("OUT_DIR").unwrap() + "/value.rs", {value}).unwrap();'
    return f"fn main() {{ {prints} {write} }}"


def write(folder, files):
    """Each file gets the same time, long ago, so that only its contents tell that it is new."""
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
        os.utime(folder / name, (1e9, 1e9))
    return folder


@pytest.fixture
def crate(tmp_path):
    def make(value, files):
        # The comment makes the text new, so that the cache has no code for it yet.
        root = f"{KERNEL}const VALUE: u32 = {value};\n// {tmp_path}\n"
        folder = tmp_path / "project" / "é (v2)"
        return write(folder, {"Cargo.toml": MANIFEST, "src/lib.rs": root} | files)

    return make


def in_ptx(folder):
    (value,) = set(re.findall(r"\b77(\d\d\d)\b", fk.load(folder).fill.ptx))
    return int(value)


def on_cpu(module):
    out = np.zeros(1, np.uint32)
    module.fill(out, device="cpu")
    return int(out[0]) - 77000


def without_rust(load, **env):
    """The value on `cpu`, in a process with no compiler, or `None` if it needed one."""
    program = f"""
        import pickle, numpy as np, ferrokern as fk

        try:
            out = np.zeros(1, np.uint32)
            {load}.fill(out, device="cpu")
            print(out[0] - 77000)
        except fk.CompileError as error:
            assert "rustup toolchain install" in str(error), error
    """
    output = run_python(program, PATH=os.devnull, **env).stdout
    return int(output) if output else None


class TestBuildScripts:
    def test_a_variable(self, crate, monkeypatch):
        folder = crate(
            GENERATED, {"build.rs": script(READ_TILE, "cargo:rerun-if-env-changed=TILE")}
        )
        monkeypatch.setenv("TILE", "16")
        first = fk.load(folder)
        monkeypatch.setenv("TILE", "32")
        assert (in_ptx(folder), on_cpu(fk.load(folder))) == (32, 32)
        # The code for the CPU is compiled only now, and must still be that of the PTX.
        monkeypatch.delenv("TILE")
        assert on_cpu(pickle.loads(pickle.dumps(first))) == on_cpu(first) == 16

    @pytest.mark.parametrize(
        "lines", [["cargo::rerun-if-changed=tile.txt"], []], ids=["named", "not"]
    )
    def test_a_file_that_is_replaced_by_an_older_one(self, crate, lines):
        folder = crate(GENERATED, {"build.rs": script(READ_FILE, *lines), "tile.txt": "16"})
        assert on_cpu(fk.load(folder)) == 16
        write(folder, {"tile.txt": "32"})
        assert (in_ptx(folder), on_cpu(fk.load(folder))) == (32, 32)

    def test_a_folder(self, crate):
        build = script(COUNT_TABLES, "cargo::rerun-if-changed=tables")
        folder = crate(GENERATED, {"build.rs": build, "tables/a": ""})
        first = fk.load(folder)
        os.utime(write(folder, {"tables/b": ""}) / "tables", (1e9, 1e9))
        assert (in_ptx(folder), on_cpu(first)) == (2, 1)

    def test_a_missing_file_runs_it_every_time(self, crate, monkeypatch):
        folder = crate(GENERATED, {"build.rs": script(READ_TILE, "cargo::rerun-if-changed=never")})
        monkeypatch.setenv("TILE", "16")
        assert in_ptx(folder) == 16
        monkeypatch.setenv("TILE", "32")
        assert on_cpu(fk.load(folder)) == in_ptx(folder) == 32
        assert without_rust(f"fk.load({str(folder)!r})") == 32

    def test_that_of_a_path_dependency(self, crate, monkeypatch):
        lines = ["cargo::rerun-if-changed=tile.txt", "cargo::rerun-if-env-changed=TILE"]
        folder = crate(
            "sizes::VALUE",
            {
                "Cargo.toml": MANIFEST + 'sizes = { path = "../sizes" }\n',
                "../sizes/Cargo.toml": MANIFEST.replace("tiles", "sizes"),
                "../sizes/src/lib.rs": f"#![no_std]\npub const VALUE: u32 = {GENERATED};",
                "../sizes/build.rs": script(f'{READ_FILE} + "+" + &{READ_TILE}', *lines),
                "../sizes/tile.txt": "100",
            },
        )
        monkeypatch.setenv("TILE", "1")
        assert in_ptx(folder) == 101
        assert in_ptx(write(folder, {"../sizes/tile.txt": "200"})) == 201
        monkeypatch.setenv("TILE", "2")
        assert in_ptx(folder) == 202

    def test_a_new_one(self, crate):
        folder = crate("cfg!(wide) as u32", {})
        assert in_ptx(folder) == 0
        build = 'fn main() { println!("cargo::rustc-cfg=wide") }'
        assert in_ptx(write(folder, {"build.rs": build})) == 1

    def test_a_copy_of_the_crate_reads_its_own_files(self, crate, tmp_path):
        read = READ_FILE.replace('"tile.txt"', 'concat!(env!("CARGO_MANIFEST_DIR"), "/tile.txt")')
        folder = crate(GENERATED, {"build.rs": script(read), "tile.txt": "16"})
        copy = write(shutil.copytree(folder, tmp_path / "copy"), {"tile.txt": "32"})
        assert [in_ptx(folder), in_ptx(copy)] == [16, 32]

    def test_it_does_not_run_again_for_an_edit_elsewhere(self, crate, tmp_path):
        file = f'"{tmp_path}/runs"'
        count = f"""{{
            let runs = std::fs::read_to_string({file}).unwrap_or_default() + "x";
            std::fs::write({file}, &runs).unwrap();
            runs.len().to_string()
        }}"""
        build = script(count, "cargo::rerun-if-changed=build.rs")
        folder = crate(
            f'{GENERATED} + include!("more.rs")', {"build.rs": build, "src/more.rs": "10"}
        )
        assert in_ptx(folder) == 11
        assert in_ptx(write(folder, {"src/more.rs": "20"})) == 21


class TestSources:
    def test_bytes_behind_a_link_that_gets_another_target(self, crate):
        folder = crate('include_bytes!("tile")[0] as u32', {"src/a": "\x10", "src/b": "\x20"})
        for name, value in [("a", 16), ("b", 32)]:
            (folder / "src/tile").unlink(missing_ok=True)
            (folder / "src/tile").symlink_to(name)
            assert in_ptx(folder) == value

    def test_a_copy_that_names_a_file_of_the_original(self, crate, tmp_path):
        path = tmp_path / "project" / "tile.txt"
        folder = crate(f'include!("{path}")', {"../tile.txt": "16"})
        first = fk.load(folder)
        copy = shutil.copytree(folder.parent, tmp_path / "copy") / folder.name
        write(folder, {"../tile.txt": "32"})
        assert in_ptx(copy) == 32
        with pytest.raises(ValueError, match=r"tile\.txt has changed .* load them again"):
            on_cpu(first)

    def test_a_single_file_keeps_the_variable_that_it_was_loaded_with(self, monkeypatch, tmp_path):
        source = f"{KERNEL}const VALUE: u32 = {FROM_ENV}; // {tmp_path}"
        monkeypatch.setenv("TILE", "16")
        first = fk.load(source=source)
        monkeypatch.setenv("TILE", "32")
        assert [on_cpu(first), on_cpu(fk.load(source=source))] == [16, 32]


class TestConfiguration:
    @pytest.mark.parametrize("file", [CONFIG, f"../{CONFIG}"], ids=["own", "above"])
    def test_a_variable(self, crate, file):
        folder = crate(FROM_ENV, {file: '[env]\nTILE = "16"\n'})
        first = fk.load(folder)
        assert in_ptx(write(folder, {file: '[env]\nTILE = "32"\n'})) == 32
        assert on_cpu(first) == 16

    def test_a_variable_for_a_build_script_that_does_not_name_it(self, crate):
        files = {CONFIG: 'include = ["more.toml"]', ".cargo/more.toml": 'env.TILE = "16"'}
        folder = crate(GENERATED, files | {"build.rs": script(READ_TILE)})
        assert in_ptx(folder) == 16
        assert in_ptx(write(folder, {".cargo/more.toml": 'env.TILE = "32"'})) == 32

    def test_a_variable_from_above_for_a_build_script_that_names_it(self, crate):
        build = script(READ_TILE, "cargo::rerun-if-env-changed=TILE")
        folder = crate(GENERATED, {"build.rs": build, f"../{CONFIG}": 'env.TILE = "16"'})
        assert in_ptx(folder) == 16
        assert in_ptx(write(folder, {f"../{CONFIG}": 'env.TILE = "32"'})) == 32

    def test_a_new_file_with_a_patch(self, crate):
        sizes = MANIFEST.replace("tiles", "sizes")
        files = {"Cargo.toml": MANIFEST + 'sizes = "0.1"\n'}
        for name, value in [("a", 16), ("b", 32)]:
            files[f"../{name}/Cargo.toml"] = sizes
            files[f"../{name}/src/lib.rs"] = f"#![no_std]\npub const VALUE: u32 = {value};"
        folder = crate("sizes::VALUE", files | {f"../{CONFIG}": 'patch.crates-io.sizes.path = "a"'})
        assert in_ptx(folder) == 16
        assert in_ptx(write(folder, {CONFIG: 'patch.crates-io.sizes.path = "../b"'})) == 32

    def test_cfg_flags_count_and_what_is_for_other_builds_does_not(self, crate, tmp_path):
        settings = f"""
            [build]
            rustflags = ["--no-such-flag", "--cfg", "wide"]
            build-dir = "{tmp_path}/elsewhere"
            target = "wasm32-unknown-unknown"
            [unstable]
            build-std = ["core"]
        """
        assert in_ptx(crate("cfg!(wide) as u32", {CONFIG: settings})) == 1
        assert not (tmp_path / "elsewhere").exists()

    def test_that_of_the_working_directory_does_not_reach_the_code(
        self, crate, monkeypatch, tmp_path
    ):
        monkeypatch.chdir(write(tmp_path / "other", {CONFIG: 'env.TILE = "16"'}))
        assert in_ptx(crate('option_env!("TILE").is_some() as u32', {})) == 0

    def test_a_broken_file_is_named(self, crate):
        with pytest.raises(fk.CompileError, match=r"\.cargo/config\.toml"):
            fk.load(crate("1", {CONFIG: "[env"}))


def test_a_filled_cache_serves_another_folder_without_rust(crate, tmp_path):
    files = {
        "build.rs": script(f'{READ_FILE} + "+" + &std::fs::read_to_string({READ_TILE}).unwrap()'),
        "tile.txt": "100",
        "more.txt": "1",
        CONFIG: 'env.TILE = { value = "more.txt", relative = true }',
        # Neither of these changes the code, so the other machine needs neither.
        f"../{CONFIG}": 'env.CUDA_LIBRARY_PATH = "/"\nnet.retry = 5',
        "target/debug/output": "",
    }
    module = fk.load(folder := crate(GENERATED, files))
    assert on_cpu(module) == 101
    copy = shutil.copytree(folder, tmp_path / "copy", ignore=shutil.ignore_patterns("target"))
    shutil.rmtree(folder.parent)
    load, home = f"fk.load({str(copy)!r})", {"CARGO_HOME": tmp_path / "nothing"}
    assert without_rust(load, **home) == 101
    assert without_rust(f"pickle.loads({pickle.dumps(module)!r})", **home) == 101
    write(copy, {"more.txt": "2"})
    assert without_rust(load, **home) is None


def test_a_pickle_that_holds_only_files_still_runs(crate):
    # The first release stored nothing else.
    folder = crate(GENERATED, {"build.rs": script(READ_FILE), "tile.txt": "16"})
    restore, (_, name, ptx, _) = fk.load(folder).__reduce__()
    names = ["Cargo.toml", "src/lib.rs", "build.rs", "tile.txt"]
    files = [(name, (folder / name).read_bytes()) for name in names]
    shutil.rmtree(folder)
    assert on_cpu(restore(1, name, ptx, files)) == 16


class TestDownloads:
    def test_a_package_is_fetched_once_and_its_origin_never_asked_again(self, crate, tmp_path):
        manifest = '[package]\nname = "tile"\nversion = "0.1.0"\nedition = "2024"\n'
        files = {"Cargo.toml": manifest, "src/lib.rs": "#![no_std]\npub const TILE: u32 = 16;\n"}
        origin = write(tmp_path / "origin", files)
        git = ["git", "-C", origin, "-c", "user.name=test", "-c", "user.email=test@localhost"]
        for command in ["init"], ["add", "."], ["commit", "--message=Add the tile"]:
            subprocess.run([*git, *command], check=True, capture_output=True)
        uses_it = {"Cargo.toml": f'{MANIFEST}tile = {{ git = "{origin.as_uri()}" }}\n'}
        folder = crate("tile::TILE", uses_it)
        assert in_ptx(folder) == 16

        # The copy has no lock file, so Cargo on its own would look for a newer commit.
        shutil.rmtree(origin)
        copy = shutil.copytree(crate("tile::TILE + 1", uses_it), tmp_path / "copy")
        assert in_ptx(copy) == 17

    def test_a_failed_build_runs_once_whatever_its_message(self, crate, tmp_path):
        log = tmp_path / "runs"
        build = f"""fn main() {{
            let runs = std::fs::read_to_string("{log}").unwrap_or_default();
            std::fs::write("{log}", runs + "x").unwrap();
            panic!("the licence server is offline");
        }}"""
        with pytest.raises(fk.CompileError, match="the licence server is offline"):
            fk.load(crate("1", {"build.rs": build}))
        assert log.read_text() == "x"
