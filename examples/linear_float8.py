"""A linear layer on 8-bit floats with scales, on tensor cores."""

from pathlib import Path
from typing import NamedTuple

import torch
import torch.nn.functional as F

import ferrokern as fk

kernels = fk.load(Path(__file__).with_suffix(".rs"))


class Quantized(NamedTuple):
    """Stands for the tensor `values * scales`."""

    values: torch.Tensor  # float8_e4m3fn, of the shape (..., k).
    scales: torch.Tensor  # float32: a single one, or one for each row in the shape (..., 1).


def quantize(x: torch.Tensor, *, per_row: bool = True) -> Quantized:
    """Rounds bfloat16, float16 or float32 to float8, with a scale for each row or one for all."""
    rows = x.reshape(x.shape[:-1].numel(), x.shape[-1])
    values = torch.empty(rows.shape, dtype=torch.float8_e4m3fn, device=x.device)
    scales = torch.empty(len(rows), dtype=torch.float32, device=x.device)
    if per_row or x.numel() == 0:
        kernels.quantize(rows, None, values, scales)
        return Quantized(values.view(x.shape), scales.view(*x.shape[:-1], 1))
    largest = torch.linalg.vector_norm(x, torch.inf).float()
    kernels.quantize(rows, largest.view(1), values, scales)
    return Quantized(values.view(x.shape), scales[0])


def linear(
    x: Quantized, w: Quantized, bias: torch.Tensor | None = None, *, fast: bool = False
) -> torch.Tensor:
    """`F.linear(x, w, bias)`, where the bias and the result are bfloat16.

    `fast` is the `use_fast_accum` of `torch._scaled_mm`: on Hopper, the sums then keep only about
    14 bits. That costs accuracy as `k` grows.
    """
    *leading, depth = x.values.shape
    columns = w.values.shape[:1]
    if w.values.shape != (*columns, depth) or (bias is not None and bias.shape != columns):
        given = [x.values, w.values] if bias is None else [x.values, w.values, bias]
        shapes = ", ".join(str(tuple(it.shape)) for it in given)
        raise ValueError(f"the shapes must be (..., k), (n, k) and (n,), but they are {shapes}")
    rows = x.values.reshape(x.values.shape[:-1].numel(), depth)
    out = torch.empty(len(rows), *columns, dtype=torch.bfloat16, device=rows.device)
    bias = None if bias is None else bias.contiguous()
    kernels.linear(rows, w.values, _scales("x", x), _scales("w", w), bias, out, FAST=fast)
    return out.view(*leading, *columns)


def _scales(name: str, tensor: Quantized) -> torch.Tensor:
    found, per_row = tuple(tensor.scales.shape), (*tensor.values.shape[:-1], 1)
    if tensor.scales.numel() != 1 and found != per_row:
        raise ValueError(f"`{name}` needs one scale, or {per_row} of them, but it has {found}")
    return tensor.scales.flatten().contiguous()


def main() -> None:
    torch.manual_seed(0)
    x, w, bias = (torch.randn(shape).bfloat16() for shape in [(3, 70, 300), (150, 300), (150,)])
    exact = F.linear(x.double(), w.double(), bias.double())
    error = (linear(quantize(x), quantize(w), bias) - exact).norm() / exact.norm()
    # Each factor keeps four significant bits.
    assert error < 2**-4
    print(f"a float8 linear layer is within {error:.1%} of float64 on {x.device}")


if __name__ == "__main__":
    # A kernel runs where its tensors are, and PyTorch has no device `sim`.
    with torch.device(fk.default_device().replace("sim", "cpu")):
        main()
