"""One call on random operands, described so that every library can make it."""

import math
import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from ferrokern._bench.row import Unit

Shape = tuple[int, ...]

ITEM_SIZES = {"float16": 2, "bfloat16": 2, "float32": 4, "float64": 8, "int32": 4}
REDUCTIONS = {"sum", "argmax"}


@dataclass(frozen=True)
class Work:
    function: str  # Its name in ferrokern, NumPy, PyTorch and CuPy alike.
    dtype: str
    shapes: Sequence[Shape]
    options: Mapping[str, Any] = field(default_factory=dict)
    our_options: Mapping[str, Any] = field(default_factory=dict)
    transposed: int | None = None  # Which operand is passed as `.T`.
    as_operator: bool = False  # `a + b` in place of `add(a, b)`.
    on_host: bool = False  # Operands and result are NumPy arrays, so copies are timed too.
    only_peer: str | None = None

    def is_for(self, peer: str) -> bool:
        return self.only_peer in (None, peer)

    def view(self, stored: Sequence[Any]) -> list[Any]:
        return [x.T if index == self.transposed else x for index, x in enumerate(stored)]

    def bind(self, module: Any, operands: Sequence[Any], **options: Any) -> Callable[[], Any]:
        if self.as_operator and "out" not in options:
            return partial(getattr(operator, self.function), *operands)
        return partial(getattr(module, self.function), *operands, **self.options, **options)

    @property
    def viewed_shapes(self) -> list[Shape]:
        return [s[::-1] if index == self.transposed else s for index, s in enumerate(self.shapes)]

    @property
    def result_shape(self) -> Shape:
        shapes = self.viewed_shapes
        if self.function == "matmul":
            a, b = shapes
            return (*np.broadcast_shapes(a[:-2], b[:-2]), a[-2], b[-1])
        if self.function in REDUCTIONS:
            axis = self.options.get("axis")
            return () if axis is None else shapes[0][:axis] + shapes[0][axis + 1 :]
        return np.broadcast_shapes(*shapes)

    @property
    def operand_bytes(self) -> int:
        return sum(math.prod(shape) for shape in self.shapes) * ITEM_SIZES[self.dtype]

    @property
    def result_bytes(self) -> int:
        return math.prod(self.result_shape) * ITEM_SIZES[self.dtype]

    @property
    def operations(self) -> int:
        """Of a matmul, where a multiply-add is two."""
        return 2 * math.prod(self.result_shape) * self.viewed_shapes[0][-1]

    @property
    def throughput(self) -> Unit:
        """Arithmetic for matmul; otherwise each operand read once and the result written once."""
        if self.function == "matmul":
            return Unit("TOP/s" if self.dtype == "int32" else "TFLOP/s", 1e12, self.operations)
        return Unit("GB/s", 1e9, self.operand_bytes + self.result_bytes)

    @property
    def title(self) -> str:
        sizes = self.sizes_title()
        options = [
            f"{name}={value}" for name, value in {**self.options, **self.our_options}.items()
        ]
        words = " ".join([self.function, self.dtype, sizes, *options])
        return f"{words}, NumPy in and out" if self.on_host else words

    def sizes_title(self) -> str:
        if self.function == "matmul":
            return self.product_title()
        titles = [
            shape_title(shape) + (".T" if index == self.transposed else "")
            for index, shape in enumerate(self.shapes)
        ]
        if len(set(titles)) == 1:
            return titles[0]
        return (" + " if self.function == "add" else ", ").join(titles)

    def product_title(self) -> str:
        *batch, m, n = self.result_shape
        k = self.viewed_shapes[0][-1]
        parts = [f"{m}³" if m == n == k else f"{m} x {n} x {k}"]
        if batch:
            parts.append(f"batch of {math.prod(batch)}")
        if self.transposed is not None:
            parts.append(f"{'AB'[self.transposed]} transposed")
        return ", ".join(parts)


def shape_title(shape: Shape) -> str:
    if len(shape) == 2 and shape[0] == shape[1]:
        return f"{shape[0]}²"
    return " x ".join(
        f"2^{n.bit_length() - 1}" if n >= 2**20 and n.bit_count() == 1 else str(n) for n in shape
    )
