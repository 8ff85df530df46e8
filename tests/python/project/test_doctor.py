"""`ferrokern doctor` and `ferrokern setup`, on machines that lack one thing or another."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from ferrokern import _native
from support.driver import UNSET
from support.kernels import KERNELS

needs_rust = pytest.mark.skipif(not shutil.which("rustc"), reason="Rust is not installed")


def ferrokern(*arguments, **env):
    variables = {name: str(v) for name, v in (os.environ | UNSET | env).items() if v is not None}
    command = [sys.executable, "-m", "ferrokern", *map(str, arguments)]
    done = subprocess.run(command, env=variables, capture_output=True, text=True, timeout=280)
    assert "Traceback" not in done.stderr
    return done


def doctor(**env):
    """Its status, and each subject's state and text. Of several GPUs, the last one counts."""
    done = ferrokern("doctor", **env)
    findings = re.findall(r"^(\w+) +(.{11})(.*(?:\n .*)*)", done.stdout, re.MULTILINE)
    report = {subject.strip(): f"{state} {text}" for state, subject, text in findings}
    assert done.returncode == any(text.startswith("FAULT") for text in report.values())
    return done.returncode, report


def add_program(folder, name, script):
    (folder / name).write_text(f"#!/bin/sh\n{script}\n")
    (folder / name).chmod(0o755)


class TestDoctor:
    def test_it_runs_a_kernel(self, device):
        status, report = doctor(FERROKERN_DEVICE=device)
        assert status == 0
        assert report.keys() >= {"ferrokern", "driver", "GPU", "Rust", "C linker", "cache"}
        assert report["built-in"].startswith(f"ok fk.add ran on {device}")

    def test_a_driver_without_gpus_is_no_fault(self, mock_driver):
        status, report = doctor(LD_LIBRARY_PATH=mock_driver, cuInit=100)
        assert (status, report["driver"]) == (0, "ok for CUDA 11.8")
        assert re.match(r"missing none.*\n.*fix: .*CUDA_VISIBLE_DEVICES", report["GPU"])

    def test_nor_is_a_toolkits_stub(self, mock_driver):
        status, report = doctor(LD_LIBRARY_PATH=mock_driver, cuInit=34)
        assert status == 0
        assert re.match(r"missing .*stub.*\n.*fix: .*install NVIDIA's driver", report["driver"])

    def test_nor_is_an_old_gpu(self, mock_driver):
        status, report = doctor(LD_LIBRARY_PATH=mock_driver, CUDA=12040, ARCH=61)
        assert status == 0
        assert re.match(r"missing .*sm_61.*sm_75", report["GPU"])

    def test_nor_is_a_machine_without_compilers(self, tmp_path):
        status, report = doctor(PATH=tmp_path, FERROKERN_CACHE_DIR=tmp_path / "cache")
        assert status == 0
        assert "install rustup" in report["Rust"]
        assert "rustup toolchain install 1.95.0" in report["Rust"]
        assert "fix: install gcc" in report["C linker"]
        assert "fix: ferrokern setup" in report["set-up"]
        assert report["built-in"].startswith("ok")
        assert list(tmp_path.iterdir()) == []

    @pytest.mark.parametrize(
        ("setting", "subject", "words"),
        [
            ({"cuInit": 803}, "driver", r"803\)\n.*fix: restart"),
            ({"CUDA": 11080}, "driver", r"CUDA 11\.8.*\n.*fix: .*525"),
            ({"cuDevicePrimaryCtxRetain": 46}, "GPU", r"cuda:1.*46\)\n.*fix: .*nvidia-smi"),
            ({"cuModuleLoadDataEx": 222}, "built-in", "the stand-in's log"),
            # The stand-in's kernels do nothing.
            ({}, "built-in", "wrong result on cuda:0"),
            ({"GPUS": 0, "FERROKERN_DEVICE": "cuda"}, "built-in", "fix: unset FERROKERN_DEVICE"),
            ({"FERROKERN_DEBUG": "yes"}, "built-in", r"FERROKERN_DEBUG.*\n.*fix: correct"),
        ],
        ids=str,
    )
    def test_a_fault_has_its_fix(self, mock_driver, setting, subject, words):
        status, report = doctor(**{"LD_LIBRARY_PATH": mock_driver, "CUDA": 12040, **setting})
        assert status == 1
        assert report[subject].startswith("FAULT")
        assert re.search(words, report[subject])

    def test_it_describes_each_gpu(self, mock_driver):
        output = ferrokern("doctor", LD_LIBRARY_PATH=mock_driver, CUDA=13000).stdout
        assert re.findall(r"(cuda:\d), Stand-in \(sm_90, CUDA 13.0\)", output) == [
            "cuda:0",
            "cuda:1",
        ]

    def test_a_cache_that_cannot_be_made(self, tmp_path):
        (tmp_path / "file").touch()
        status, report = doctor(FERROKERN_CACHE_DIR=tmp_path / "file" / "cache")
        assert status == 1
        assert re.match(r"FAULT .*\n.*fix: set FERROKERN_CACHE_DIR", report["cache"])


class TestRustupsProxy:
    """Running it, or `rustup --version`, installs the toolchain that the current folder names."""

    @pytest.fixture
    def log(self, tmp_path):
        log = tmp_path / "log"
        log.touch()
        add_program(tmp_path, "rustc", f"echo \"rustc $*\" >> '{log}'")
        script = f"""case "$*" in
            "run stable rustc --version") echo "rustc $STABLE (stand-in)" ;;
            "run stable rustc --print=sysroot") echo /stable ;;
            "toolchain list") echo nightly; echo "stable (default)" ;;
            run*) exit 1 ;;
            *) echo "rustup $*" >> '{log}'; exit 1 ;;
        esac"""
        add_program(tmp_path, "rustup", script)
        return log

    @pytest.mark.parametrize(
        ("stable", "words"),
        [("1.96.0", "missing 1.95.0 was not"), ("1.95.0", "ok 1.95.0, in /stable")],
    )
    def test_doctor_does_not_run_it(self, stable, words, log, tmp_path):
        _, report = doctor(PATH=tmp_path, FERROKERN_CACHE_DIR=tmp_path / "cache", STABLE=stable)
        assert report["Rust"].startswith(words)
        assert log.read_text() == ""

    def test_setup_asks_only_for_the_pinned_compiler(self, log, tmp_path):
        ferrokern("setup", PATH=tmp_path, STABLE="1.96.0")
        (command,) = log.read_text().splitlines()
        assert command.startswith("rustup toolchain install 1.95.0 ")


def test_a_process_looks_for_rust_again_only_after_a_change(tmp_path, monkeypatch):
    programs, log = tmp_path / "bin", tmp_path / "log"
    programs.mkdir()

    def install(version):
        answers = f'--version) echo "rustc {version} (mock)" ;; *) echo "{tmp_path}" ;;'
        add_program(tmp_path, "rustc", f'echo "$1" >> "{log}"; case "$1" in {answers} esac')
        (tmp_path / "rustc").replace(programs / "rustc")

    install("1.95.0")
    monkeypatch.setenv("PATH", str(programs))
    assert [str(_native.Tools().rust) for _ in range(2)] == [str(tmp_path)] * 2
    assert log.read_text().count("--version") == 1
    install("1.96.0")
    assert _native.Tools().rust is None
    install("1.95.0")
    assert _native.Tools().rust is not None
    monkeypatch.setenv("PATH", os.devnull)
    assert _native.Tools().rust is None


class TestSetup:
    @needs_rust
    def test_it_leaves_nothing_for_the_first_compile(self, tmp_path, monkeypatch, toolchain):
        # None of this is for the device library, which every later compile shares.
        (tmp_path / ".cargo").mkdir()
        (tmp_path / ".cargo" / "config.toml").write_text(
            f'build.build-dir = "{tmp_path}/elsewhere"\nunstable.build-std = ["core"]\n'
        )
        monkeypatch.chdir(tmp_path)
        cache, tools = {"FERROKERN_CACHE_DIR": tmp_path / "cache"}, tmp_path / "cache" / "toolchain"
        # The link step and `core` are slow to compile, and the same code has filled the real cache.
        # So a lock that cannot be taken shows that `setup` goes to make each, and then it is lent.
        for kind in "linker-", "sysroot-":
            entries = [entry for entry in toolchain.glob(f"{kind}*") if entry.is_dir()]
            for entry in entries:
                (tools / f"{entry.name}.lock").mkdir(parents=True)
            stopped = ferrokern("setup", **cache)
            assert stopped.returncode == 1
            assert str(tools / kind) in stopped.stderr
            for entry in entries:
                (tools / entry.name).symlink_to(entry)

        first, second = ferrokern("setup", **cache), ferrokern("setup", **cache)
        assert (first.returncode, second.returncode) == (0, 0), first.stderr
        assert "one-time set-up" in first.stderr
        assert second.stderr == ""

        built = ferrokern("build", KERNELS / "saxpy.rs", "-o", tmp_path / "saxpy.ptx", **cache)
        assert (built.returncode, built.stderr) == (0, "")
        status, report = doctor(**cache)
        assert (status, report["set-up"]) == (0, "ok done")
        assert report["fk.load"].startswith("ok")

        status, report = doctor(**cache, FERROKERN_COMPILE_TIMEOUT="soon")
        assert status == 1
        assert "FERROKERN_COMPILE_TIMEOUT" in report["fk.load"]

        for entry in list(filter(Path.is_symlink, tools.glob("linker-*"))):
            entry.unlink()
            entry.mkdir()
            (entry / "link").touch(0o755)
            (entry / "link").write_text("damaged")
        status, report = doctor(**cache)
        assert status == 1
        assert "delete the cache's folder" in report["fk.load"]

    def test_without_rustup_it_gives_the_command(self, tmp_path):
        done = ferrokern("setup", PATH=tmp_path)
        assert done.returncode == 1
        assert "rustup toolchain install 1.95.0" in done.stderr

    def test_it_asks_rustup_for_the_pinned_compiler(self, tmp_path):
        script = 'if [ "$1" = toolchain ]; then echo "offline: $*" >&2; fi; [ "$1" = --version ]'
        add_program(tmp_path, "rustup", script)
        done = ferrokern("setup", PATH=tmp_path)
        assert done.returncode == 1
        assert "offline: toolchain install 1.95.0 --profile=minimal" in done.stderr
