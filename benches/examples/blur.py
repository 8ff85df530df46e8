"""The 5 x 5 Gaussian blur of a colour image."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

import ferrokern as fk
from benches.examples import twins
from benches.examples.job import Call, Check, HostArray, MemoryBound, count_wrong, load
from benches.user_kernels import returning
from ferrokern._bench.work import Shape, shape_title

WEIGHTS = (1, 4, 6, 4, 1)


@dataclass(frozen=True)
class Blur(MemoryBound):
    shape: Shape  # In pixels.

    @property
    def title(self) -> str:
        return f"blur uint8 {shape_title((*self.shape, 3))}"

    @property
    def bytes_moved(self) -> int:
        return 2 * 3 * math.prod(self.shape)

    def prepare(self, generator: np.random.Generator) -> tuple[list[HostArray], Check]:
        image = generator.integers(0, 256, (*self.shape, 3), np.uint8)
        exact = blurred(image)
        # No byte value is always wrong, so the output starts as the complement of the right image.
        return [image, ~exact], lambda out: count_wrong(out == exact)

    def ours(self, arrays: Sequence[fk.Array]) -> Call:
        image, out = arrays
        return returning([out], partial(load("blur").blur, image, out))

    def theirs(self, module: Any, arrays: Sequence[Any]) -> Call:
        (image, out), (height, width) = arrays, self.shape
        blur, sizes = module.RawKernel(twins.BLUR, "blur"), (np.int32(height), np.int32(width))
        return returning([out], twins.launcher(blur, (width, height), image, out, *sizes))


def blurred(image: HostArray) -> HostArray:
    height, width, _ = image.shape
    padded = np.pad(image, [(2, 2), (2, 2), (0, 0)], "edge").astype(np.uint32)
    columns: Any = sum(weight * padded[i : i + height] for i, weight in enumerate(WEIGHTS))
    sums = sum(weight * columns[:, i : i + width] for i, weight in enumerate(WEIGHTS))
    return np.asarray((sums + 128) // 256, np.uint8)
