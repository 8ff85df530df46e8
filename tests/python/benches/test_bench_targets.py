"""Which target each row of benches/ has, and how the report shows it."""

from fnmatch import fnmatchcase
from pathlib import Path
from types import SimpleNamespace

import pytest
from matplotlib.colors import to_hex

from benches import targets
from benches.__main__ import main
from benches.report import FullReport, FullResult
from benches.rows import all_rows
from ferrokern._bench.comparison import Bench
from ferrokern._bench.peers import Peer

ON_GPU = Bench("cuda:0", [SimpleNamespace(name="PyTorch")], quick=False)
GPU_IDS = [row.id for row in all_rows("cuda:0", quick=False)]


def judged(row_id, bench=ON_GPU, check="ok", **figures):
    result = FullResult(row_id, row_id, check=check, **figures)
    result.judge(bench)
    return result


def test_every_pattern_applies_to_some_row():
    for table in (targets.GPU_RATIOS, targets.COMPILER_RATIOS, targets.SHARES, targets.LIMITS):
        first_matches = {next((p for p in table if fnmatchcase(i, p)), None) for i in GPU_IDS}
        assert first_matches >= table.keys()
    assert targets.CPU_RATIOS.keys() <= {row.id for row in all_rows("cpu", quick=False)}


def test_few_rows_have_no_target():
    without = [r.id for r in map(judged, GPU_IDS) if not (r.target or r.limit or r.least_share)]
    against_other_algorithms = [name for name in GPU_IDS if name.startswith("user-tuned-")]
    families = ("sm80-linear-", "sm80-attention-", "backward-")
    averaged = [name for name in GPU_IDS if name.startswith(families)]
    judged_by_their_mean = [name for name in averaged if not name.endswith("-mean")]
    expected = ["add-bf16", "add-broadcast", "exp", *against_other_algorithms]
    assert sorted(without) == sorted(expected + judged_by_their_mean)


@pytest.mark.parametrize(
    ("row_id", "figures", "met"),
    [
        ("tensor-kernel", {"ratio": 1.5}, True),
        ("tensor-kernel", {"ratio": 1.49}, False),
        ("tensor-kernel", {"ratio": 9.0, "check": "failed"}, False),
        ("tensor-kernel", {}, None),
        ("saxpy", {"ratio": 2.0, "notes": ["Triton is left out: ValueError"]}, None),
        ("saxpy", {"ratio": 0.5, "notes": ["Triton is left out: ValueError"]}, False),
        ("sweep-f64-mean", {"ratio": 0.95}, True),
        ("sweep-f32-mean", {"ratio": 0.95}, False),
        ("decode-32x8k-64-page16", {"hardware_share": 0.85, "ratio": 0.5}, True),
        ("decode-32x8k-64-page16", {"hardware_share": 0.84, "ratio": 9.0}, False),
        ("decode-32x8k-64-page16", {"hardware_share": 0.99, "check": "failed"}, False),
        ("decode-32x8k-64-page16", {"ratio": 9.0}, None),
        ("first-add", {"ours": 499.0}, True),
        ("first-add", {"ours": 500.0}, False),
    ],
)
def test_a_target_is_met_only_by_a_right_result_that_reaches_it(row_id, figures, met):
    assert judged(row_id, **figures).met is met


def test_beating_numpy_meets_a_target_only_on_the_cpu():
    assert judged("add", Bench("cpu", [Peer()], quick=False), ratio=50.0).met
    assert judged("add", Bench("cuda:0", [Peer()], quick=False), ratio=50.0).met is None


def test_the_plot_marks_the_targets_and_every_field_is_saved(tmp_path):
    rows = [judged("add", ratio=1.2), judged("memory", ours=1.0), judged("fused", ratio=1.5)]
    report = FullReport("0.1.0", "3.12", "cuda:0", "Card", {}, False, [], rows, "abc", "580.1")
    (axes,) = report.draw().axes
    marks = [line.get_xydata().tolist() for line in axes.lines if line.get_marker() == "|"]
    assert marks == [[[0.99, 0]], [[1.9, 1]]]
    colours = [to_hex(bar.get_facecolor()) for bar in axes.patches]
    assert colours == [to_hex("tab:blue"), to_hex("tab:orange")]
    report.write(tmp_path / "saved.json")
    assert FullReport.read(tmp_path / "saved.json") == report


def test_a_file_of_format_1_keeps_its_targets(capsys):
    assert main(["--from", str(Path(__file__).with_name("fixtures") / "format_1.json")]) == 0
    assert "0.020 1.00 short ok" in " ".join(capsys.readouterr().out.split())
