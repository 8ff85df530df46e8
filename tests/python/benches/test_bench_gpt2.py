"""The benchmark's rows for GPT-2: what they check, never how fast they are."""

import pytest
import torch

from benches.gpt2_rows import gpt2_rows
from support.bench import measure
from support.examples import EXAMPLES

TIME, MEMORY, DECODING = gpt2_rows(quick=True)
each_timed_row = pytest.mark.parametrize("row", [TIME, DECODING], ids=lambda row: row.id)


@pytest.fixture(autouse=True)
def _without_compiling_the_peer():
    with torch.compiler.set_stance("force_eager"):
        yield


@each_timed_row
def test_it_is_checked_and_timed_against_pytorch(row, place):
    result = measure(row, "PyTorch", device=place)
    assert (result.check, result.notes, list(result.peers)) == ("ok", [], ["PyTorch"])


@pytest.mark.gpu
def test_the_peak_holds_the_weights_the_gradients_and_the_moments():
    result = measure(MEMORY, "PyTorch", device="cuda")
    assert (result.check, result.notes) == ("ok", [])
    assert (
        min(result.ours, result.peers["PyTorch"]) * 2**20 > 4 * MEMORY.parameters("cpu").flat.nbytes
    )


def test_a_backward_pass_that_skips_attention_fails(monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)
    monkeypatch.setattr("gpt2.layers.attend_backward", lambda dy, *_: dy.new_zeros(3, *dy.shape))
    result = measure(TIME, "PyTorch")
    assert result.check == "failed"
    assert "the loss in step" in result.notes[0]


def test_decoding_that_forgets_the_prompt_fails(monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)
    monkeypatch.setattr("gpt2.decoder.Decoder.start", lambda *_: None)
    result = measure(DECODING, "PyTorch")
    assert (result.check, result.notes) == (
        "failed",
        ["the tokens or the logits of ferrokern are wrong"],
    )


@each_timed_row
def test_without_pytorch_it_is_left_out(row):
    result = measure(row, "NumPy")
    assert (result.check, result.notes) == ("skipped", ["left out: it needs PyTorch"])
