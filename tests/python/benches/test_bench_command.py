"""`ferrokern bench`: what it catches and reports, and never how fast anything is."""

import json
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest

import ferrokern as fk
from ferrokern._bench import checks, peers, timing
from ferrokern._bench.comparison import Comparison
from ferrokern._bench.peers import Peer, PyTorch
from ferrokern._bench.result import MILLISECONDS, OURS, Result
from ferrokern._bench.rows import add, built_in_rows, matmul
from ferrokern._bench.work import Work
from ferrokern._cli import main
from support import run_python
from support.bench import damage, each_peer, measure

COMPARISONS = built_in_rows("cuda", quick=True)
each_comparison = pytest.mark.parametrize("row", COMPARISONS, ids=lambda row: row.id)


def test_a_quick_run_reports_every_row(device, tmp_path, capsys):
    path = tmp_path / "bench.json"
    status = main(["bench", "--quick", "--device", device, "--json", str(path)])
    table, progress = capsys.readouterr()
    assert status == 0, table
    report = json.loads(path.read_text())
    assert [row["id"] for row in report["rows"]] == [row.id for row in built_in_rows(device, True)]
    for row in report["rows"]:
        assert (row["check"], row["notes"]) == ("ok", [])
        assert row["work"] in table
        assert row["id"] in progress
    assert report["version"] == fk.__version__


def test_it_is_imported_only_for_its_own_command_and_needs_nothing_from_benches():
    run_python(
        """
        import sys

        sys.modules["benches"] = None
        from ferrokern._cli import main

        assert "ferrokern._bench" not in sys.modules
        assert main(["bench", "--quick", "--device", "cpu"]) == 0
        """
    )


@each_peer
@each_comparison
def test_a_right_result_passes(row, peer):
    half_precision = [f"matmul-{name}-{size}" for name in ("bf16", "f16") for size in ("4k", "8k")]
    lacking = {"NumPy": [*half_precision, "matmul-i32-4k"], "PyTorch": ["matmul-i32-4k"]}
    result = measure(row, peer)
    assert (result.check, result.notes) == ("ok", [])
    assert (peer not in result.peers) == (row.id in lacking[peer])


@each_peer
@each_comparison
def test_one_wrong_element_fails(row, peer, monkeypatch):
    damage(monkeypatch, row.work.function, lambda value: value + 1 + abs(value) // 8)
    result = measure(row, peer)
    assert result.check == "failed"
    assert "1 of" in result.notes[0]


@each_peer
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
    work, numpy = Work("matmul", dtype, [(16, 8192), (8192, 16)]), Peer()
    operands = [numpy.random(shape, dtype) for shape in work.shapes]
    a, b = map(numpy.to_float64, operands)
    assert checks.find_problem(work, numpy, operands, (a @ b).astype(dtype)) is None
    assert checks.find_problem(work, numpy, operands, (a[:, 1:] @ b[1:]).astype(dtype))


def test_one_term_missing_from_a_long_sum_fails():
    work, numpy = Work("sum", "float32", [(2**22,)]), Peer()
    x = numpy.random(work.shapes[0], "float32")
    x[0] = 0.1
    assert checks.find_problem(work, numpy, [x], numpy.asarray(fk.sum(x))) is None
    assert checks.find_problem(work, numpy, [x], numpy.asarray(fk.sum(x[1:])))


@each_peer
def test_every_chunk_of_a_large_result_is_checked(peer, monkeypatch):
    monkeypatch.setattr(checks, "CHUNK_ELEMENTS", 30)
    row = Comparison("add", add((10, 10), (10,)))
    assert measure(row, peer).check == "ok"
    damage(monkeypatch, "add", lambda _: np.nan)
    assert measure(row, peer).notes == ["1 of 100 elements are wrong or NaN"]


@pytest.mark.parametrize("broken", ["asarray", "module"])
def test_a_peer_that_raises_is_left_out(broken, monkeypatch):
    torch = PyTorch("cpu")
    raising = {"asarray": lambda _: 1 / 0, "module": SimpleNamespace(add=lambda *_: 1 / 0)}
    monkeypatch.setattr(torch, "asarray", lambda array: array)
    monkeypatch.setattr(torch, broken, raising[broken])
    result = measure(COMPARISONS[0], Peer(), torch)
    assert (result.check, list(result.peers)) == ("ok", ["NumPy"])
    assert result.notes == ["PyTorch is left out: ZeroDivisionError: division by zero"]


def test_an_error_of_ours_fails_its_row_alone(monkeypatch, capsys):
    monkeypatch.setattr(fk, "add", lambda *_: 1 / 0)
    assert main(["bench", "--quick", "--device", "cpu", "--only", "add", "sum"]) == 1
    lines = capsys.readouterr().out.splitlines()
    verdicts = [line.split()[-1] for line in lines if line.startswith(("add ", "sum "))]
    assert verdicts == ["FAILED", "ok"]


def test_bfloat16_is_left_out_when_nothing_can_make_it(monkeypatch):
    monkeypatch.setattr(Peer, "makes_bfloat16", False)
    result = measure(Comparison("matmul", matmul("bfloat16", 8)), Peer())
    assert result.check == "skipped"
    assert "ml_dtypes" in result.notes[0]


def test_the_ratio_is_the_fastest_peers_time_over_ours():
    result = Result("id", "work")
    result.record_times({OURS: 2.0, "slow": 8.0, "fast": 3.0}, MILLISECONDS)
    assert (result.ours, result.ratio) == (2000, 1.5)


def test_throughput_counts_each_byte_and_operation_once():
    assert add((4, 8), (8,)).throughput.amount == (32 + 8 + 32) * 4
    assert Work("sum", "float32", [(8, 4)], {"axis": 1}).throughput.amount == (32 + 8) * 4
    assert Work("matmul", "float16", [(2, 3), (3, 5)]).throughput.amount == 2 * 2 * 3 * 5


def test_the_libraries_take_turns_in_every_order():
    turns = []
    samplers = {name: lambda name=name: turns.append(name) or 1.0 for name in "abc"}
    timing.interleave(samplers, timing.Schedule(0, 6, 0), notes=[])
    rounds = ["".join(turns[start : start + 3]) for start in range(0, len(turns), 3)]
    assert rounds == ["abc", "acb", "bac", "bca", "cab", "cba"]


def test_version():
    command = [sys.executable, "-m", "ferrokern", "--version"]
    assert subprocess.check_output(command, text=True) == f"ferrokern {fk.__version__}\n"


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
def test_bad_input_gives_one_line(arguments, named, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(SystemExit) as ended:
        sys.exit(main(arguments))
    out, errors = capsys.readouterr()
    assert (ended.value.code, out) == (2, "")
    (line,) = errors.splitlines()
    assert named in line


@pytest.mark.gpu
@each_comparison
def test_cupy_alone_can_make_the_data_and_the_reference(row):
    result = measure(row, peers.CuPy("cuda"), device="cuda:0")
    assert (result.check, result.notes) == ("ok", [])
