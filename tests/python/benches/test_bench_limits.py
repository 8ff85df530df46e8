"""The benchmark's hardware limits: how they are measured, and which one a row is held to."""

import json
import os
from types import SimpleNamespace

import numpy as np
import pytest

import ferrokern as fk
from benches import peaks, report
from benches.__main__ import main
from benches.rows import select_rows
from ferrokern._bench.comparison import Bench
from ferrokern._bench.peers import Peer, PyTorch, find_peers
from ferrokern._bench.result import MILLISECONDS, OURS, Result

ON_CPU = Bench("cpu", [Peer()], quick=True)
PEAKS = {
    **{"memory": 3e12, "upload": 50e9, "download": 40e9},
    **{"float32": 60e12, "float64": 64e12, "int32": 30e12, "mma": 600e12, "wgmma": 900e12},
}
PRODUCT = 2 * 4096**3


@pytest.fixture(autouse=True)
def _keep_memory(monkeypatch):
    """Collecting garbage is slow in a process that has run many tests."""
    monkeypatch.setattr(Bench, "release_memory", lambda _: None)


@pytest.fixture
def card(monkeypatch):
    """Finds the shares of rows that took a second each, on a made-up card."""
    monkeypatch.delenv("FERROKERN_ARCH", raising=False)
    monkeypatch.setattr(report, "output_of", lambda *_: None)

    def record(*patterns, arch=90, known=PEAKS):
        monkeypatch.setattr(fk._native, "describe", lambda _: f"Card (sm_{arch}, CUDA 13.0)")
        monkeypatch.setattr(peaks, "measure_peak", lambda name, _: known[name])
        bench = Bench("cuda:0", [], False, select_rows("cuda:0", False, patterns))
        for row in bench.rows:
            bench.results[row.id] = Result(row.id, row.title, check="ok")
            bench.results[row.id].record_times({OURS: 1.0}, MILLISECONDS)
        full = report.FullReport.of(bench, [])
        return {row.id: row for row in full.rows}, full.hardware_limits, full.notes, full

    return record


@pytest.mark.parametrize(
    ("row", "arch", "limit", "amount"),
    [
        ("add", 90, "memory", 3 * 2**30),
        ("fused", 90, "memory", 4 * 2**30),
        ("sweep-f64-1x8192x8192", 90, "memory", 8 * (8192**2 + 2 * 8192)),
        ("matmul-bf16-4k", 90, "wgmma", PRODUCT),
        ("matmul-f16-4k", 89, "mma", PRODUCT),
        ("matmul-f16-4k", 120, "mma", PRODUCT),
        ("matmul-f32-4k", 90, "wgmma", 6 * PRODUCT),
        ("matmul-f32-4k", 80, "float32", PRODUCT),
        ("matmul-ieee-4k", 90, "float32", PRODUCT),
        ("matmul-f64-4k", 90, "float64", PRODUCT),
        ("matmul-i32-4k", 90, "int32", PRODUCT),
        ("sm80-bf16", 90, "mma", PRODUCT),
        ("sm80-f32", 90, "float32", PRODUCT),
        ("heat", 90, "memory", 8 * 8192**2),
        ("softmax-bf16", 90, "memory", 4 * 16384 * 4096),
        ("blur", 90, "memory", 6 * 2160 * 3840),
        ("kmeans", 90, "float32", 4 * 2**22 * 64 * 16),
        ("host-add", 90, "upload", 2 * 2**28),
        ("host-matmul", 90, "upload", 2 * 2**26),
    ],
)
def test_a_row_is_held_to_what_takes_longest(row, arch, limit, amount, card):
    results, measured, notes, _ = card(row, arch=arch)
    assert results[row].limited_by == limit
    assert results[row].hardware_share == pytest.approx(amount / PEAKS[limit])
    assert (measured[limit], notes) == (PEAKS[limit], [])


def test_a_lowered_architecture_lowers_the_limit(card, monkeypatch):
    monkeypatch.setenv("FERROKERN_ARCH", "sm_80")
    _, measured, *_ = card("matmul-bf16-4k")
    assert list(measured) == ["memory", "mma"]


def test_rows_without_a_limit_need_no_probe(card):
    results, measured, notes, _ = card(
        "small-call",
        "tensor-*",
        "new-process",
        "first-*",
        "compile",
        "memory",
        "heat-graph",
        "option-price",
    )
    assert {result.cells([])["of limit"] for result in results.values()} == {""}
    assert (measured, notes) == ({}, [])


def test_a_sweep_has_the_mean_of_its_shares(card):
    *parts, mean = card("sweep-f32-mean")[0].values()
    shares = [part.hardware_share for part in parts]
    assert min(shares) < mean.hardware_share < max(shares)


def test_a_missing_peak_leaves_out_the_rows_that_could_need_it(card):
    results, measured, notes, _ = card("add", "sweep-f64-mean", known={"memory": 3 * 2**31})
    shares = [result.cells([])["of limit"] for result in results.values()]
    assert shares == ["50%", *[""] * 16]
    assert (list(measured), notes) == (["memory"], ["No limit for float64: KeyError: 'float64'"])


def test_limits_are_printed_in_the_rows_units(card):
    heading = card("matmul-i32-4k")[3].heading()
    assert heading[-1] == "Measured limits: memory 3000 GB/s, int32 30.0 TOP/s."


def test_without_a_gpu_one_line_says_so(tmp_path, capsys):
    path = tmp_path / "bench.json"
    assert main(["--quick", "--device", "cpu", "--only", "add", "--json", str(path)]) == 0
    assert capsys.readouterr().out.count("only on a GPU") == 1
    report = json.loads(path.read_text())
    assert (report["hardware_limits"], report["rows"][0]["hardware_share"]) == ({}, None)


def test_every_probe_loads_and_those_that_sim_can_run_count_right():
    probes = {path.stem: fk.load(path).probe for path in peaks.PROBES.glob("*.rs")}
    assert set(probes) == set(peaks.UNITS) - {"upload", "download"}
    # As on Hopper. This also leaves it in the cache, for a GPU machine without Rust.
    larger = fk.load(peaks.PROBES / "float64.rs", min_arch=f"sm_{peaks.HOPPER}").probe
    launch = {"grid": 2, "block": peaks.BLOCK_THREADS, "device": "sim"}

    for probe in [larger, *(probes[name] for name in ("float32", "float64", "int32", "mma"))]:
        out = np.zeros(2 * peaks.BLOCK_THREADS, np.float32)
        probe(3, out, **launch)
        assert set(out) == {3}

    for vector in range(0, 2 * peaks.VECTORS_PER_BLOCK, 89):
        x, marks = np.zeros((2 * peaks.VECTORS_PER_BLOCK, 4), np.uint32), np.zeros(2, np.uint32)
        x[vector, vector % 4] = 1
        probes["memory"](x, marks, **launch)
        assert np.flatnonzero(marks).tolist() == [vector // peaks.VECTORS_PER_BLOCK]


def use_probe(monkeypatch, function):
    """Puts a Python function in place of every probe's kernel, so that nothing has to compile."""
    module = SimpleNamespace(probe=lambda *arguments, grid, block: function(*arguments))
    monkeypatch.setattr(fk, "load", lambda *_, **__: module)
    monkeypatch.setattr(peaks, "MAX_ROUNDS", 2)


@pytest.mark.parametrize(
    ("name", "probe", "complaint"),
    [
        ("float32", lambda rounds, out: out.__setitem__(..., rounds - 1), "512 of"),
        ("float32", lambda rounds, out: out.__setitem__(slice(1, None), rounds), "1 of"),
        ("memory", lambda x, out: out.__setitem__(..., 0), "only zeros"),
    ],
)
def test_a_probe_with_a_wrong_result_gives_no_peak(name, probe, complaint, monkeypatch):
    use_probe(monkeypatch, probe)
    measured, (note,) = peaks.measure_peaks([name], ON_CPU)
    assert measured == {}
    assert complaint in note


def test_a_rate_counts_every_thread_and_round(monkeypatch):
    monkeypatch.setattr(peaks, "best_seconds", lambda call, *_: call() or 0.5)
    use_probe(monkeypatch, lambda rounds, out: out.__setitem__(..., rounds))
    assert peaks.measure_peaks(["int32"], ON_CPU) == ({"int32": 512 * 2 * 4096 / 0.5}, [])
    use_probe(monkeypatch, lambda x, out: None)
    assert peaks.measure_peaks(["memory"], ON_CPU) == ({"memory": 2048 * 16 / 0.5}, [])


def test_without_rust_one_line_names_every_probe(tmp_path, monkeypatch):
    # This process may have loaded the real probes already, so use kernels that are new to it.
    for name in ("float32", "int32"):
        source = (peaks.PROBES / f"{name}.rs").read_text()
        (tmp_path / f"{name}.rs").write_text(f"{source}const _NEW: u32 = 0;")
    monkeypatch.setattr(peaks, "PROBES", tmp_path)
    monkeypatch.setenv("FERROKERN_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("PATH", os.devnull)
    measured, (note,) = peaks.measure_peaks(["float32", "int32"], ON_CPU)
    assert measured == {}
    assert note.startswith("No limit for float32, int32: it needs Rust (rustup toolchain install")


def test_pcie_is_measured_with_a_peer():
    directions = ["upload", "download"]
    measured, notes = peaks.measure_peaks(directions, Bench("cpu", [PyTorch("cpu")], quick=True))
    assert (list(measured), notes) == (directions, [])
    measured, (note,) = peaks.measure_peaks(directions, ON_CPU)
    assert measured == {}
    assert "PyTorch or CuPy" in note


@pytest.mark.gpu
def test_every_peak_that_the_card_has_is_measured():
    arch = peaks.arch_in_use("cuda")
    lacking = {"wgmma": arch != 90, "mma": arch < 80, "float64": arch < 80}
    names = [name for name in peaks.UNITS if not lacking.get(name)]
    peers, _ = find_peers("cuda")
    for peer in peers:
        measured, notes = peaks.measure_peaks(names, Bench("cuda", [peer], quick=True))
        assert (list(measured), notes) == (names, [])
