"""Each layer's forward and backward pass, on matrices with a row for each token.

A backward pass returns the gradient of its input, and puts those of its parameters in `gradient`.
"""

import functools
import math
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

import attention
import ferrokern as fk
import layer_norm
from gpt2.parameters import Layer


@functools.cache
def kernels(name: str) -> Any:
    """Loads a file when it is first needed, so that generating compiles nothing for training."""
    return fk.load(Path(__file__).with_name(f"{name}.rs"))


def embed(tokens: Tensor, positions: Tensor, token_table: Tensor, position_table: Tensor) -> Tensor:
    out = token_table.new_empty(tokens.numel(), token_table.shape[1])
    kernels("embedding").forward(tokens, positions, token_table, position_table, out)
    return out


def norm(x: Tensor, layer: Layer, epsilon: float) -> tuple[Tensor, Tensor]:
    """Returns the result, and the statistics that the backward pass needs."""
    out, statistics = torch.empty_like(x), x.new_empty(len(x), 2, dtype=torch.float32)
    layer_norm.kernels.forward(x, *layer, epsilon, out, statistics)
    return out, statistics


def norm_backward(
    dy: Tensor, skipped: Tensor | None, x: Tensor, statistics: Tensor, layer: Layer, gradient: Layer
) -> Tensor:
    """`skipped` is the gradient that reaches `x` through the residual connection. It is updated."""
    width, rows = layer_norm.tile_for(x.shape[1])
    dx = torch.empty_like(x) if skipped is None else skipped
    partials = statistics.new_empty(-(-len(x) // rows), x.shape[1], 2)
    arrays = x, dy, layer.weight, statistics, dx, partials
    layer_norm.kernels.backward(*arrays, WIDTH=width, ADDS=skipped is not None)
    for part, sums in zip(partials.unbind(2), gradient, strict=True):
        layer_norm.kernels.sum_rows(part, sums[None])
    return dx


def linear(x: Tensor, layer: Layer, residual: Tensor | None = None) -> Tensor:
    """A bias that is longer than the weight pads each row of the result with its last items."""
    out = x.new_empty(len(x), len(layer.bias))
    kernels("linear").linear(x, *layer, residual, out)
    return out


def linear_gelu(x: Tensor, layer: Layer) -> tuple[Tensor, Tensor]:
    """Returns the result, and GELU's slopes."""
    out, slopes = (x.new_empty(len(x), len(layer.bias)) for _ in range(2))
    kernels("linear").linear_gelu(x, *layer, out, slopes)
    return out, slopes


@functools.cache
def splits_for(weight: torch.Size, tokens: int, device: torch.device) -> int:
    """The fastest split of the tokens for a weight's gradient, in tiles of 192 x 192."""
    if device.type == "cpu":
        return 1
    blocks = torch.cuda.get_device_properties(device).multi_processor_count
    tiles = math.prod(math.ceil(length / 192) for length in weight)
    # Adding a tile to the gradient takes about as long as summing 384 tokens.
    return min(range(1, 17), key=lambda n: math.ceil(n * tiles / blocks) * (tokens / n + 384))


def linear_backward(
    dy: Tensor, x: Tensor, layer: Layer, gradient: Layer, slopes: Tensor | None = None
) -> Tensor:
    """Adds to `gradient`. With the `slopes` of the GELU that made `x`, it goes through that too.

    `dy` may be a stack of matrices, each for a part of the outputs.
    """
    dy = dy.view(-1, *dy.shape[-2:])
    weight, d_weight = (it.weight.view(len(dy), -1, x.shape[1]) for it in (layer, gradient))
    dx, splits = torch.empty_like(x), splits_for(layer.weight.shape, len(x), x.device)
    kernels("linear_backward").weight_gradient(dy, x, splits, d_weight, gradient.bias)
    kernels("linear_backward").input_gradient(dy, weight, slopes, dx)
    return dx


def split_heads(x: Tensor, batch: int, heads: int) -> Tensor:
    """A view with the axes (batch, head, position, feature)."""
    return x.view(batch, len(x) // batch, heads, -1).transpose(1, 2)


def split_qkv(qkv: Tensor, batch: int, heads: int) -> tuple[Tensor, Tensor, Tensor]:
    q, k, v = split_heads(qkv, batch, 3 * heads).chunk(3, 1)
    return q, k, v


def attend(qkv: Tensor, batch: int, heads: int) -> tuple[Tensor, Tensor]:
    """Returns the result, and the logarithms of the softmax's totals."""
    out = qkv.new_empty(len(qkv), qkv.shape[1] // 3)
    log_totals = qkv.new_empty(batch, heads, len(qkv) // batch, dtype=torch.float32)
    q, k, v = split_qkv(qkv, batch, heads)
    attention.forward(q, k, v, split_heads(out, batch, heads), log_totals, causal=True)
    return out, log_totals


def attend_backward(dy: Tensor, qkv: Tensor, out: Tensor, log_totals: Tensor) -> Tensor:
    """Returns a stack of the three gradients, because a kernel's outputs cannot be interleaved."""
    batch, heads, _ = log_totals.shape
    d_qkv = dy.new_empty(3, *dy.shape)
    q, k, v = split_qkv(qkv, batch, heads)
    out, dy, dq, dk, dv = (split_heads(it, batch, heads) for it in (out, dy, *d_qkv))
    attention.backward(q, k, v, out, log_totals, dy, dq, dk, dv, causal=True)
    return d_qkv
