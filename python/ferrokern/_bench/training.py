"""A training step of a stack of `Linear` layers: ours, against PyTorch's own."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import partial
from typing import Any

import ferrokern as fk
from ferrokern._bench import timing
from ferrokern._bench.libraries import PyTorch
from ferrokern._bench.row import MILLISECONDS, OURS, Bench, Result

LAYERS = 4
MIB = 2**20
# Of a gradient's largest element: above float32's roundings, and below those of TF32's operands.
TOLERANCE = 2e-5


class Training:
    """A network with its data and its optimiser. All of one `size` start the same."""

    def __init__(self, peer: PyTorch, size: int, is_ours: bool, dtype: str = "float32") -> None:
        import torch

        from ferrokern.torch import Linear

        linear = Linear if is_ours else torch.nn.Linear
        torch.manual_seed(0)
        # Unlike ReLU, GELU has no jump at which a rounding would change the gradient.
        layers = [(linear(size, size, device=peer.device), torch.nn.GELU()) for _ in range(LAYERS)]
        self.model = torch.nn.Sequential(*(each for pair in layers for each in pair))
        self.model.to(getattr(torch, dtype))
        self.x, self.y = peer.random((2, size, size), "float32").to(getattr(torch, dtype))
        self.optimiser = torch.optim.SGD(self.model.parameters(), lr=0.01)
        self.loss = torch.nn.MSELoss()

    def step(self) -> None:
        self.optimiser.zero_grad()
        self.loss(self.model(self.x), self.y).backward()
        self.optimiser.step()

    def first_gradients(self) -> list[Any]:
        self.step()
        return [parameter.grad for parameter in self.model.parameters()]


def find_problem(peer: PyTorch, size: int) -> str | None:
    found = Training(peer, size, is_ours=True).first_gradients()
    exact = Training(peer, size, is_ours=False, dtype="float64").first_gradients()
    right = sum(
        int((abs(ours - theirs) <= TOLERANCE * abs(theirs).max()).sum())
        for ours, theirs in zip(found, exact, strict=True)
    )
    count = sum(gradient.numel() for gradient in exact)
    return None if right == count else f"{count - right} of {count} gradients are wrong or NaN"


@dataclass(frozen=True)
class TrainingRow(ABC):
    id: str
    size: int
    target: float

    @property
    def title(self) -> str:
        return f"training step, {LAYERS} x Linear float32 {self.size}, batch {self.size}"

    def measure(self, bench: Bench, result: Result) -> None:
        peer = next((peer for peer in bench.peers if isinstance(peer, PyTorch)), None)
        if peer is None:
            result.notes.append("left out: it needs PyTorch")
            return
        result.target = self.target
        result.record_check(find_problem(peer, self.size))
        self.compare(bench, peer, result)

    @abstractmethod
    def compare(self, bench: Bench, peer: PyTorch, result: Result) -> None: ...


class TrainingTime(TrainingRow):
    def compare(self, bench: Bench, peer: PyTorch, result: Result) -> None:
        schedule = timing.QUICK if bench.quick else timing.FULL
        batches = partial(
            timing.Batches,
            synchronize=peer.synchronize,
            batch_seconds=schedule.batch_seconds,
            on_cpu=False,
        )
        steps = {name: Training(peer, self.size, name == OURS).step for name in (OURS, peer.name)}
        samplers = {name: batches(step) for name, step in steps.items()}
        seconds = timing.interleave(samplers, schedule, result.record_lost_peer)
        result.record_times(seconds, MILLISECONDS)


class TrainingMemory(TrainingRow):
    @property
    def title(self) -> str:
        return f"{super().title} (peak memory)"

    def compare(self, bench: Bench, peer: PyTorch, result: Result) -> None:
        ours, theirs = (self.peak(bench, peer, is_ours) for is_ours in (True, False))
        result.unit, result.ours, result.peers = "MiB", ours / MIB, {peer.name: theirs / MIB}
        result.ratio = theirs / ours

    def peak(self, bench: Bench, peer: PyTorch, is_ours: bool) -> int:
        """The network's and its data's bytes count too, and any that our own allocator takes."""
        cuda = peer.module.cuda
        bench.release_memory()
        before = cuda.memory_allocated() + held_by_us(bench.device)
        training = Training(peer, self.size, is_ours)
        cuda.reset_peak_memory_stats()
        training.step()
        training.step()
        return int(cuda.max_memory_allocated() + held_by_us(bench.device) - before)


def held_by_us(device: str) -> int:
    memory = fk.memory_info(device)
    return memory.used + memory.cached
