"""One call on random operands, described so that every library can make it."""

import math
import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from ferrokern._bench.result import Unit

Shape = tuple[int, ...]
Call = Callable[..., Any]

ITEM_SIZES = {"float16": 2, "bfloat16": 2, "float32": 4, "float64": 8, "int32": 4}
EPSILONS = {"float16": 2**-10, "bfloat16": 2**-7, "float32": 2**-23, "float64": 2**-52, "int32": 0}


@dataclass(frozen=True)
class Work:
    function: str  # It has this name in ferrokern, NumPy, PyTorch and CuPy alike.
    dtype: str
    shapes: Sequence[Shape]
    options: Mapping[str, Any] = field(default_factory=dict)
    our_options: Mapping[str, Any] = field(default_factory=dict)
    transposed: int | None = None  # The index of a square operand that is passed as `.T`.
    as_operator: bool = False  # Call `a + b` instead of `add(a, b)`.
    on_host: bool = False  # Operands and result are NumPy arrays, so the copies are timed too.

    def view(self, stored: Sequence[Any]) -> list[Any]:
        return [x.T if index == self.transposed else x for index, x in enumerate(stored)]

    def bind(self, module: Any, operands: Sequence[Any], **options: Any) -> Call:
        if self.as_operator and "out" not in options:
            return partial(getattr(operator, self.function), *operands)
        return partial(getattr(module, self.function), *operands, **self.options, **options)

    def elementwise_reference(self, xp: Any, *operands: Any) -> tuple[Any, Any]:
        """The result for float64 operands, and the documented bound on each element's error."""
        exact = getattr(xp, self.function)(*operands)
        return exact, {"add": 0.5, "exp": 3}[self.function] * EPSILONS[self.dtype] * abs(exact)

    @property
    def result_shape(self) -> Shape:
        a, b = self.shapes[0], self.shapes[-1]
        if self.function == "matmul":
            return (*a[:-1], b[-1])
        if self.function in ("sum", "argmax"):
            axis = self.options.get("axis")
            return () if axis is None else a[:axis] + a[axis + 1 :]
        return np.broadcast_shapes(*self.shapes)

    @property
    def throughput(self) -> Unit:
        """Counts a matmul's arithmetic, or else one pass over each operand and the result."""
        if self.function == "matmul":
            operations = 2 * math.prod(self.result_shape) * self.shapes[0][-1]
            return Unit("TOP/s" if self.dtype == "int32" else "TFLOP/s", 1e12, operations)
        elements = sum(map(math.prod, [*self.shapes, self.result_shape]))
        return Unit("GB/s", 1e9, elements * ITEM_SIZES[self.dtype])

    @property
    def sizes(self) -> str:
        if self.function == "matmul":
            return f"{self.shapes[0][0]}³"  # The built-in rows multiply only square matrices.
        each = [shape_title(s) + ".T" * (i == self.transposed) for i, s in enumerate(self.shapes)]
        return " + ".join(dict.fromkeys(each))

    @property
    def title(self) -> str:
        options = [f"{key}={value}" for key, value in {**self.options, **self.our_options}.items()]
        words = " ".join([self.function, self.dtype, self.sizes, *options])
        return f"{words}, NumPy in and out" if self.on_host else words


def shape_title(shape: Shape) -> str:
    if len(shape) == 2 and shape[0] == shape[1]:
        return f"{shape[0]}²"
    return " x ".join(
        f"2^{n.bit_length() - 1}" if n >= 2**20 and n.bit_count() == 1 else str(n) for n in shape
    )
