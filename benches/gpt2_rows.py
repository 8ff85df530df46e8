"""examples/gpt2 with random weights, against `torch.compile`: a training step, and decoding."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from benches.examples.job import EXAMPLES
from benches.kernels.case import Tensor
from benches.row import Row
from benches.training import MIB, our_allocators_bytes
from benches.without_rust import needs_rust
from ferrokern._bench import timing
from ferrokern._bench.comparison import Bench
from ferrokern._bench.peers import PyTorch
from ferrokern._bench.result import MILLISECONDS, OURS, Result, Unit

# GPT-2 small. Its vocabulary is rounded up from 50,257, without which cuBLAS would be far slower.
FULL = {
    "vocabulary": 50304,
    "context": 1024,
    "layers": 12,
    "heads": 12,
    "width": 768,
    "hidden": 3072,
}
QUICK = {"vocabulary": 256, "context": 32, "layers": 1, "heads": 1, "width": 64, "hidden": 64}
STEPS = 30
# Each step's losses may differ by this part of the whole fall of the loss.
CURVE_TOLERANCE = 0.01
# This is relative to the largest logit, and allows for bfloat16's roundings in all layers.
LOGIT_TOLERANCE = 0.04
# A card slows down under a lasting load such as training, so a sample has several steps.
SCHEDULE = timing.Schedule(batch_seconds=0.2, min_rounds=6, min_seconds=0.0)


@dataclass(frozen=True)
class Gpt2Row(ABC):
    id: str
    quick: bool

    @property
    def sizes(self) -> dict[str, int]:
        return QUICK if self.quick else FULL

    @property
    def model(self) -> str:
        return "a tiny GPT-2" if self.quick else "GPT-2 small"

    @needs_rust
    def measure(self, bench: Bench, result: Result) -> None:
        if not any(isinstance(peer, PyTorch) for peer in bench.peers):
            result.notes.append("left out: it needs PyTorch")
            return
        if str(EXAMPLES) not in sys.path:
            sys.path.append(str(EXAMPLES))
        self.compare(replace(bench, schedule=SCHEDULE), result)

    @abstractmethod
    def compare(self, bench: Bench, result: Result) -> None: ...

    def parameters(self, device: str) -> Any:
        """They are the same each time, and drawn as for GPT-2's own training."""
        import torch

        from gpt2.parameters import Config, Parameters

        torch.manual_seed(0)
        parameters = Parameters.zeros(Config(**self.sizes), device)
        for name, tensor in parameters.named.items():
            if tensor.ndim == 2:
                depth = 2 * parameters.config.layers if "c_proj" in name else 1
                tensor.normal_(std=0.02 / depth**0.5)
            elif name.endswith("weight"):
                tensor.fill_(1)
        return parameters

    def tokens(self, device: str, *shape: int) -> Tensor:
        """They follow Zipf's law, as words do, so there is something to learn."""
        import torch

        torch.manual_seed(1)
        return (self.sizes["vocabulary"] ** torch.rand(shape, device=device)).long() - 1


class Training(Gpt2Row):
    @property
    def batch(self) -> int:
        return 2 if self.quick else 16

    @property
    def rate(self) -> float:
        """The tiny model needs a higher one for its loss to fall within these few steps."""
        return 5e-3 if self.quick else 3e-4

    @property
    def title(self) -> str:
        return f"training step of {self.model}, bfloat16 {self.batch} x {self.sizes['context']}"

    def trainer(self, name: str, device: str) -> Any:
        import torch

        from benches import gpt2_peer
        from gpt2.trainer import Trainer

        parameters = self.parameters(device)
        return (
            Trainer(parameters, torch.bfloat16) if name == OURS else gpt2_peer.Trainer(parameters)
        )

    def batches(self, device: str) -> list[tuple[Tensor, Tensor]]:
        texts = self.tokens(device, STEPS, self.batch, self.sizes["context"] + 1)
        return [(text[:, :-1].contiguous(), text[:, 1:].contiguous()) for text in texts]

    def curve(self, trainer: Any, device: str) -> list[float]:
        """The loss of each step, while the learning rate warms up."""
        steps = enumerate(self.batches(device), 1)
        return [trainer.step(*batch, self.rate * n / STEPS).item() for n, batch in steps]


def compare_curves(ours: list[float], theirs: list[float]) -> str | None:
    allowed = CURVE_TOLERANCE * (theirs[0] - theirs[-1])
    for step, (our_loss, their_loss) in enumerate(zip(ours, theirs, strict=True), 1):
        if not abs(our_loss - their_loss) <= allowed:
            return f"the loss in step {step} is {our_loss:.4f}, but PyTorch's is {their_loss:.4f}"
    return None


class TrainingTime(Training):
    def compare(self, bench: Bench, result: Result) -> None:
        trainers = {name: self.trainer(name, bench.device) for name in (OURS, PyTorch.name)}
        result.record_check(
            compare_curves(*(self.curve(it, bench.device) for it in trainers.values()))
        )
        batch = self.batches(bench.device)[0]
        calls = {name: partial(it.step, *batch, self.rate) for name, it in trainers.items()}
        bench.time(calls, result, MILLISECONDS)


class TrainingMemory(Training):
    @property
    def title(self) -> str:
        return f"{super().title} (peak memory)"

    def compare(self, bench: Bench, result: Result) -> None:
        (ours, our_curve), (theirs, their_curve) = (
            self.peak(it, bench) for it in (OURS, PyTorch.name)
        )
        result.record_check(compare_curves(our_curve, their_curve))
        result.unit, result.ours, result.peers = "MiB", ours / MIB, {PyTorch.name: theirs / MIB}
        result.ratio = theirs / ours

    def peak(self, name: str, bench: Bench) -> tuple[int, list[float]]:
        """Returns the peak in bytes, with the model and the optimiser, and the loss curve."""
        from torch import cuda

        bench.release_memory()
        before = cuda.memory_allocated() + our_allocators_bytes(bench.device)
        trainer = self.trainer(name, bench.device)
        curve = self.curve(trainer, bench.device)
        # Compiling is over by now, and its memory does not count.
        cuda.reset_peak_memory_stats()
        trainer.step(*self.batches(bench.device)[0], self.rate)
        return cuda.max_memory_allocated() + our_allocators_bytes(bench.device) - before, curve


class Decoding(Gpt2Row):
    """The prompt fills half of the context, and both sides have a cache for all of it."""

    @property
    def title(self) -> str:
        return f"greedy decoding with {self.model}, bfloat16, batch 1 (per token)"

    def compare(self, bench: Bench, result: Result) -> None:
        import torch

        from benches import gpt2_peer
        from gpt2.decoder import Decoder
        from gpt2.model import Model

        parameters, context = (
            self.parameters(bench.device).copy(torch.bfloat16),
            self.sizes["context"],
        )
        prompt, count = self.tokens(bench.device, context // 2).tolist(), context // 4
        ours, theirs = Decoder(Model(parameters), context), gpt2_peer.Decoder(parameters)

        def decode(decoder: Any, replay: Callable[[], None]) -> None:
            decoder.token.fill_(prompt[-1])
            decoder.position.fill_(len(prompt) - 1)
            for _ in range(count):
                replay()

        def find_problem(name: str, decoder: Any) -> str | None:
            """Near ties may go either way, so each side is checked on its own text, in float32."""
            decoder.start(prompt)
            calls[name]()
            chosen = decoder.text[len(prompt) :][:count]
            text = torch.cat([chosen.new_tensor(prompt), chosen[:-1]])
            weights = parameters.copy(torch.float32).named
            inputs = weights, parameters.config, text[None], torch.arange(len(text)).to(text)
            exact = gpt2_peer.logits_of(*inputs, dtype=torch.float32)[0, -count:]
            shortfalls = exact.amax(1) - exact.gather(1, chosen[:, None])[:, 0]
            errors = torch.cat([shortfalls, decoder.logits[0] - exact[-1]]).abs()
            is_right = errors.max() <= LOGIT_TOLERANCE * exact.abs().max()
            return None if is_right else f"the tokens or the logits of {name} are wrong"

        calls = {
            OURS: partial(decode, ours, ours.graph.replay),
            PyTorch.name: partial(decode, theirs, theirs.replay),
        }
        result.record_check(find_problem(OURS, ours) or find_problem(PyTorch.name, theirs))
        bench.time(calls, result, Unit("µs", 1e-6 * count))


def gpt2_rows(quick: bool) -> list[Row]:
    return [
        TrainingTime("gpt2-train", quick),
        TrainingMemory("gpt2-train-memory", quick),
        Decoding("gpt2-decode", quick),
    ]
