"""The benchmark's training step: what it checks, never how fast it is."""

import pytest

from benches.rows import training_rows
from ferrokern import _native
from support.bench import measure

TIME, MEMORY = training_rows(quick=True)


def test_it_is_checked_and_timed_against_pytorch(place):
    result = measure(TIME, "PyTorch", device=place)
    assert (result.check, result.notes, list(result.peers)) == ("ok", [], ["PyTorch"])


@pytest.mark.gpu
def test_the_peak_holds_the_weights_and_their_gradients():
    result = measure(MEMORY, "PyTorch", device="cuda")
    assert (result.check, result.notes) == ("ok", [])
    assert min(result.ours, result.peers["PyTorch"]) * 2**20 > 2 * 4 * 64 * 64 * 4


def test_operands_that_are_rounded_to_tf32_fail(monkeypatch):
    real = _native.matmul
    monkeypatch.setattr(_native, "matmul", lambda a, b, **rest: real(a, b.half().float(), **rest))
    result = measure(TIME, "PyTorch")
    assert result.check == "failed"
    assert "gradients are wrong" in result.notes[0]


def test_without_pytorch_it_is_left_out():
    result = measure(TIME, "NumPy")
    assert (result.check, result.notes) == ("skipped", ["left out: it needs PyTorch"])
