"""What the benchmark shows: its progress, its plot, and results that were saved earlier."""

import json
import sys
from dataclasses import replace

import matplotlib
import matplotlib.image
import pytest
from matplotlib.colors import to_hex

from ferrokern import _bench
from ferrokern._bench import plot, table
from ferrokern._bench.machine import Machine
from ferrokern._bench.report import Report, as_json, read_json
from ferrokern._bench.row import Result
from ferrokern._cli import main

QUICKLY = ["bench", "--quick", "--device", "cpu", "--only", "add", "sum"]
HOPPER = Machine(
    *("0.1.0", None, "3.12", "cuda:0", "Card (sm_90, CUDA 13.0)", "Card", "CUDA 13.0", "580.1"),
    peers={"PyTorch": "2.11"},
    quick=False,
)


def timed(row_id, ratio, target, work=None):
    return Result(row_id, work or row_id, "GB/s", 250.0, ratio=ratio, target=target, check="ok")


RESULTS = [
    timed("met", 2.5, 2.0, "matmul float32 4096³"),
    timed("short", 0.5, 1.0),
    timed("far", 98.0, 30.0),
    replace(timed("alone", None, None), limit=500, hardware_share=0.9, limited_by="memory"),
    timed("sweep-bf16-512", 1.25, 0.7),
    timed("sweep-f64-256", 0.75, 0.7),
    timed("sweep-f64-512", 1.5, 0.7),
]
REPORT = Report(HOPPER, RESULTS, {"memory": 3e12}, ["CuPy is left out"])
WRONG = replace(timed("wrong", 9.0, 1.0), check="failed", notes=["1 of 4 elements are wrong"])


@pytest.fixture
def saved(tmp_path):
    path = tmp_path / "saved.json"
    path.write_text(as_json(REPORT), encoding="utf-8")
    return path


@pytest.mark.parametrize(
    ("result", "outcome"),
    [
        (RESULTS[1], "250 GB/s, ratio 0.500, short (target 1.00), ok"),
        (RESULTS[3], "250 GB/s, met (target < 500), ok"),
        (WRONG, "FAILED: 1 of 4 elements are wrong"),
        (Result("id", "work"), "skipped"),
    ],
)
def test_an_outcome(result, outcome):
    assert table.outcome(result) == outcome


def test_an_outcome_is_shown_before_the_next_row_runs(monkeypatch, capsys):
    real, shown = _bench.measure, []
    monkeypatch.setattr(
        _bench, "measure", lambda *given: shown.append(capsys.readouterr().err) or real(*given)
    )
    assert main(QUICKLY) == 0
    outcome, started = shown[1].splitlines()
    assert "GB/s, ratio " in outcome
    assert started.startswith("[2/2] sum:")


def test_float32_on_tensor_cores_is_named_where_it_applies():
    older = replace(HOPPER, description="Card (sm_89, CUDA 13.0)")
    reports = [REPORT, replace(REPORT, machine=older), replace(REPORT, results=RESULTS[1:])]
    assert ["six bfloat16" in table.as_text(report) for report in reports] == [True, False, False]


def test_saved_results_give_the_same_table_and_plot(tmp_path, capsys):
    path, first, second = (tmp_path / name for name in ("run.json", "first.svg", "second.svg"))
    assert main([*QUICKLY, "--json", str(path), "--plot", str(first)]) == 0
    measured = capsys.readouterr().out
    with matplotlib.rc_context({"font.family": "serif", "axes.grid": True}):
        assert main(["bench", "--from", str(path), "--plot", str(second)]) == 0
    assert capsys.readouterr() == (measured, "")
    assert first.read_bytes() == second.read_bytes()
    assert b"<svg" in first.read_bytes()


def test_every_field_is_saved(saved):
    assert read_json(saved) == REPORT


def test_saved_rows_can_be_picked(saved, capsys):
    assert main(["bench", "--from", str(saved), "--only", "sweep-f64-*", "--json", str(saved)]) == 0
    assert read_json(saved).results == RESULTS[-2:]
    assert "sweep-bf16" not in capsys.readouterr().out


def test_a_saved_failure_is_still_one(saved):
    saved.write_text(as_json(replace(REPORT, results=[WRONG])), encoding="utf-8")
    assert main(["bench", "--from", str(saved)]) == 1


def test_files_with_fewer_or_more_keys_are_read(saved):
    document = json.loads(as_json(REPORT))
    del document["hardware_limits"], document["rows"][0]["hardware_share"]
    document["new"] = document["rows"][0]["new"] = 1
    saved.write_text(json.dumps(document))
    assert read_json(saved) == replace(REPORT, hardware_limits={})


@pytest.mark.parametrize(
    ("old", "new", "named"),
    [
        ("{", "", "saved.json"),
        ('"format": 1', '"format": 2', "format is 2"),
        ('"rows"', '"lines"', "no 'rows'"),
        ('"rows"', '"rows": [], "lines"', "no rows"),
        ('"device"', '"place"', "'device'"),
        ('"ratio": 2.5', '"ratio": "2.5"', "'ratio'"),
        ('"ours": 250.0', '"ours": Infinity', "'ours'"),
        ('"check": "ok"', '"check": "fine"', "'check'"),
    ],
)
def test_a_damaged_file_gives_one_line(old, new, named, saved, capsys):
    saved.write_text(as_json(REPORT).replace(old, new, 1), encoding="utf-8")
    assert main(["bench", "--from", str(saved)]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert named in line


def bars(axes):
    return {round(bar.get_center()[1]): bar.get_width() for bar in axes.patches}


def texts(labels):
    return [label.get_text() for label in labels]


def test_each_ratio_is_a_bar_and_the_sweep_has_its_own_panel():
    rows, bf16, f64 = plot.draw(replace(REPORT, results=[*RESULTS, WRONG])).axes
    assert texts(rows.get_yticklabels()) == ["matmul float32 4096³", "short", "far", "wrong"]
    assert bars(rows) == {0: 2.5, 1: 0.5, 2: plot.LONGEST_BAR}
    assert texts(rows.texts) == ["2.50", "0.500", "98.0 (target 30)", "FAILED"]
    colours = [to_hex(bar.get_facecolor()) for bar in rows.patches]
    assert colours == [plot.BLUE, plot.ORANGE, plot.BLUE]
    targets = [mark.get_xydata().tolist() for mark in rows.lines if mark.get_marker() == "|"]
    assert targets == [[[2.0, 0]], [[1.0, 1]]]

    assert texts(bf16.get_yticklabels()) == ["256³", "512³"]
    assert (bf16.get_title(), bars(bf16)) == ("matmul bfloat16", {1: 1.25})
    assert (f64.get_title(), bars(f64)) == ("matmul float64", {0: 0.75, 1: 1.5})


@pytest.mark.parametrize("pattern", ["*", "met", "sweep-*"])
def test_a_png_brings_its_own_background(pattern, saved, tmp_path):
    path = tmp_path / "plot.PNG"
    assert main(["bench", "--from", str(saved), "--only", pattern, "--plot", str(path)]) == 0
    pixels = matplotlib.image.imread(path)
    assert pixels[0, 0].tolist() == [1, 1, 1, 1]
    assert pixels[..., 3].min() == 1


def test_rows_without_a_ratio_give_no_plot(saved, tmp_path, capsys):
    path = tmp_path / "plot.svg"
    assert main(["bench", "--from", str(saved), "--only", "alone", "--plot", str(path)]) == 2
    assert "nothing to plot" in capsys.readouterr().err
    assert not path.exists()


def test_a_missing_extra_is_reported_before_anything_runs(tmp_path, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "matplotlib.figure", None)
    assert main([*QUICKLY, "--plot", str(tmp_path / "plot.svg")]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert line.endswith("pip install 'ferrokern[plots]'")
