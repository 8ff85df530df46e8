"""The rows that benches/ adds for users' kernels, calls on tensors, compiling and starting up."""

import json
import os
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest

import ferrokern as fk
from benches import compiling, startup, user_kernels
from benches.__main__ import main
from benches.rows import all_rows, first_call_rows
from benches.tensor_calls import TRITON, tensor_rows
from support.bench import each_peer, measure
from support.devices import on_gpu_kernels

TENSOR_CALLS = {row.id: row for row in tensor_rows(quick=True)}


# Every row that `cpu` has also runs on `sim`, or in `ferrokern bench`.
@on_gpu_kernels
def test_a_quick_run_reports_every_row(device, tmp_path, capsys):
    path = tmp_path / "bench.json"
    status = main(["--quick", "--device", device, "--json", str(path)])
    table = capsys.readouterr().out
    assert status == 0, table
    report = json.loads(path.read_text())
    assert [row["id"] for row in report["rows"]] == [row.id for row in all_rows(device, quick=True)]
    for row in report["rows"]:
        must_compile = row["id"] in ("compile", "compile-long", "cache-hit")
        assert row["check"] == ("skipped" if must_compile and not shutil.which("rustc") else "ok")
        assert (row["target"], row["limit"], row["met"]) == (None, None, None)
        assert row["work"] in table
    assert "target" not in table


@pytest.mark.parametrize("name", ["cpu", "cuda:0"])
def test_ids_are_unique_and_the_same_at_every_size(name):
    full, quick = ([row.id for row in all_rows(name, quick)] for quick in (False, True))
    assert full == quick == list(dict.fromkeys(full))


def on_any_device(row):
    """Triton needs a GPU, so PyTorch's own operations take its place."""
    if row.peer != TRITON:
        return row
    factor = user_kernels.SAXPY_FACTOR
    return replace(row, theirs=lambda x, y: lambda: (factor * x.double() + y).float())


@pytest.mark.parametrize("name", TENSOR_CALLS)
def test_a_call_on_tensors_is_checked_and_timed_against_its_peer(name, place):
    row = TENSOR_CALLS[name] if place == "cuda" else on_any_device(TENSOR_CALLS[name])
    result = measure(row, "PyTorch", device=place)
    assert (result.check, result.notes, list(result.peers)) == ("ok", [], [row.peer])


@pytest.mark.parametrize("name", TENSOR_CALLS)
def test_a_wrong_call_on_tensors_fails(name):
    row = on_any_device(TENSOR_CALLS[name])
    result = measure(replace(row, ours=lambda a, b: row.ours(a, b * 1.1)), "PyTorch")
    assert result.check == "failed"
    assert "elements are wrong" in result.notes[0]


def test_a_triton_kernel_with_a_wrong_result_is_left_out():
    row = replace(TENSOR_CALLS["tensor-kernel"], theirs=lambda x, y: lambda: x + y)
    result = measure(row, "PyTorch")
    assert (result.check, result.peers) == ("ok", {})
    assert result.notes[0].startswith("Triton is left out")


def test_without_pytorch_a_call_on_tensors_is_left_out():
    result = measure(TENSOR_CALLS["tensor-add"], "NumPy")
    assert (result.check, result.notes) == ("skipped", ["left out: it needs PyTorch"])


@each_peer
def test_a_closure_is_timed_against_pytorch_alone(peer):
    result = measure(user_kernels.fused_row(quick=True), peer)
    assert (result.check, result.notes) == ("ok", [])
    assert list(result.peers) == ([peer] if peer == "PyTorch" else [])


@each_peer
def test_a_wrong_closure_fails(peer, monkeypatch):
    monkeypatch.setattr(user_kernels, "FUSED", "|a, b, c| a * b + c")
    result = measure(user_kernels.fused_row(quick=True), peer)
    assert result.check == "failed"
    assert "elements are wrong" in result.notes[0]


def test_rows_that_compile_are_left_out_without_rust():
    arguments = ["--quick", "--device", "cpu", "--only", "compile", "cache-hit"]
    done = subprocess.run(
        [sys.executable, "-m", "benches", *arguments],
        cwd=Path(compiling.__file__).parents[1],
        env=os.environ | {"PATH": os.devnull},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout
    for name in ("compile", "cache-hit"):
        assert f"{name}: left out: it needs Rust (rustup toolchain install" in done.stdout


@pytest.fixture
def compiles_in_a_second(monkeypatch):
    kernel = SimpleNamespace(find_problem=lambda _: None, time_load=None)
    monkeypatch.setattr(compiling, "time_compiles", lambda _: (1.0, kernel))


@pytest.mark.usefixtures("compiles_in_a_second")
@pytest.mark.parametrize("missing", ["ninja", "nvcc"])
def test_a_compile_has_no_peer_without_its_tools(missing, monkeypatch, tmp_path, capsys):
    if missing != "ninja":
        (tmp_path / "ninja").touch(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr("torch.utils.cpp_extension.CUDA_HOME", str(tmp_path))
    assert main(["--device", "cpu", "--only", "compile"]) == 0
    assert f"compile: PyTorch is left out: load_inline needs {missing}" in capsys.readouterr().out


@pytest.mark.usefixtures("compiles_in_a_second")
@pytest.mark.parametrize(
    ("name", "seconds", "ending"),
    [
        ("compile", 45.0, "1000 45000 45.000 30.00 met"),
        ("compile", 20.0, "1000 20000 20.000 30.00 short"),
        ("cache-hit", 0.04, "40.0 25.000 20.00 met"),
        ("cache-hit", 0.06, "60.0 16.667 20.00 short"),
    ],
)
def test_a_missed_target_is_shown_and_is_no_error(name, seconds, ending, monkeypatch, capsys):
    monkeypatch.setattr(compiling, "why_no_load_inline", lambda: None)
    monkeypatch.setattr(compiling, "call_in_new_process", lambda *_, **__: seconds)
    assert main(["--device", "cpu", "--only", name]) == 0
    assert f" ms {ending} ok" in " ".join(capsys.readouterr().out.split())


def test_a_new_kernel_that_computes_something_else_fails(monkeypatch):
    monkeypatch.setattr(compiling.NewKernel, "load", lambda _: fk.load(source=user_kernels.SAXPY))
    assert compiling.NewKernel(offset=0).find_problem("cpu") is None
    assert compiling.NewKernel(offset=1).find_problem("cpu").startswith("1000 of 1000")


def test_a_wrong_result_in_a_new_process_raises():
    with pytest.raises(RuntimeError, match="the result is wrong"):
        startup.time_first_result("result = values * numpy.nan")


@pytest.mark.parametrize("row", first_call_rows(quick=True), ids=lambda row: row.id)
def test_a_first_call_is_timed_and_checked(row):
    result = measure(row)
    assert (result.check, result.unit) == ("ok", "ms")
