"""Flash attention in safe Rust, on tensor cores, with its backward pass."""

import functools
import math
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

import ferrokern as fk

kernels = fk.load(Path(__file__).with_suffix(".rs"))


@functools.cache
def backward_kernels() -> fk.Module:
    return fk.load(Path(__file__).with_name("attention_backward.rs"))


def scale_and_width(q: Tensor, v: Tensor) -> tuple[float, int]:
    """The factor for the scores, and the features of a tile. A load fills the rest with zeros."""
    return max(q.shape[3], 1) ** -0.5, 64 if max(q.shape[3], v.shape[3]) <= 64 else 128


def forward(
    q: Tensor, k: Tensor, v: Tensor, out: Tensor, log_totals: Tensor | None, causal: bool
) -> None:
    """Writes `out`, and for `backward` the float32 `log_totals` of (batch, heads, queries)."""
    scale, width = scale_and_width(q, v)
    logs = q.new_empty(0, 0, 0, dtype=torch.float32) if log_totals is None else log_totals
    kernels.attention(q, k, v, scale, causal, out, logs[..., None], D=width)


def workspace_for(q: Tensor, v: Tensor) -> Tensor:
    """Room for the sums of the queries' gradients, and for one more number for each query."""
    rows = math.prod(q.shape[:2]) * -(-q.shape[2] // 4) * 4
    return q.new_empty(rows * (scale_and_width(q, v)[1] + 1), dtype=torch.float32)


def backward(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    out: Tensor,
    log_totals: Tensor,
    d_out: Tensor,
    dq: Tensor,
    dk: Tensor,
    dv: Tensor,
    causal: bool,
    workspace: Tensor | None = None,
) -> None:
    """Writes `dq`, `dk` and `dv`. Calls can share one `workspace_for(q, v)`, as in a graph."""
    (batch, heads, queries, _), (scale, width) = q.shape, scale_and_width(q, v)
    # TMA needs rows of whole 16 bytes, also where a row runs along the queries.
    padded = -(-queries // 4) * 4
    room = workspace_for(q, v) if workspace is None else workspace
    room, deltas = room.split([batch * heads * padded * width, batch * heads * padded])
    sums, deltas = room.view(batch, heads, padded, width), deltas.view(batch, heads, padded)
    module = backward_kernels()
    module.prepare(out, d_out, sums, deltas[..., None], D=width)
    if width == 128:
        sums = room.view(batch, heads, width, padded)
    module.gradients(k, v, q, d_out, log_totals, deltas, scale, causal, dk, dv, sums, D=width)
    module.finish(sums.mT if width == 128 else sums, scale, dq)


class Attention(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, q: Tensor, k: Tensor, v: Tensor, causal: bool) -> Tensor:
        out = q.new_empty(*q.shape[:3], v.shape[3])
        log_totals = q.new_empty(q.shape[:3], dtype=torch.float32)
        forward(q, k, v, out, log_totals, causal)
        context.save_for_backward(q, k, v, out, log_totals)
        context.causal = causal
        return out

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context: Any, d_out: Tensor) -> tuple[Tensor | None, ...]:
        saved = context.saved_tensors
        gradients = [torch.empty_like(it) for it in saved[:3]]
        backward(*saved, d_out, *gradients, context.causal)
        return *gradients, None


def attention(q: Tensor, k: Tensor, v: Tensor, *, causal: bool = False) -> Tensor:
    """`F.scaled_dot_product_attention` on (batch, heads, length, d), with gradients.

    `k` and `v` may have fewer heads than `q`, as with `enable_gqa=True`. The dtype is float16 or
    bfloat16, or else float32, which does not use tensor cores.
    """
    are_alike = q.ndim == k.ndim == v.ndim == 4 and q.shape[::3] == k.shape[::3]
    if not are_alike or k.shape[:3] != v.shape[:3]:
        shapes = ", ".join(str(tuple(it.shape)) for it in (q, k, v))
        raise ValueError(
            "the shapes must be (batch, heads, queries, d), (batch, key heads, keys, d) and "
            f"(batch, key heads, keys, e), but they are {shapes}"
        )
    if q.shape[1] % k.shape[1] if k.shape[1] else q.shape[1]:
        raise ValueError(f"{q.shape[1]} heads cannot share {k.shape[1]} key heads evenly")
    features = max(q.shape[3], v.shape[3])
    if features > 128:
        raise ValueError(f"a head can have at most 128 features, but it has {features}")
    return Attention.apply(q, k, v, causal)


def main() -> None:
    torch.manual_seed(0)
    ours = [torch.randn(1, heads, 200, 64).bfloat16().requires_grad_() for heads in (4, 2, 2)]
    exact = [it.detach().double().requires_grad_() for it in ours]
    found = attention(*ours, causal=True)
    expected = F.scaled_dot_product_attention(*exact, is_causal=True, enable_gqa=True)
    torch.testing.assert_close(found.double(), expected, rtol=2**-7, atol=2**-7)
    d_out = torch.randn_like(found)
    found.backward(d_out)
    expected.backward(d_out.double())
    for x, reference in zip(ours, exact, strict=True):
        torch.testing.assert_close(x.grad.double(), reference.grad, rtol=2**-5, atol=2**-5)
    print(f"causal attention and its gradients match float64 on {found.device}")


if __name__ == "__main__":
    # A kernel runs where its tensors are, and PyTorch has no device `sim`.
    with torch.device(fk.default_device().replace("sim", "cpu")):
        main()
