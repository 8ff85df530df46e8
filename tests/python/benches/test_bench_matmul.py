"""The benchmark's shape sweep, its rows for older cards, and its tolerance for long products."""

import itertools
import math
import os

import ml_dtypes
import numpy as np
import pytest
import torch

import ferrokern as fk
from benches import older_cards
from benches.kernels import built_in_matmul
from benches.kernels.case import Data
from benches.kernels.twins import Triton
from benches.rows import all_rows, select_rows
from benches.sweep import Product
from ferrokern._bench import checks, timing
from ferrokern._bench.comparison import Bench, Comparison
from ferrokern._bench.peers import Peer, PyTorch
from ferrokern._bench.result import MILLISECONDS, OURS, Result
from ferrokern._bench.work import Work

FULL_ROWS = {row.id: row for row in all_rows("cuda", quick=False)}
LONG = Product(8, 8, 65536)


def run_quickly(pattern, peer):
    rows = select_rows("cuda", True, [pattern])
    bench = Bench("cpu", [peer], quick=True, rows=rows)
    return [bench.measure(row) for row in rows]


@pytest.mark.parametrize(
    ("name", "title", "shapes"),
    [
        ("4097", "4097³", [(4097, 4097), (4097, 4097)]),
        ("1000x776x520", "1000 x 776 x 520", [(1000, 520), (520, 776)]),
        ("128x128x65536", "128 x 128 x 65536", [(128, 65536), (65536, 128)]),
        ("batch", "128³, batch of 256", [(256, 128, 128), (256, 128, 128)]),
        ("4096-at", "4096³, A transposed", [(4096, 4096), (4096, 4096)]),
        ("4096-bt", "4096³, B transposed", [(4096, 4096), (4096, 4096)]),
    ],
)
def test_a_sweep_row_is_named_for_its_shapes(name, title, shapes):
    row = FULL_ROWS[f"sweep-f32-{name}"]
    assert (row.title, row.work.shapes) == (f"matmul float32 {title}", shapes)


@pytest.mark.parametrize("dtype", ["bf16", "f16", "f32", "f64"])
def test_a_mean_brings_its_whole_sweep(dtype):
    *parts, mean = run_quickly(f"sweep-{dtype}-mean", PyTorch("cpu"))
    assert len(parts) == 15
    assert {result.check for result in [*parts, mean]} == {"ok"}
    assert mean.ratio == pytest.approx(math.prod(part.ratio for part in parts) ** (1 / 15))
    assert mean.ratio == pytest.approx(mean.ours / mean.peers["PyTorch"])


def test_a_sweep_row_reports_the_time_of_one_call_in_a_replay(monkeypatch):
    def ten_calls(call, *_):
        call()
        yield from itertools.repeat(10.0)

    calls, real = [], fk.matmul
    monkeypatch.setattr(fk, "matmul", lambda *a, **k: calls.append(a) or real(*a, **k))
    monkeypatch.setattr(timing, "samples", ten_calls)
    (result,) = run_quickly("sweep-f32-256", PyTorch("cpu"))
    assert result.seconds == {OURS: 1.0, "PyTorch": 1.0}
    assert len(calls) == 2 + 1 + 10  # Two are checked, one makes `out`, and ten are recorded.


@pytest.mark.parametrize("name", built_in_matmul.SPECIAL_VALUES)
def test_special_values_must_be_in_their_places(name):
    row = FULL_ROWS[f"special-f32-{name}"]
    case = row.set_up(Data(torch, "cpu", row.dtype, (40, 40, 40)))
    assert case.find_problem(case.ours) is None
    assert case.find_problem(case.twins[0].bind()) is None
    (output,) = case.outputs
    assert output.count_wrong(output.tensor.nan_to_num(0, 0, 0) * 1.01) > 40 * 39


def test_each_architecture_has_a_process_of_its_own(monkeypatch):
    started = []

    def in_this_process(function, FERROKERN_ARCH, **_):
        results = function()
        started.append((FERROKERN_ARCH, {name: it.check for name, it in results.items()}))
        return results

    monkeypatch.setattr(older_cards, "call_in_new_process", in_this_process)
    monkeypatch.setattr(older_cards, "find_peers", lambda _: ([PyTorch("cpu")], []))
    monkeypatch.setattr(Triton, "bind", lambda _: 1 / 0)
    run_quickly("sm8?-matmul-bf16", Peer())
    assert started == [("sm_80", {"sm80-matmul-bf16": "ok"}), ("sm_86", {"sm86-matmul-bf16": "ok"})]


def test_a_sweep_row_comes_alone_and_has_no_peer_but_pytorch():
    (result,) = run_quickly("sweep-f32-256", Peer())
    assert (result.check, result.peers, result.ratio) == ("ok", {}, None)


@pytest.mark.parametrize(
    ("seconds", "check", "outcome", "note"),
    [
        ({OURS: 1.0, "PyTorch": 1.0}, "failed", "failed", "sweep-f64-256 failed"),
        ({OURS: 1.0}, "ok", "ok", "PyTorch is left out"),
        (None, "skipped", "skipped", "left out"),
    ],
)
def test_there_is_no_mean_of_a_part(seconds, check, outcome, note):
    row, bench = FULL_ROWS["sweep-f64-mean"], Bench("cpu", [], quick=False)
    for part_id in row.part_ids:
        bench.results[part_id] = Result(part_id, "", check="ok")
        bench.results[part_id].record_times({OURS: 1.0, "PyTorch": 2.0}, MILLISECONDS)
    whole = bench.measure(row)
    assert (whole.ratio, whole.check) == (pytest.approx(2), "ok")

    odd = bench.results["sweep-f64-256"] = Result("sweep-f64-256", "", check=check)
    if seconds:
        odd.record_times(seconds, MILLISECONDS)
    mean = bench.measure(row)
    assert (mean.ratio, mean.check) == (None, outcome)
    assert note in mean.notes[0]


def test_a_wrong_product_fails_every_row_of_a_sweep(monkeypatch):
    real = fk.matmul
    monkeypatch.setattr(fk, "matmul", lambda a, b: real(a, b) * 1.001)
    assert {result.check for result in run_quickly("sweep-f32-*", Peer())} == {"failed"}


def long_operands(dtype):
    generator = np.random.default_rng(0)
    drawn_as = np.float64 if dtype == "float64" else np.float32
    shapes, dtype = LONG.work(dtype).shapes, ml_dtypes.bfloat16 if dtype == "bfloat16" else dtype
    return [generator.standard_normal(shape, drawn_as).astype(dtype) for shape in shapes]


def passes(operands, result):
    dtype = operands[0].dtype
    problem = checks.find_problem(LONG.work(dtype.name), Peer(), operands, result.astype(dtype))
    return problem is None


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_long_product_summed_term_by_term_passes(dtype):
    a, b = long_operands(dtype)
    assert passes([a, b], np.cumsum(a[:, :, None] * b, axis=1)[:, -1])


def test_a_long_product_truncated_as_by_tensor_cores_passes():
    operands = long_operands("bfloat16")
    a, b = (x.astype(np.float64) for x in operands)
    total = np.zeros((LONG.m, LONG.n))
    for k in range(0, LONG.k, 16):
        total = without_low_bits(total + a[:, k : k + 16] @ b[k : k + 16], keep=23)
    assert passes(operands, total)


def without_low_bits(values, keep):
    return (values.view(np.int64) & -(1 << 52 - keep)).view(np.float64)


@pytest.mark.parametrize("dtype", ["bfloat16", "float32", "float64"])
def test_one_term_missing_from_65536_fails(dtype):
    operands = long_operands(dtype)
    a, b = (x.astype(np.float64) for x in operands)
    assert not passes(operands, a[:, 1:] @ b[1:])


@pytest.mark.parametrize(("dtype", "narrower"), [("float32", "float16"), ("float64", "float32")])
def test_a_long_product_of_narrower_operands_fails(dtype, narrower):
    operands = long_operands(dtype)
    a, b = (x.astype(narrower).astype(np.float64) for x in operands)
    assert not passes(operands, a @ b)


@pytest.mark.parametrize(
    ("pattern", "ids"),
    [("sm80-[bf][f13]*", ["sm80-bf16", "sm80-f16", "sm80-f32"]), ("sm80-f16", ["sm80-f16"])],
)
def test_one_process_measures_the_chosen_rows_for_older_cards(pattern, ids, monkeypatch):
    real, started = older_cards.call_in_new_process, []

    def recorded(function, **environment):
        results = real(function, **environment)
        started.append((environment, list(results)))
        return results

    monkeypatch.setattr(older_cards, "call_in_new_process", recorded)
    before = dict(os.environ)
    results = run_quickly(pattern, Peer())
    assert started == [({"FERROKERN_ARCH": "sm_80", "DISABLE_MMA_V3": "1"}, ids)]
    assert [(result.id, result.check) for result in results] == [(name, "ok") for name in ids]
    assert all("FERROKERN_ARCH=sm_80" in result.work for result in results)
    assert os.environ == before


def test_rows_for_older_cards_fail_with_their_process(monkeypatch):
    monkeypatch.setattr(older_cards, "call_in_new_process", lambda *_, **__: 1 / 0)
    assert [result.check for result in run_quickly("sm80-[bf][f13]*", Peer())] == ["failed"] * 3


def test_a_peer_that_only_the_new_process_lacks_is_named(monkeypatch):
    notes = ["PyTorch is left out: out of memory", "CuPy is left out: not installed"]
    monkeypatch.setattr(older_cards, "find_peers", lambda _: ([Peer()], notes))
    row = Comparison("row", Product(4, 4, 4).work("float32"))
    assert older_cards.measure_here([row], "cpu", True, ["PyTorch"])["row"].notes == notes[:1]


def test_a_subnormal_result_must_be_right_to_its_last_place():
    a, b = np.full((4, 1), 0.003, np.float16), np.full((1, 4), 0.005, np.float16)
    work, nearest = Work("matmul", "float16", [a.shape, b.shape]), a @ b
    assert checks.find_problem(work, Peer(), [a, b], nearest) is None
    assert checks.find_problem(work, Peer(), [a, b], nearest + np.float16(2**-23)) is not None
