"""A training step of a stack of `Linear` layers: ours, against PyTorch's own."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import ferrokern as fk
from ferrokern._bench.comparison import Bench
from ferrokern._bench.peers import PyTorch
from ferrokern._bench.result import MILLISECONDS, OURS, Result

LAYERS = 4
MIB = 2**20
# This is relative to a gradient's largest element. float32 stays within it, and TF32 does not.
TOLERANCE = 2e-5


class Training:
    """A network with its data and its optimiser. For one `size`, the start is always the same."""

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

    @property
    def title(self) -> str:
        return f"training step, {LAYERS} x Linear float32 {self.size}, batch {self.size}"

    def measure(self, bench: Bench, result: Result) -> None:
        peer = next((peer for peer in bench.peers if isinstance(peer, PyTorch)), None)
        if peer is None:
            result.notes.append("left out: it needs PyTorch")
            return
        result.record_check(find_problem(peer, self.size))
        self.compare(bench, peer, result)

    @abstractmethod
    def compare(self, bench: Bench, peer: PyTorch, result: Result) -> None: ...


class TrainingTime(TrainingRow):
    def compare(self, bench: Bench, peer: PyTorch, result: Result) -> None:
        calls = {
            name: Training(peer, self.size, is_ours=name == OURS).step for name in (OURS, peer.name)
        }
        bench.time(calls, result, MILLISECONDS)


class TrainingMemory(TrainingRow):
    @property
    def title(self) -> str:
        return f"{super().title} (peak memory)"

    def compare(self, bench: Bench, peer: PyTorch, result: Result) -> None:
        ours, theirs = (self.peak(bench, peer, is_ours) for is_ours in (True, False))
        result.unit, result.ours, result.peers = "MiB", ours / MIB, {peer.name: theirs / MIB}
        result.ratio = theirs / ours

    def peak(self, bench: Bench, peer: PyTorch, is_ours: bool) -> int:
        """Returns the peak in bytes, with the network, its data and our own allocator's memory."""
        cuda = peer.module.cuda
        bench.release_memory()
        before = cuda.memory_allocated() + our_allocators_bytes(bench.device)
        training = Training(peer, self.size, is_ours)
        cuda.reset_peak_memory_stats()
        training.step()
        training.step()
        return int(cuda.max_memory_allocated() + our_allocators_bytes(bench.device) - before)


def our_allocators_bytes(device: str) -> int:
    memory = fk.memory_info(device)
    return memory.used + memory.cached
