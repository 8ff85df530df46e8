"""The heat equation: one step of a large plate, and many steps of a small one."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

import ferrokern as fk
from benches.examples import twins
from benches.examples.job import Call, Check, HostArray, Job, MemoryBound, count_wrong, load
from benches.user_kernels import returning
from ferrokern._bench.work import Shape, shape_title

# A product with a power of two is exact, so NumPy rounds just as a fused multiply-add does.
RATE = 0.125


@dataclass(frozen=True)
class HeatStep(MemoryBound):
    shape: Shape
    by_four: bool

    @property
    def title(self) -> str:
        cells = "four cells" if self.by_four else "one cell"
        return f"heat step float32 {shape_title(self.shape)}, {cells} at a time"

    @property
    def bytes_moved(self) -> int:
        return 2 * 4 * math.prod(self.shape)

    def prepare(self, generator: np.random.Generator) -> tuple[list[HostArray], Check]:
        return prepare_plates(generator, self.shape, steps=1)

    def ours(self, arrays: Sequence[fk.Array]) -> Call:
        old, new = arrays
        return returning([new], our_step(old, new, self.by_four))

    def theirs(self, module: Any, arrays: Sequence[Any]) -> Call:
        old, new = arrays
        return returning([new], twin_step(module, old, new, self.by_four))


@dataclass(frozen=True)
class HeatRun(Job):
    """A CUDA graph against a loop of launches. Each call continues from the last one's result."""

    shape: Shape
    recorded_steps: int  # This is even, so that a replay ends in the array that it began with.
    replays: int

    @property
    def steps(self) -> int:
        return self.recorded_steps * self.replays

    @property
    def title(self) -> str:
        return f"heat float32 {shape_title(self.shape)}, {self.steps:,} steps by graph"

    def prepare(self, generator: np.random.Generator) -> tuple[list[HostArray], Check]:
        return prepare_plates(generator, self.shape, self.steps)

    def ours(self, arrays: Sequence[fk.Array]) -> Call:
        plate, spare = arrays
        there, back = our_step(plate, spare, by_four=True), our_step(spare, plate, by_four=True)
        with fk.Graph() as graph:
            for _ in range(self.recorded_steps // 2):
                there()
                back()
        return returning([plate], partial(graph.replay, self.replays))

    def theirs(self, module: Any, arrays: Sequence[Any]) -> Call:
        plate, spare = arrays
        there = twin_step(module, plate, spare, by_four=True)
        back = twin_step(module, spare, plate, by_four=True)
        return returning([plate], *[there, back] * (self.steps // 2))


def our_step(old: fk.Array, new: fk.Array, by_four: bool) -> Callable[[], object]:
    kernels, (height, width) = load("heat"), old.shape
    if by_four:
        fours = [plate.reshape(height, width // 4, 4) for plate in (old, new)]
        return partial(kernels.step_by_four, RATE, *fours)
    return partial(kernels.step, RATE, old, new)


def twin_step(cupy: Any, old: Any, new: Any, by_four: bool) -> Callable[[], object]:
    height, width = old.shape
    name, columns = ("step_by_four", width // 4) if by_four else ("step", width)
    arguments = (np.float32(RATE), old, new, np.int32(height), np.int32(columns))
    return twins.launcher(cupy.RawKernel(twins.HEAT, name), (columns, height), *arguments)


def prepare_plates(
    generator: np.random.Generator, shape: Shape, steps: int
) -> tuple[list[HostArray], Check]:
    start = exact = generator.standard_normal(shape, np.float32)
    for _ in range(steps):
        padded = np.pad(exact, 1, "edge")
        around = (padded[:-2, 1:-1] + padded[2:, 1:-1]) + (padded[1:-1, :-2] + padded[1:-1, 2:])
        exact = exact + RATE * (around - 4 * exact)
    return [start, np.full_like(start, np.nan)], lambda plate: count_wrong(plate == exact)
