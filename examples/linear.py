"""A linear layer with a fused GELU, on tensor cores."""

from pathlib import Path

import torch
import torch.nn.functional as F

import ferrokern as fk

kernels = fk.load(Path(__file__).with_suffix(".rs"))


def linear_gelu(x: torch.Tensor, w: torch.Tensor, bias: torch.Tensor | None = None) -> torch.Tensor:
    """`gelu(F.linear(x, w, bias), approximate="tanh")`, for float16 or bfloat16."""
    bias = w.new_zeros(w.shape[:1]) if bias is None else bias
    if w.ndim != 2 or x.shape[-1:] != w.shape[1:] or bias.shape != w.shape[:1]:
        shapes = ", ".join(str(tuple(it.shape)) for it in (x, w, bias))
        raise ValueError(f"the shapes must be (..., k), (n, k) and (n,), but they are {shapes}")
    rows = x.shape[:-1].numel()
    out = x.new_empty(rows, len(w))
    kernels.linear_gelu(x.reshape(rows, w.shape[1]), w, bias.contiguous(), out)
    return out.view(*x.shape[:-1], len(w))


def main() -> None:
    torch.manual_seed(0)
    x, w, bias = (torch.randn(shape).bfloat16() for shape in [(3, 70, 100), (150, 100), (150,)])
    exact = F.gelu(F.linear(x.double(), w.double(), bias.double()), approximate="tanh")
    torch.testing.assert_close(linear_gelu(x, w, bias).double(), exact, rtol=2**-7, atol=1e-3)
    print(f"a linear layer with GELU matches float64 on {x.device}")


if __name__ == "__main__":
    # A kernel runs where its tensors are, and PyTorch has no device `sim`.
    with torch.device(fk.default_device().replace("sim", "cpu")):
        main()
