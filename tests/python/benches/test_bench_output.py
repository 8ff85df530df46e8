"""What `ferrokern bench` shows: its progress, its plot, and results that were saved earlier."""

import json
import sys
from dataclasses import replace
from pathlib import Path

import matplotlib
import matplotlib.image
import pytest

from ferrokern._bench.comparison import Bench
from ferrokern._bench.report import LONGEST_BAR, Report
from ferrokern._bench.result import Result
from ferrokern._cli import main

QUICKLY = ["bench", "--quick", "--device", "cpu", "--only", "add", "sum"]


def timed(row_id, ratio, work=None):
    return Result(row_id, work or row_id, "GB/s", 250.0, ratio=ratio, check="ok")


RESULTS = [
    timed("matmul", 2.5, "matmul float32 4096³"),
    timed("alone", None),
    timed("sum-slow", 0.5),
    timed("sum-fast", 98.0),
]
HOPPER = "Card (sm_90, CUDA 13.0)"
REPORT = Report("0.1.0", "3.12", "cuda:0", HOPPER, {"PyTorch": "2.11"}, False, ["a note"], RESULTS)
WRONG = replace(timed("wrong", 9.0), check="failed", notes=["1 of 4 elements are wrong"])


@pytest.fixture
def saved(tmp_path):
    path = tmp_path / "saved.json"
    REPORT.write(path)
    return path


@pytest.mark.parametrize(
    ("result", "outcome"),
    [
        (RESULTS[2], "250 GB/s, ratio 0.500, ok"),
        (RESULTS[1], "250 GB/s, ok"),
        (WRONG, "FAILED: 1 of 4 elements are wrong"),
        (Result("id", "work"), "skipped"),
    ],
)
def test_an_outcome(result, outcome):
    assert result.summary() == outcome


def test_an_outcome_is_shown_before_the_next_row_runs(monkeypatch, capsys):
    real, shown = Bench.measure, []
    monkeypatch.setattr(
        Bench, "measure", lambda *given: shown.append(capsys.readouterr().err) or real(*given)
    )
    assert main(QUICKLY) == 0
    outcome, started = shown[1].splitlines()
    assert "GB/s, ratio " in outcome
    assert started.startswith("[2/2] sum ")


def test_float32_on_tensor_cores_is_named_where_it_applies():
    older = replace(REPORT, description="Card (sm_89, CUDA 13.0)")
    reports = [REPORT, older, replace(REPORT, rows=RESULTS[1:])]
    assert ["six bfloat16" in report.table() for report in reports] == [True, False, False]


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
    assert Report.read(saved) == REPORT


def test_saved_rows_can_be_picked(saved, capsys):
    assert main(["bench", "--from", str(saved), "--only", "sum-*", "--json", str(saved)]) == 0
    assert Report.read(saved).rows == RESULTS[-2:]
    assert "matmul" not in capsys.readouterr().out


def test_a_saved_failure_is_still_one(saved):
    replace(REPORT, rows=[WRONG]).write(saved)
    assert main(["bench", "--from", str(saved)]) == 1


def test_files_with_fewer_or_more_keys_are_read(saved):
    document = json.loads(saved.read_text(encoding="utf-8"))
    del document["rows"][0]["seconds"]
    document["new"] = document["rows"][0]["new"] = 1
    saved.write_text(json.dumps(document))
    assert Report.read(saved) == REPORT


def test_a_file_of_format_1_is_read(capsys):
    path = Path(__file__).with_name("fixtures") / "format_1.json"
    assert main(["bench", "--from", str(path)]) == 0
    assert "add float32 2^24 GB/s 0.0356 1.77 0.020 ok" in " ".join(capsys.readouterr().out.split())


@pytest.mark.parametrize(
    ("old", "new", "named"),
    [
        ("{", "", "saved.json"),
        ('"format": 2', '"format": 3', "format is 3"),
        ('"rows"', '"lines"', "no 'rows'"),
        ('"rows"', '"rows": [], "lines"', "no rows"),
        ('"device"', '"place"', "'device'"),
        ('"ratio": 2.5', '"ratio": "2.5"', "'ratio'"),
        ('"ours": 250.0', '"ours": Infinity', "'ours'"),
        ('"check": "ok"', '"check": "fine"', "'check'"),
    ],
)
def test_a_damaged_file_gives_one_line(old, new, named, saved, capsys):
    saved.write_text(saved.read_text(encoding="utf-8").replace(old, new, 1), encoding="utf-8")
    assert main(["bench", "--from", str(saved)]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert named in line


def test_each_ratio_is_a_bar():
    (axes,) = replace(REPORT, rows=[*RESULTS, WRONG]).draw().axes
    labels = [label.get_text() for label in axes.get_yticklabels()]
    assert labels == ["matmul float32 4096³", "sum-slow", "sum-fast", "wrong"]
    assert [bar.get_width() for bar in axes.patches] == [2.5, 0.5, LONGEST_BAR, 0]
    assert [text.get_text() for text in axes.texts] == ["2.50", "0.500", "98.0", "FAILED"]


def test_a_png_is_opaque_so_that_it_reads_on_a_dark_page(saved, tmp_path):
    path = tmp_path / "plot.PNG"
    assert main(["bench", "--from", str(saved), "--plot", str(path)]) == 0
    pixels = matplotlib.image.imread(path)
    assert pixels[0, 0].tolist() == [1, 1, 1, 1]
    assert pixels[..., 3].min() == 1


def test_rows_without_a_ratio_give_no_plot(saved, tmp_path, capsys):
    path = tmp_path / "plot.svg"
    assert main(["bench", "--from", str(saved), "--only", "alone", "--plot", str(path)]) == 2
    assert "nothing to plot" in capsys.readouterr().err
    assert not path.exists()


def test_a_missing_extra_is_reported_before_anything_runs(tmp_path, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    assert main([*QUICKLY, "--plot", str(tmp_path / "plot.svg")]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert line.endswith("pip install 'ferrokern[plots]'")
