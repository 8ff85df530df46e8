"""The softmax of each row, against PyTorch's own."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

import ferrokern as fk
from benches.examples.job import Call, Check, HostArray, MemoryBound, count_wrong, load
from benches.user_kernels import returning
from ferrokern._bench.work import EPSILONS, ITEM_SIZES, Shape, shape_title

# The tolerance, in epsilons of float32. The subtraction and the fast exponential cost about 1.2 for
# each unit that a value lies below its row's maximum, which is at most 12 here. The sum adds a few.
ROUNDINGS = 32


@dataclass(frozen=True)
class Softmax(MemoryBound):
    peer = "PyTorch"

    shape: Shape
    dtype: str

    @property
    def title(self) -> str:
        return f"softmax {self.dtype} {shape_title(self.shape)}"

    @property
    def bytes_moved(self) -> int:
        return 2 * ITEM_SIZES[self.dtype] * math.prod(self.shape)

    def prepare(self, generator: np.random.Generator) -> tuple[list[HostArray], Check]:
        x = generator.standard_normal(self.shape, np.float32)
        if self.dtype == "bfloat16":  # It is the high half of a float32.
            x = (x.view(np.uint32) & 0xFFFF0000).view(np.float32)
        exact = np.exp(x, dtype=np.float64)
        exact /= exact.sum(axis=1, keepdims=True)
        relative = EPSILONS[self.dtype] / 2 + ROUNDINGS * EPSILONS["float32"]
        return [x], lambda out: count_wrong(abs(out - exact) <= relative * exact)

    def ours(self, arrays: Sequence[fk.Array]) -> Call:
        x = arrays[0].astype(self.dtype)
        out = fk.full(x.shape, math.nan, self.dtype, device=x.device)
        return returning([out], partial(load("softmax").softmax, x, out))

    def theirs(self, module: Any, arrays: Sequence[Any]) -> Call:
        x = arrays[0].to(getattr(module, self.dtype))
        return lambda: [module.softmax(x, dim=1)]
