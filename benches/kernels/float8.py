"""The float8 linear layer, against `torch._scaled_mm` with the same scales and accuracy."""

import math
from dataclasses import replace
from functools import partial

from benches.examples.job import load
from benches.kernels.case import Case, Data, KernelRow, Output, Tensor, family
from benches.kernels.products import LAYERS
from benches.kernels.twins import Vendor

# Whether each row of a matrix has its own scale, and whether tensor cores add up all of K.
SETTINGS = {
    "float8-tensor": (False, False),
    "float8-row": (True, False),
    "float8-tensor-fast": (False, True),
    "float8-row-fast": (True, True),
}


def quantized(data: Data, rows: int, per_row: bool, size: float) -> tuple[Tensor, Tensor]:
    """Values that fill the dtype's range, and the scales that bring them to about `size`."""
    values = data.empty(rows, data.shape[2], dtype="float32").normal_(std=80).clamp_(-448, 448)
    scales = data.empty(rows if per_row else 1, 1, dtype="float32").uniform_(0.5, 1.5) * size / 80
    return values.to(getattr(data.torch, data.dtype)), scales


def linear(data: Data, per_row: bool, fast: bool) -> Case:
    rows, columns, depth = data.shape
    x, x_scales = quantized(data, rows, per_row, 1)
    w, w_scales = quantized(data, columns, per_row, 1 / math.sqrt(depth))
    bias = data.empty(columns, dtype="bfloat16").normal_()
    out = data.empty(rows, columns, dtype="bfloat16")
    left, right = x.double() * x_scales, w.double() * w_scales
    # Hopper keeps about 14 bits of a sum, so the errors grow with the terms between promotions.
    slack = left.abs() @ right.abs().T * (2**-8 if fast else 2**-11)
    options = {"out_dtype": out.dtype, "use_fast_accum": fast}
    twin = Vendor(data.torch._scaled_mm, x, w.T, x_scales, w_scales.T, bias, **options)
    kernel = load("linear_float8").linear
    ours = partial(kernel, x, w, x_scales.view(-1), w_scales.view(-1), bias, out, FAST=fast)
    return Case(ours, [twin], [Output(out, left @ right.T + bias, slack)])


def rows_of(name: str) -> list[KernelRow]:
    per_row, fast = SETTINGS[name]
    title = "linear {}, " + ("row" if per_row else "tensor") + " scales" + ", fast sums" * fast
    shapes = {f"{name}-{layer}": ("float8_e4m3fn", shape) for layer, shape in LAYERS.items()}
    rows = family(title, partial(linear, per_row=per_row, fast=fast), shapes)
    return [replace(row, flops_per_element=2, quick_shape=(256, 256, 64)) for row in rows]


ROWS = [row for name in SETTINGS for row in rows_of(name)]
