"""The peers that are written in Triton. Only a row that runs one imports this module."""

import torch
import triton
import triton.language as tl
from torch.library import triton_op, wrap_triton

BLOCK = 1024


# Triton reads annotations as its own types, so the parameters have none, as in its tutorials.
@triton.jit
def saxpy(a, x, y, out, n, BLOCK: tl.constexpr):
    i = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + i, a * tl.load(x + i, i < n) + tl.load(y + i, i < n), i < n)


def grid(n: int) -> tuple[int]:
    return ((n + BLOCK - 1) // BLOCK,)


@triton_op("benches::triton_saxpy", mutates_args=())
def saxpy_op(a: float, x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
    out, n = torch.empty_like(x), x.numel()
    wrap_triton(saxpy)[grid(n)](a, x, y, out, n, BLOCK)
    return out
