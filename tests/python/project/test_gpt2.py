"""examples/gpt2 against `transformers`: distilgpt2 by name, and tiny models with random weights."""

import copy
import re
import subprocess
import sys

import pytest
import torch
import torch.nn.functional as F
import transformers

from support.examples import EXAMPLES

sys.path.append(str(EXAMPLES))

from gpt2 import layers, model
from gpt2.__main__ import main
from gpt2.checkpoint import Checkpoint, parameters_of
from gpt2.decoder import Decoder, Sampler, generate
from gpt2.model import Model
from gpt2.parameters import Parameters
from gpt2.trainer import BETAS, DECAY, EPSILON, Trainer

# Attention's own tests decide what its kernel `gradients` may spill.
pytestmark = pytest.mark.filterwarnings("error:(?!.*`gradients`):ferrokern.SlowKernelWarning")

PROMPT = "The first thing that a graphics card does with a matrix is"
# None of these fills a tile. The MLP spans two tiles, and the context two chunks of the cache.
TINY = {"vocab_size": 301, "n_positions": 140, "n_embd": 48, "n_head": 2, "n_inner": 200}


def random_network(**sizes):
    """Its biases and norms are random too, so that no mistake hides behind a zero or a one."""
    torch.manual_seed(0)
    config = transformers.GPT2Config(n_layer=2, bos_token_id=0, eos_token_id=0, **sizes)
    network = transformers.GPT2LMHeadModel(config).eval()
    with torch.no_grad():
        for parameter in network.parameters():
            parameter += 0.15 * torch.randn_like(parameter)
    return network


def random_text(*shape):
    return torch.randint(TINY["vocab_size"], shape, generator=torch.Generator().manual_seed(1))


def loss_of(network, text):
    logits = network(text[:, :-1]).logits
    return F.cross_entropy(logits.flatten(0, 1), text[:, 1:].flatten())


def greedy(network, prompt, count):
    text = torch.tensor([prompt])
    for _ in range(count):
        text = torch.cat([text, network(text).logits[:, -1:].argmax(2)], 1)
    return text[0, len(prompt) :].tolist()


def assert_near(found, exact, tolerance):
    """Each tensor may be off by this part of its norm."""
    for name, tensor in exact.named.items():
        assert (found.named[name].cpu() - tensor).norm() <= tolerance * tensor.norm(), name


@pytest.fixture(scope="module")
def distilgpt2():
    return Checkpoint("distilbert/distilgpt2")


@pytest.fixture(scope="module")
def folder(distilgpt2, tmp_path_factory):
    """A tiny model with the real tokenizer."""
    folder = tmp_path_factory.mktemp("model")
    random_network(n_positions=32, n_embd=16, n_head=1).save_pretrained(folder)
    distilgpt2.tokenizer.save_pretrained(folder)
    return folder


@pytest.fixture
def network():
    return random_network(**TINY).double()


@torch.no_grad()
def test_distilgpt2_has_the_logits_and_the_greedy_tokens_of_transformers(distilgpt2):
    ours, prompt = Model(parameters_of(distilgpt2.network, "cpu")), distilgpt2.encode(PROMPT)
    theirs = distilgpt2.network(torch.tensor([prompt])).logits
    assert (ours.logits(torch.tensor([prompt])) - theirs).abs().max() <= 1e-3
    assert list(generate(ours, prompt, 12)) == greedy(distilgpt2.network, prompt, 12)


@pytest.mark.parametrize("path", sorted(EXAMPLES.glob("gpt2/*.rs")), ids=lambda path: path.stem)
def test_the_kernels_are_safe_rust(path):
    assert "unsafe" not in path.read_text(encoding="utf-8")


@torch.no_grad()
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-4), (torch.bfloat16, 0.15)])
@pytest.mark.parametrize("length", [1, 124])
def test_both_forward_passes_give_the_logits(network, length, dtype, tolerance, place):
    ours, prompt = Model(parameters_of(network, place).copy(dtype)), random_text(length).tolist()
    decoder, text, logits = Decoder(ours, 140, Sampler(top_k=64, temperature=2.0)), [*prompt], []
    decoder.start(prompt)
    for _ in range(16):
        text.append(decoder.next_token())
        logits.append(2.0 * decoder.logits[0].cpu())
    assert decoder.text[length:][:16].tolist() == text[length:]

    exact = network(torch.tensor([text])).logits[0]
    assert (torch.stack(logits) - exact[length - 1 : -1]).abs().max() <= tolerance
    assert (
        ours.logits(torch.tensor([text], device=place))[0].cpu() - exact
    ).abs().max() <= tolerance


@torch.no_grad()
def test_sampling_follows_the_seed_and_keeps_to_the_likeliest(network, place):
    ours, prompt = Model(parameters_of(network, place)), [5, 6]
    assert list(generate(ours, prompt, 20)) == greedy(network, prompt, 20)
    samplers = [Sampler(top_k=3, temperature=5.0, seed=seed) for seed in (1, 1, 2)]
    first, again, other = (list(generate(ours, prompt, 40, it)) for it in samplers)
    assert first == again != other
    best = network(torch.tensor([prompt + first])).logits[0, 1:-1].topk(3).indices
    assert {row.index(token) for row, token in zip(best.tolist(), first, strict=True)} == {0, 1, 2}


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 2e-5), (torch.bfloat16, 0.04)])
def test_the_gradients_are_autograds(network, dtype, tolerance, place, monkeypatch):
    monkeypatch.setattr(model, "LOSS_TOKENS", 100)
    monkeypatch.setattr(layers, "splits_for", lambda *_: 3)
    text, ours = random_text(2, 136), Model(parameters_of(network, place).copy(dtype))
    gradients, there = Parameters.zeros(ours.config, place), text.to(place)
    loss = ours.loss_and_gradients(there[:, :-1], there[:, 1:], gradients)

    exact = loss_of(network, text)
    exact.backward()
    for parameter in network.parameters():
        parameter.data = parameter.grad
    assert loss.item() == pytest.approx(exact.item(), rel=tolerance / 10)
    assert_near(gradients, parameters_of(network, "cpu"), tolerance)


def test_the_steps_are_adamws(network, place):
    start, trainer = copy.deepcopy(network), Trainer(parameters_of(network, place), torch.float32)
    groups = [
        {"params": [it for it in network.parameters() if it.ndim == axes], "weight_decay": decay}
        for axes, decay in [(2, DECAY), (1, 0.0)]
    ]
    optimiser = torch.optim.AdamW(groups, betas=BETAS, eps=EPSILON)
    for text, rate in zip(random_text(4, 3, 20), [0.01, 0.02, 0.01, 0.005], strict=True):
        loss = trainer.step(text[:, :-1].to(place), text[:, 1:].to(place), rate)
        for group in optimiser.param_groups:
            group["lr"] = rate
        optimiser.zero_grad()
        (exact := loss_of(network, text)).backward()
        optimiser.step()
        assert loss.item() == pytest.approx(exact.item(), rel=1e-5)

    assert trainer.model.parameters.flat.equal(trainer.parameters.flat)
    changes = [trainer.parameters, parameters_of(network, place)]
    for change in changes:
        change.flat -= parameters_of(start, place).flat
        # The keys' bias has a gradient of zero, so AdamW only magnifies its rounding errors.
        for block in change.blocks:
            block.qkv.bias.view(3, -1)[1] = 0
    assert_near(changes[0], Parameters(changes[1].config, changes[1].flat.cpu()), 1e-3)


def test_pytorch_computes_nothing(network):
    trainer, text = Trainer(parameters_of(network, "cpu"), torch.float32), random_text(2, 9)
    with torch.profiler.profile(
        activities=[torch.profiler.ProfilerActivity.CPU], acc_events=True
    ) as profile:
        trainer.step(text[:, :-1], text[:, 1:], 0.01)
        list(generate(trainer.model, [1, 2], 2))
    used = {event.name.removeprefix("aten::") for event in profile.events() if not event.cpu_parent}
    makes = "empty|zero|fill|arange|repeat|cat|copy|clone|contiguous|resize|^to$|lift|detach"
    views = "view|strided|select|slice|chunk|split|unbind|transpose|flatten|reshape|squeeze|expand"
    assert "copy_" in used
    assert not [it for it in used if not re.search(f"{makes}|{views}|unfold|alias|item|scalar", it)]


class TestCommands:
    @pytest.fixture(autouse=True)
    def _on_the_cpu_in_an_empty_folder(self, tmp_path, monkeypatch):
        monkeypatch.setenv("FERROKERN_DEVICE", "cpu")
        monkeypatch.chdir(tmp_path)

    def test_generate_loads_distilgpt2_by_default(self, distilgpt2):
        command = [sys.executable, EXAMPLES / "gpt2", "generate", PROMPT, "--tokens=3", "--top-k=1"]
        result = subprocess.run(command, capture_output=True, text=True, check=False)
        assert result.stderr.endswith("generated 3 tokens on cpu\n"), result.stderr
        tokens = greedy(distilgpt2.network, distilgpt2.encode(PROMPT), 3)
        assert result.stdout == f"{PROMPT}{distilgpt2.tokenizer.decode(tokens)}\n"

    def test_what_finetune_saves_has_learnt_the_text(self, folder, tmp_path, capsys):
        (tmp_path / "text").write_text("one two three\n" * 9, encoding="utf-8")
        options = [f"--model={folder}", "--steps=40", "--batch=1", "--length=8", "--rate=0.03"]
        main(["finetune", "text", *options])
        assert "40/40" in capsys.readouterr().err
        assert (tmp_path / "finetuned" / "loss.png").read_bytes().startswith(b"\x89PNG")
        main(["generate", "one two", "--model=finetuned", "--tokens=5", "--top-k=1"])
        assert capsys.readouterr().out == "one two three\none two three\n"

    def test_a_bom_and_crlf_change_nothing(self, folder, tmp_path):
        saved = []
        for out, encoding, newline in ("a", "utf-8", "\n"), ("b", "utf-8-sig", "\r\n"):
            (tmp_path / "text").write_text("é\nb\nc\n", encoding=encoding, newline=newline)
            options = ["--steps=1", "--batch=1", "--length=5", f"--out={out}"]
            main(["finetune", "text", f"--model={folder}", *options])
            saved.append(parameters_of(Checkpoint(out).network, "cpu").flat)
        torch.testing.assert_close(*saved, rtol=0, atol=1e-5)

    @pytest.mark.parametrize(
        ("arguments", "words"),
        [
            (["finetune", "absent"], "No such file or directory: 'absent'"),
            (
                ["finetune", "short"],
                "short has 2 tokens, but needs more than --length, which is 32",
            ),
            (["finetune", "utf-16"], "utf-16 is not UTF-8 text"),
            (["finetune", "short", "--length=33"], "takes at most 32 tokens"),
            (["finetune", "short", "--out=."], "the folder . is not empty"),
            (["generate", "a " * 40, "--tokens=1"], "prompt has 41 tokens.* at most 32 in all"),
            (["generate", "a", "--model=./absent"], "cannot load the model './absent'.* no folder"),
            (["generate", "a", "--model=."], "cannot load the model '.' from that folder"),
        ],
    )
    def test_a_mistake_is_named(self, arguments, words, folder, tmp_path):
        (tmp_path / "short").write_text("too short", encoding="utf-8")
        (tmp_path / "utf-16").write_text("text", encoding="utf-16")
        with pytest.raises(SystemExit, match=words):
            main([arguments[0], f"--model={folder}", *arguments[1:]])

    @pytest.mark.parametrize(
        ("change", "words"),
        [
            ({}, "it has no tokenizer"),
            ({"n_layer": 3}, "it lacks 12 tensors"),
            ({"activation_function": "relu"}, "its activation_function is 'relu'"),
        ],
    )
    def test_a_model_that_would_give_nonsense_is_refused(self, change, words, network):
        network.config.update(change)
        network.save_pretrained("model")
        with pytest.raises(SystemExit, match=words):
            main(["generate", "a", "--model=model"])

    def test_a_missing_package_is_named(self, monkeypatch):
        monkeypatch.setitem(sys.modules, "transformers", None)
        with pytest.raises(SystemExit, match=r"`gpt2` extra.*pip install transformers$"):
            main(["generate", "a"])
