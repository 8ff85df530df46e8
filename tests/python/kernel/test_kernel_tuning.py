"""Kernels with `tune(...)` on every device. test_mock_tuning.py has the choice among candidates."""

import pickle

import numpy as np
import pytest

import ferrokern as fk
from support.kernels import ramp, refused
from support.tuning import TUNED, cache_without_results

PRELUDE = "use ferrokern_std::prelude::*;\n"


@pytest.fixture
def module(tmp_path, monkeypatch):
    monkeypatch.setenv("FERROKERN_CACHE_DIR", str(cache_without_results(tmp_path)))
    return fk.load(TUNED)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("given", [{}, {"THREADS": 256}], ids=["tuned", "given"])
def test_the_callers_arrays_are_written_once(module, device, dtype, given):
    values, count = fk.ones(1000, dtype, device=device), fk.zeros(1, "u4", device=device)
    module.bump(values[::-2], count, STEP=2, **given)
    assert values.tolist() == [1, 3] * 500
    assert count.item() == 500
    # A candidate whose count had not started from zero would have panicked, and been skipped.
    timed = [(len(result.seconds), result.skipped) for result in fk.tuning.results(module)]
    assert timed == [(3, {})] * (device == "cuda" and not given)


def test_host_arrays_are_written_once(module, device):
    values, count = np.zeros((30, 20), "f4"), np.zeros(1, "u4")
    module.bump(values.T[::2], count, STEP=1, device=device)
    assert values.tolist() == [[1, 0] * 10] * 30
    assert count == 300


def test_a_candidate_that_no_gpu_has_room_for_is_skipped(module, device):
    x, out, size = ramp(20, 128), np.zeros((20, 128), "f4"), np.zeros(1, "u8")
    module.mirror(x, out, device=device)
    np.testing.assert_array_equal(out, x[:, ::-1])
    with refused(fk.CompileError, "mirror", "bytes of shared memory, but no GPU"):
        module.mirror(x, out, ROWS=512, device=device)
    pickle.loads(pickle.dumps(module.mirror))(x[::-1], out, ROWS=8, device=device)
    np.testing.assert_array_equal(out, x[::-1, ::-1])
    module.roomy(size, device=device)
    assert size == 40


@pytest.mark.parametrize("device", ["cpu", "sim"])
def test_without_a_gpu_the_first_candidate_runs(module, device, capsys):
    out = np.zeros(1, "u4")
    for given, expected in ({}, 3), ({"B": 1}, 4), ({"A": 1}, 1), ({"A": 1, "B": 1}, 2):
        module.noisy(9, False, None, out, device=device, **given)
        assert (out[0], capsys.readouterr().out) == (expected, f"candidate {expected}\n")
    assert fk.tuning.results(module) == []


def test_only_the_other_constants_must_be_given(module):
    values, count = np.zeros(4, "f4"), np.zeros(1, "u4")
    with pytest.raises(TypeError, match=r"do not settle `STEP` \(one of 1, 2\), so"):
        module.bump(values, count)
    with refused(ValueError, "THREADS", "lists only 64, 128, 256"):
        module.bump(values, count, STEP=1, THREADS=32)
    with refused(TypeError, "x", "View", "2 axes"):
        module.mirror(values, values.reshape(2, 2).copy())
    assert "THREADS is one of 64, 128, 256. It is tuned, unless" in module.bump.__doc__
    assert "STEP is one of 1, 2.\n" in module.bump.__doc__


def test_a_report_goes_past_a_candidate_that_does_not_fit(module, capsys):
    module.mirror.report(device="cpu")
    text = capsys.readouterr().out
    assert "ROWS=512 does not fit" in text
    assert text.count("ROWS=") == 4


@pytest.mark.gpu
class TestOnAGpu:
    def test_trials_neither_print_nor_raise(self, module, capsys):
        out = fk.zeros(1, "u4", device="cuda")
        module.noisy(1, False, None, out)
        fk.synchronize("cuda")
        assert (out.item(), capsys.readouterr().out) == (1, "candidate 1\n")
        (result,) = fk.tuning.results(module.noisy)
        assert result.constants == {"A": 1, "B": 0}
        assert [why.count("panicked at") for why in result.skipped.values()] == [1, 1, 1]

    def test_if_all_panic_the_call_does(self, module):
        with pytest.raises(fk.KernelPanic, match=r"tuned\.rs"):
            module.noisy(0, False, None, np.zeros(1, "u4"), device="cuda")
        assert fk.tuning.results(module) == []

    def test_the_choice_is_fast_by_another_measure(self, module):
        x, out = (fk.ones((1 << 16, 128), "f4", device="cuda") for _ in range(2))
        module.mirror(x, out)
        (result,) = fk.tuning.results(module.mirror)
        # That candidate loads twenty times as many rows as it needs.
        assert result.constants["ROWS"] != 160
        seconds = fk.testing.time(lambda: module.mirror(x, out, **result.constants), device="cuda")
        assert 0.3 < min(result.seconds.values()) / seconds < 3

    def test_a_graph_times_nothing(self, module):
        values, count = fk.zeros(9, "f4", device="cuda"), fk.zeros(1, "u4", device="cuda")
        with fk.Stream("cuda"), fk.Graph() as graph:
            module.bump(values, count, STEP=1)
        graph.replay()
        assert (values.tolist(), fk.tuning.results(module)) == ([1] * 9, [])

    def test_a_pytorch_operator_is_tuned_but_not_in_a_capture(self, module):
        torch = pytest.importorskip("torch")
        from ferrokern.torch import op

        mirror = op("tuning::mirror", module.mirror, outputs=lambda x: torch.empty_like(x))
        x = torch.rand(64, 128, device="cuda")
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
            captured = mirror(x)
        graph.replay()
        assert fk.tuning.results(module) == []
        assert torch.equal(mirror(x), x.flip(1))
        assert torch.equal(captured, x.flip(1))
        assert len(fk.tuning.results(module)) == 1


def test_mistakes_in_tune_are_compile_errors():
    options = {
        "tune": "`tune` lists the candidates for constants",
        "tune(N = 4)": "`tune` lists the candidates for constants",
        "tune(N = [])": "list at least one value",
        "N = [1], tune(N = [2])": "`N` is given twice",
        "N = [1], tune(T = [f32])": "only a constant can be tuned; list `T` outside",
        "N = [1], T = [f32], tune(M = [1])": "the kernel has no generic parameter `M`",
    }
    each = (f"#[kernel({it})] fn k{i}<T, const N: u32>() {{}}\n" for i, it in enumerate(options))
    with pytest.raises(fk.CompileError) as caught:
        fk.load(source=PRELUDE + "".join(each))
    errors = str(caught.value).split("\nerror")[1:]
    for error, (option, message) in zip(errors[: len(options)], options.items(), strict=True):
        assert message in error
        assert option in error


def test_candidates_must_take_the_same_arguments():
    source = "#[kernel(tune(N = [2, 4]))] pub fn k<const N: usize>(_x: &[[f32; N]]) {}"
    with pytest.raises(fk.CompileError, match=r"`_x` is `&\[\[f32; 2\]\]` in one and .*; 4"):
        fk.load(source=PRELUDE + source)


def test_one_candidate_must_fit_some_gpu(monkeypatch):
    monkeypatch.setenv("FERROKERN_DEVICE", "cpu")
    source = "#[kernel(tune(B = [2048, 4096]), block = B)] pub fn k<const B: u32>() {}"
    with pytest.raises(fk.CompileError, match=r"can be built:\n  B=2048: .*1024.*\n  B=4096: "):
        fk.load(source=PRELUDE + source)
