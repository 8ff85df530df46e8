"""The one mechanism behind these rows: check a kernel and its twins, and then time them."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeAlias

import ferrokern as fk
from benches.kernels.twins import Twin
from benches.without_rust import needs_rust
from ferrokern._bench import timing
from ferrokern._bench.comparison import Bench
from ferrokern._bench.peers import PyTorch
from ferrokern._bench.result import MILLISECONDS, OURS, Result, Unit, optional_peer
from ferrokern._bench.work import EPSILONS, ITEM_SIZES, Call, Shape, shape_title

Tensor: TypeAlias = Any  # PyTorch is imported only when a row runs.

EPSILON = EPSILONS["float32"]
SCHEDULE = timing.Schedule(batch_seconds=0.005, min_rounds=6, min_seconds=0.0)


@dataclass(frozen=True)
class Data:
    """Makes tensors on the device, by default with the row's dtype and shape."""

    torch: Any
    device: str
    dtype: str
    shape: Shape

    def empty(self, *shape: int, dtype: str | None = None) -> Tensor:
        element = getattr(self.torch, dtype or self.dtype)
        return self.torch.empty(shape or self.shape, dtype=element, device=self.device)

    def normal(self, *shape: int) -> Tensor:
        return self.empty(*shape).normal_()

    def integers(self, bound: int, *shape: int) -> Tensor:
        return self.empty(*shape, dtype="int64").random_(bound)

    def range(self, length: int) -> Tensor:
        return self.torch.arange(length, device=self.device)


class Output:
    """A tensor that every library writes in turn, and what it must then hold.

    An element may differ from the float64 value `exact` by one rounding to the tensor's dtype, plus
    `slack` for the arithmetic before that. A kernel that works in place finds `start` there.
    """

    def __init__(
        self, tensor: Tensor, exact: Tensor, slack: Tensor = 0.0, start: Tensor = None
    ) -> None:
        self.tensor, self.exact, self.start, self.tolerance = tensor, exact, start, slack
        if tensor.is_floating_point():
            import torch

            limits = torch.finfo(tensor.dtype)
            self.tolerance = exact.abs().clamp_(min=limits.tiny).mul_(limits.eps / 2).add_(slack)

    def reset(self) -> None:
        """Makes sure that an element which the next call does not write is wrong."""
        if self.start is not None:
            self.tensor.copy_(self.start)
        elif self.tensor.is_floating_point():
            self.tensor.fill_(math.nan)
        else:  # No integer is NaN, so give each element a value that is wrong there.
            self.tensor.copy_(self.exact == 0)

    def count_wrong(self, found: Tensor) -> int:
        # Every comparison with NaN is false, so count the right elements and not the wrong ones.
        is_near = (found - self.exact).abs_() <= self.tolerance
        is_same = (found == self.exact) | (found.isnan() & self.exact.isnan())
        right = is_near.where(self.exact.isfinite(), is_same).count_nonzero()
        return int(self.exact.numel() - right)


@dataclass(frozen=True)
class Case:
    """A call writes `outputs`, or else returns a new tensor for the first, or a tuple of all."""

    ours: Call
    twins: Sequence[Twin]  # Of several that belong to one peer, the fastest is timed.
    outputs: Sequence[Output]

    def find_problem(self, call: Call) -> str | None:
        for output in self.outputs:
            output.reset()
        returned = call()
        found = [output.tensor for output in self.outputs]
        if isinstance(returned, type(found[0])):
            found[0] = returned
        elif isinstance(returned, tuple):
            found = list(returned)
        for output, tensor in zip(self.outputs, found, strict=True):
            if wrong := output.count_wrong(tensor):
                return f"{wrong} of {tensor.numel()} elements are wrong or NaN"
        return None


@dataclass(frozen=True)
class KernelRow:
    id: str
    work: str  # The title, with `{}` in place of the dtype and the shape.
    set_up: Callable[[Data], Case]
    dtype: str
    shape: Shape
    # How often an array of this dtype and shape must be read or written, if that limits the speed.
    passes: int
    # If arithmetic limits it instead, the operations for each element of the shape.
    flops_per_element: int = 0
    # The shape for a quick run, if the twins take only whole tiles.
    quick_shape: Shape = ()

    @property
    def title(self) -> str:
        return self.work.format(f"{self.dtype} {shape_title(self.shape)}")

    @property
    def bytes_moved(self) -> int:
        return self.passes * math.prod(self.shape) * (ITEM_SIZES | {"uint8": 1})[self.dtype]

    def made_quick(self) -> "KernelRow":
        """Keeps the length of a row, or an odd length odd, since those decide which code runs."""
        *leading, last = self.shape
        shape = (*(min(n, 11) for n in leading), last if leading else 1024 + last % 1024)
        return replace(self, shape=self.quick_shape or shape)

    @needs_rust
    def measure(self, bench: Bench, result: Result) -> None:
        torch = next((peer.module for peer in bench.peers if isinstance(peer, PyTorch)), None)
        if torch is None:
            result.notes.append("left out: it needs PyTorch")
            return
        case = self.set_up(Data(torch, bench.device, self.dtype, self.shape))
        result.record_check(case.find_problem(case.ours))

        candidates: dict[str, list[Call]] = {}
        for twin in case.twins:
            with optional_peer(twin.peer, result.notes):
                call = twin.bind()
                # A twin that does other work would make the ratio meaningless.
                if problem := case.find_problem(call):
                    raise RuntimeError(problem)
                candidates.setdefault(twin.peer, []).append(call)

        # At full size a kernel runs several times as long as a call, so the queue of launches never
        # empties, and the calls' own cost is not in the time.
        calls = {peer: fastest(each, bench) for peer, each in candidates.items()}
        unit = Unit("GB/s", 1e9, self.bytes_moved) if self.passes else MILLISECONDS
        if self.flops_per_element:
            unit = Unit("TFLOP/s", 1e12, self.flops_per_element * math.prod(self.shape))
        replace(bench, schedule=SCHEDULE).time({OURS: case.ours, **calls}, result, unit)


def fastest(calls: Sequence[Call], bench: Bench) -> Call:
    def seconds(call: Call) -> float:
        return min(timing.time_batch(call, 10, bench.synchronize) for _ in range(3))

    return min(calls, key=seconds) if len(calls) > 1 else calls[0]


def family(
    work: str,
    set_up: Callable[[Data], Case],
    rows: Mapping[str, tuple[str, Shape]],
    passes: int = 0,
) -> list[KernelRow]:
    """Returns the rows of one kernel, from the dtype and shape of each id."""
    return [KernelRow(row_id, work, set_up, *sizes, passes) for row_id, sizes in rows.items()]


def load(name: str) -> fk.Module:
    return fk.load(Path(__file__).with_name(f"{name}.rs"))
