"""The benchmark and the demo: what they catch and report, never how fast anything is."""

import json
import os
import runpy
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import ferrokern as fk
from ferrokern import _bench
from ferrokern._bench import checks, compiling, libraries, machine, startup, timing, user_kernels
from ferrokern._bench.comparison import Comparison
from ferrokern._bench.libraries import NumPy, PyTorch
from ferrokern._bench.row import MILLISECONDS, OURS, Bench, Result
from ferrokern._bench.rows import add, first_call_rows, kernel_rows, matmul, rows_for
from ferrokern._bench.work import Work
from ferrokern._cli import main

DEMO = Path(__file__).parents[2] / "examples" / "demo.py"
ALL_COMPARISONS = [row for row in kernel_rows(quick=True) if isinstance(row, Comparison)]
BUILT_IN = [row for row in ALL_COMPARISONS if hasattr(fk, row.work.function)]
COMPARISONS = [row for row in BUILT_IN if not row.id.startswith("sweep-")]
USER_KERNELS = {row.id: row for row in ALL_COMPARISONS if row not in BUILT_IN}
each_comparison = pytest.mark.parametrize("row", COMPARISONS, ids=lambda row: row.id)


@pytest.fixture(params=["NumPy", "PyTorch"])
def peer(request):
    return NumPy() if request.param == "NumPy" else PyTorch("cpu")


def measure(row, *peers):
    return _bench.measure(row, Bench("cpu", peers, quick=True))


def damage(monkeypatch, function, change):
    """Makes `fk.<function>` apply `change` to the last element of its result."""
    real = getattr(fk, function)

    def damaged(*operands, **options):
        result = real(*operands, **options)
        last = (-1,) * result.ndim
        result[last] = change(result[last].item())
        return result

    monkeypatch.setattr(fk, function, damaged)


def test_a_quick_run_reports_every_row(device, tmp_path, capsys):
    path = tmp_path / "bench.json"
    status = main(["bench", "--quick", "--device", device, "--json", str(path)])
    table, progress = capsys.readouterr()
    assert status == 0, table
    report = json.loads(path.read_text())
    assert [row["id"] for row in report["rows"]] == [row.id for row in rows_for(device, quick=True)]
    for row in report["rows"]:
        must_compile = row["id"] in ("compile", "cache-hit")
        assert row["check"] == ("skipped" if must_compile and not shutil.which("rustc") else "ok")
        assert (row["target"], row["limit"], row["met"]) == (None, None, None)
        assert row["work"] in table
        assert row["id"] in progress
    assert "target" not in table
    assert report["version"] == fk.__version__
    assert {"card", "driver", "driver_version", "commit", "peers"} <= report.keys()


@each_comparison
def test_a_right_result_passes(row, peer):
    result = measure(row, peer)
    assert (result.check, result.notes) == ("ok", [])
    assert (peer.name in result.peers) == peer.supports(row.work)


@each_comparison
def test_one_wrong_element_fails(row, peer, monkeypatch):
    damage(monkeypatch, row.work.function, lambda value: value + 1 + abs(value) // 8)
    result = measure(row, peer)
    assert result.check == "failed"
    assert "1 of" in result.notes[0]


@each_comparison
def test_an_unwritten_out_fails(row, peer, monkeypatch):
    real = getattr(fk, row.work.function)
    monkeypatch.setattr(fk, row.work.function, lambda *x, out=None, **options: real(*x, **options))
    result = measure(row, peer)
    assert result.check == "failed"
    assert result.notes[0].startswith("with out=")


@pytest.mark.parametrize("function", ["add", "sum", "matmul"])
@pytest.mark.parametrize("value", [np.nan, np.inf, 1e6])
def test_a_wrong_or_nan_result_fails_the_command(function, value, monkeypatch, capsys):
    damage(monkeypatch, function, lambda _: value)
    assert main(["bench", "--quick", "--device", "cpu", "--only", f"{function}*"]) == 1
    assert "FAILED" in capsys.readouterr().out


@pytest.mark.parametrize("dtype", ["bfloat16", "float16", "float32", "float64", "int32"])
def test_one_term_missing_from_a_long_product_fails(dtype):
    work, referee = Work("matmul", dtype, [(16, 8192), (8192, 16)]), NumPy()
    operands = [referee.random(shape, dtype) for shape in work.shapes]
    a, b = map(referee.to_float64, operands)
    assert checks.find_problem(work, referee, operands, (a @ b).astype(dtype)) is None
    assert checks.find_problem(work, referee, operands, (a[:, 1:] @ b[1:]).astype(dtype))


def test_one_term_missing_from_a_long_sum_fails():
    work, referee = Work("sum", "float32", [(2**22,)]), NumPy()
    x = referee.random(work.shapes[0], "float32")
    x[0] = 0.1
    assert checks.find_problem(work, referee, [x], referee.adopt(fk.sum(x))) is None
    assert checks.find_problem(work, referee, [x], referee.adopt(fk.sum(x[1:])))


def test_every_piece_of_a_large_result_is_checked(peer, monkeypatch):
    monkeypatch.setattr(checks, "PIECE_ELEMENTS", 30)
    row = Comparison("add", add((10, 10), (10,)))
    assert measure(row, peer).check == "ok"
    damage(monkeypatch, "add", lambda _: np.nan)
    assert measure(row, peer).notes == ["1 of 100 elements are wrong or NaN"]


@pytest.mark.parametrize("name", ["saxpy", "fused"])
def test_a_user_kernel_is_timed_against_its_own_peer_alone(name, peer):
    result = measure(USER_KERNELS[name], peer)
    assert (result.check, result.notes) == ("ok", [])
    assert list(result.peers) == (["PyTorch"] if (name, peer.name) == ("fused", "PyTorch") else [])


@pytest.mark.parametrize(
    ("name", "constant", "wrong"),
    [("saxpy", "SAXPY_FACTOR", 2.500001), ("fused", "FUSED", "|a, b, c| a * b + c")],
)
def test_a_wrong_user_kernel_fails(name, constant, wrong, peer, monkeypatch):
    monkeypatch.setattr(user_kernels, constant, wrong)
    result = measure(USER_KERNELS[name], peer)
    assert result.check == "failed"
    assert "elements are wrong" in result.notes[0]


def test_the_cuda_saxpy_gets_a_thread_for_each_element():
    launches = []
    cupy = SimpleNamespace(
        empty_like=np.empty_like, RawKernel=lambda *_: lambda *launch: launches.append(launch)
    )
    x = np.ones(257, np.float32)
    user_kernels.Saxpy(x.shape).bind(cupy, [x, x])()
    ((grid, block, (a, *_, n)),) = launches
    assert (grid, block, a.dtype, n.dtype, n) == ((2,), (256,), np.float32, np.uint64, 257)


@pytest.mark.gpu
def test_the_cuda_saxpy_does_the_same_work():
    cupy, work = libraries.CuPy("cuda"), user_kernels.Saxpy((1000,))
    operands = [cupy.random(shape, work.dtype) for shape in work.shapes]
    assert checks.find_problem(work, cupy, operands, work.bind(cupy.module, operands)()) is None


def test_rows_that_compile_are_left_out_without_rust():
    arguments = ["bench", "--quick", "--device", "cpu", "--only", "compile", "cache-hit"]
    done = run_command(*arguments, env=os.environ | {"PATH": os.devnull})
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
    assert main(["bench", "--device", "cpu", "--only", "compile"]) == 0
    assert f"compile: PyTorch is left out: load_inline needs {missing}" in capsys.readouterr().out


@pytest.mark.usefixtures("compiles_in_a_second")
@pytest.mark.parametrize(
    ("name", "seconds", "ending"),
    [
        ("compile", 45.0, "1000 - 45000 45.000 30.00 met"),
        ("compile", 20.0, "1000 - 20000 20.000 30.00 short"),
        ("cache-hit", 0.04, "40.0 - - < 50 met"),
        ("cache-hit", 0.06, "60.0 - - < 50 short"),
    ],
)
def test_a_load_is_judged_against_its_target(name, seconds, ending, monkeypatch, capsys):
    monkeypatch.setattr(compiling, "why_no_load_inline", lambda: None)
    monkeypatch.setattr(compiling, "call_in_new_process", lambda *_, **__: seconds)
    assert main(["bench", "--device", "cpu", "--only", name]) == 0
    assert f" ms {ending} - ok" in " ".join(capsys.readouterr().out.split())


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


@pytest.mark.parametrize("broken", ["adopt", "synchronize"])
def test_a_peer_that_raises_is_left_out(broken, monkeypatch):
    torch = PyTorch("cpu")
    monkeypatch.setattr(torch, broken, lambda *_: 1 / 0)
    result = measure(COMPARISONS[0], NumPy(), torch)
    assert (result.check, list(result.peers)) == ("ok", ["NumPy"])
    assert result.notes == ["PyTorch is left out: ZeroDivisionError: division by zero"]


def test_an_error_of_ours_fails_its_row_alone(monkeypatch, capsys):
    monkeypatch.setattr(fk, "add", lambda *_: 1 / 0)
    assert main(["bench", "--quick", "--device", "cpu", "--only", "add", "sum"]) == 1
    lines = capsys.readouterr().out.splitlines()
    verdicts = [line.split()[-1] for line in lines if line.startswith(("add ", "sum "))]
    assert verdicts == ["FAILED", "ok"]


def test_bfloat16_is_left_out_when_nothing_can_make_it(monkeypatch):
    monkeypatch.setattr(libraries, "find_spec", lambda _: None)
    result = measure(Comparison("matmul", matmul("bfloat16", 8)), NumPy())
    assert result.check == "skipped"
    assert "ml_dtypes" in result.notes[0]


def test_a_missed_target_is_shown_and_is_no_error(monkeypatch, capsys):
    row = Comparison("add", add((8,), (8,)), target=1e9, schedule=timing.QUICK)
    monkeypatch.setattr(_bench, "rows_for", lambda *_: [row])
    assert main(["bench", "--device", "cpu"]) == 0
    assert " short - ok" in " ".join(capsys.readouterr().out.split())


def test_the_ratio_is_the_fastest_peers_time_over_ours():
    result = Result("id", "work", target=1.5, check="ok")
    result.record_times({OURS: 2.0, "slow": 8.0, "fast": 3.0}, MILLISECONDS)
    assert (result.ours, result.ratio, result.met) == (2000, 1.5, True)
    result.record_check("wrong")
    assert not result.met


def test_throughput_counts_each_byte_and_operation_once():
    assert add((4, 8), (8,)).throughput.amount == (32 + 8 + 32) * 4
    assert Work("sum", "float32", [(8, 4)], {"axis": 1}).throughput.amount == (32 + 8) * 4
    assert Work("matmul", "float16", [(2, 3), (3, 5)]).throughput.amount == 2 * 2 * 3 * 5


def test_contenders_take_turns_in_every_order():
    turns = []
    samplers = {name: lambda name=name: turns.append(name) or 1.0 for name in "abc"}
    timing.interleave(samplers, timing.Schedule(0, 6, 0), on_lost_peer=None)
    rounds = ["".join(turns[start : start + 3]) for start in range(0, len(turns), 3)]
    assert rounds == ["abc", "bca", "cab", "acb", "cba", "bac"]


@pytest.mark.parametrize("name", ["cpu", "cuda:0"])
def test_ids_are_unique_and_the_same_at_every_size(name):
    full, quick = ([row.id for row in rows_for(name, quick)] for quick in (False, True))
    assert full == quick == list(dict.fromkeys(full))


def test_another_projects_commit_is_not_reported(tmp_path, monkeypatch):
    answers = {"--show-toplevel": str(tmp_path), "HEAD": "abc123"}
    monkeypatch.setattr(machine, "output_of", lambda *command: answers[command[-1]])
    assert machine.checkout_commit() is None
    for project, commit in [("other", None), ("ferrokern", "abc123")]:
        (tmp_path / "pyproject.toml").write_text(f'[project]\nname = "{project}"')
        assert machine.checkout_commit() == commit


def run_command(*arguments, **options):
    command = [sys.executable, "-m", "ferrokern", *arguments]
    return subprocess.run(command, capture_output=True, text=True, **options)


def test_version():
    assert run_command("--version").stdout == f"ferrokern {fk.__version__}\n"


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ([], "command"),
        (["bench", "--fast"], "--fast"),
        (["bench", "--device", "abacus"], "abacus"),
        (["bench", "--device", "cuda:99"], "error"),
        (["bench", "--device", "cpu", "--only", "add", "nothing*"], "nothing*"),
        (["bench", "--device", "cpu", "--json", "missing/bench.json"], "missing/bench.json"),
        (["bench", "--device", "cpu", "--plot", "missing/bench.svg"], "missing/bench.svg"),
        (["bench", "--device", "cpu", "--plot", "bench.gif"], ".svg or .png"),
        (["bench", "--from", "missing.json"], "missing.json"),
        (["bench", "--from", "bench.json", "--quick"], "--quick"),
        (["bench", "--from", "bench.json", "--device", "cpu"], "--device"),
    ],
)
def test_bad_input_gives_one_line(arguments, named, tmp_path):
    done = run_command(*arguments, cwd=tmp_path)
    assert (done.returncode, done.stdout) == (2, "")
    (line,) = done.stderr.splitlines()
    assert named in line


def test_the_demo_passes_and_names_its_device(capsys):
    assert runpy.run_path(str(DEMO))["main"]() == 0
    assert fk.default_device() in capsys.readouterr().out


@pytest.mark.parametrize("value", [np.nan, -1.0])
def test_the_demo_fails_on_a_mismatch(value, monkeypatch):
    damage(monkeypatch, "matmul", lambda _: value)
    assert runpy.run_path(str(DEMO))["main"]() == 1
