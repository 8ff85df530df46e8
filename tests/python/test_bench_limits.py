"""The benchmark's hardware limits: how they are measured, and which one a row is held to."""

import json
import os

import numpy as np
import pytest

import ferrokern as fk
from ferrokern._bench import peaks, roofline, select
from ferrokern._bench.libraries import NumPy, PyTorch, find_peers
from ferrokern._bench.row import MILLISECONDS, OURS, Bench, Result
from ferrokern._bench.rows import rows_for
from ferrokern._bench.table import cells, limits_line
from ferrokern._cli import main

ON_CPU = Bench("cpu", [NumPy()], quick=True)
PEAKS = {
    **{"memory": 3e12, "upload": 50e9, "download": 40e9},
    **{"float32": 60e12, "float64": 64e12, "int32": 30e12, "mma": 600e12, "wgmma": 900e12},
}
PRODUCT = 2 * 4096**3


@pytest.fixture
def card(monkeypatch):
    """Finds the shares of rows that took a second each, on a made-up card."""
    monkeypatch.delenv("FERROKERN_ARCH", raising=False)
    monkeypatch.setattr(Bench, "release_memory", lambda _: None)

    def record(*patterns, arch=90, known=PEAKS):
        monkeypatch.setattr(fk._native, "describe", lambda _: f"Card (sm_{arch}, CUDA 13.0)")
        monkeypatch.setattr(peaks, "measure_peak", lambda name, _: known[name])
        bench = Bench("cuda:0", [], False, select(rows_for("cuda:0", quick=False), patterns))
        for row in bench.rows:
            bench.results[row.id] = Result(row.id, row.title, check="ok")
            bench.results[row.id].record_times({OURS: 1.0}, MILLISECONDS)
        return bench.results, *roofline.record_shares(bench)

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
    results, measured, notes = card(row, arch=arch)
    assert results[row].limited_by == limit
    assert results[row].hardware_share == pytest.approx(amount / PEAKS[limit])
    assert (measured[limit], notes) == (PEAKS[limit], [])


def test_a_lowered_architecture_lowers_the_limit(card, monkeypatch):
    monkeypatch.setenv("FERROKERN_ARCH", "sm_80")
    _, measured, _ = card("matmul-bf16-4k")
    assert list(measured) == ["memory", "mma"]


def test_rows_without_a_limit_need_no_probe(card):
    results, measured, notes = card(
        "small-call", "new-process", "first-*", "compile", "memory", "heat-graph", "option-price"
    )
    assert {cells(result, [], False)["of limit"] for result in results.values()} == {"-"}
    assert (measured, notes) == ({}, [])


def test_a_sweep_has_the_mean_of_its_shares(card):
    *parts, mean = card("sweep-f32-mean")[0].values()
    shares = [part.hardware_share for part in parts]
    assert min(shares) < mean.hardware_share < max(shares)


def test_a_missing_peak_leaves_out_the_rows_that_could_need_it(card):
    results, measured, notes = card("add", "sweep-f64-mean", known={"memory": 3 * 2**31})
    shares = [cells(result, [], False)["of limit"] for result in results.values()]
    assert shares == ["50%", *["-"] * 14]
    assert (list(measured), notes) == (["memory"], ["No limit for float64: KeyError: 'float64'"])


def test_limits_are_printed_in_the_rows_units():
    line = limits_line({"memory": 3.2e12, "int32": 33.4e12})
    assert line == "Measured limits: memory 3200 GB/s, int32 33.4 TOP/s."


def test_without_a_gpu_one_line_says_so(tmp_path, capsys):
    path = tmp_path / "bench.json"
    assert main(["bench", "--quick", "--device", "cpu", "--only", "add", "--json", str(path)]) == 0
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


@pytest.fixture
def write_probe(tmp_path, monkeypatch):
    monkeypatch.setattr(peaks, "PROBES", tmp_path)

    def write(name, parameters, value):
        (tmp_path / f"{name}.rs").write_text(
            "use ferrokern_std::prelude::*;\n"
            f"#[kernel] pub fn probe({parameters}) {{ for (_i, slot) in out {{ {value}; }} }}"
        )

    return write


@pytest.mark.parametrize(
    ("name", "parameters", "body", "complaint"),
    [
        ("float32", "rounds: u32, out: Output<f32>", "*slot = (rounds - 1) as f32", "512 of"),
        ("float32", "n: u32, out: Output<f32>", "if _i > 0 { *slot = n as f32 }", "1 of"),
        ("memory", "x: &[[u32; 4]], out: Output<u32>", "*slot = x[0][0]", "only zeros"),
    ],
)
def test_a_probe_with_a_wrong_result_gives_no_peak(name, parameters, body, complaint, write_probe):
    write_probe(name, parameters, body)
    measured, (note,) = peaks.measure_peaks([name], ON_CPU)
    assert measured == {}
    assert complaint in note


def test_a_rate_counts_every_thread_and_round(write_probe, monkeypatch):
    write_probe("int32", "rounds: u32, out: Output<f32>", "*slot = rounds as f32")
    write_probe("memory", "_x: &[[u32; 4]], out: Output<u32>", "let _ = slot")
    monkeypatch.setattr(peaks, "MOST_ROUNDS", 2)
    monkeypatch.setattr(peaks, "least_seconds", lambda call, *_: call() or 0.5)
    expected = {"int32": 512 * 2 * 4096 / 0.5, "memory": 2048 * 16 / 0.5}
    assert peaks.measure_peaks(["int32", "memory"], ON_CPU) == (expected, [])


def test_without_rust_one_line_names_every_probe(write_probe, tmp_path, monkeypatch):
    for name in ("float32", "int32"):
        write_probe(name, "rounds: u32, out: Output<f32>", "*slot = rounds as f32")
    monkeypatch.setenv("FERROKERN_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("PATH", os.devnull)
    measured, (note,) = peaks.measure_peaks(["float32", "int32"], ON_CPU)
    assert measured == {}
    assert note.startswith("No limit for float32, int32: it needs Rust (rustup toolchain install")


def test_the_link_is_measured_with_a_peer():
    directions = ["upload", "download"]
    measured, notes = peaks.measure_peaks(directions, Bench("cpu", [PyTorch("cpu")], quick=True))
    assert (list(measured), notes) == (directions, [])
    measured, (note,) = peaks.measure_peaks(directions, ON_CPU)
    assert measured == {}
    assert "PyTorch or CuPy" in note


@pytest.mark.gpu
def test_every_peak_that_the_card_has_is_measured():
    arch = roofline.arch_in_use("cuda")
    lacking = {"wgmma": arch != 90, "mma": arch < 80, "float64": arch < 80}
    names = [name for name in peaks.UNITS if not lacking.get(name)]
    peers, _ = find_peers("cuda")
    for peer in peers:
        measured, notes = peaks.measure_peaks(names, Bench("cuda", [peer], quick=True))
        assert (list(measured), notes) == (names, [])
