"""GPT-2's forward and backward pass over whole sequences."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from gpt2 import layers
from gpt2.parameters import Block, Layer, Parameters

# The logits of 16 x 1024 tokens would take 1.6 GB, so the loss takes this many tokens at a time.
# With GPT-2 small, their gradient then has a tile for each of an H100's 132 multiprocessors.
LOSS_TOKENS = 44 * 128


class Saved(NamedTuple):
    """What a block's backward pass needs of its forward pass, in the order of computing."""

    x: Tensor
    attention_in: Tensor
    attention_statistics: Tensor
    qkv: Tensor
    attended: Tensor
    log_totals: Tensor
    middle: Tensor
    mlp_in: Tensor
    mlp_statistics: Tensor
    expanded: Tensor
    slopes: Tensor


class Model:
    """It computes in the dtype of its parameters. Tokens are int64, as (batch, length)."""

    def __init__(self, parameters: Parameters) -> None:
        self.parameters, self.config = parameters, parameters.config
        # The last layer shares the embedding's weights, and has no bias. One of minus infinity pads
        # the rows of logits to whole cache lines, with tokens that are impossible.
        padding = parameters.flat.new_zeros(-(-self.config.vocabulary // 64) * 64)
        padding[self.config.vocabulary :] = -math.inf
        self.head = Layer(parameters.tokens, padding)

    def logits(self, tokens: Tensor) -> Tensor:
        x, _ = self.forward(tokens)
        normed, _ = layers.norm(x, self.parameters.last_norm, self.config.epsilon)
        logits = layers.linear(normed, self.head)
        return logits.view(*tokens.shape, -1)[..., : self.config.vocabulary]

    def forward(self, tokens: Tensor) -> tuple[Tensor, list[Saved]]:
        """Returns the last block's result, and what each block has saved."""
        tables = self.parameters.tokens, self.parameters.positions
        x = layers.embed(tokens.contiguous(), self.positions_of(tokens), *tables)
        saved = []
        for block in self.parameters.blocks:
            x, own = self.block_forward(x, block, len(tokens))
            saved.append(own)
        return x, saved

    def loss_and_gradients(self, tokens: Tensor, labels: Tensor, gradients: Parameters) -> Tensor:
        """Returns the mean cross-entropy, and fills `gradients`, which must be float32 zeros."""
        if labels.shape != tokens.shape:
            raise ValueError(f"the labels are {labels.shape}, but the tokens {tokens.shape}")
        x, saved = self.forward(tokens)
        normed, statistics = layers.norm(x, self.parameters.last_norm, self.config.epsilon)

        loss, chunks = gradients.flat.new_zeros(()), []
        head_gradient = Layer(gradients.tokens, gradients.flat.new_empty(0))
        parts = zip(normed.split(LOSS_TOKENS), labels.flatten().split(LOSS_TOKENS), strict=True)
        for part, wanted in parts:
            logits = layers.linear(part, self.head)
            in_eights = logits.view(len(part), -1, 8)
            layers.kernels("cross_entropy").cross_entropy(wanted, 1 / len(x), in_eights, loss)
            chunks.append(layers.linear_backward(logits, part, self.head, head_gradient))
            del logits, in_eights

        last_norm = self.parameters.last_norm, gradients.last_norm
        dx = layers.norm_backward(torch.cat(chunks), None, x, statistics, *last_norm)
        for block, gradient in zip(
            self.parameters.blocks[::-1], gradients.blocks[::-1], strict=True
        ):
            dx = self.block_backward(dx, saved.pop(), block, gradient)
        indices = tokens.contiguous(), self.positions_of(tokens)
        layers.kernels("embedding").backward(*indices, dx, gradients.tokens, gradients.positions)
        return loss

    def positions_of(self, tokens: Tensor) -> Tensor:
        batch, length = tokens.shape
        if not 0 < length <= self.config.context:
            raise ValueError(f"the model takes 1 to {self.config.context} tokens, and not {length}")
        return torch.arange(length, device=tokens.device).repeat(batch)

    def block_forward(self, x: Tensor, block: Block, batch: int) -> tuple[Tensor, Saved]:
        attention_in = layers.norm(x, block.attention_norm, self.config.epsilon)
        qkv = layers.linear(attention_in[0], block.qkv)
        attended = layers.attend(qkv, batch, self.config.heads)
        middle = layers.linear(attended[0], block.attention_out, residual=x)

        mlp_in = layers.norm(middle, block.mlp_norm, self.config.epsilon)
        expanded = layers.linear_gelu(mlp_in[0], block.expand)
        out = layers.linear(expanded[0], block.contract, residual=middle)
        return out, Saved(x, *attention_in, qkv, *attended, middle, *mlp_in, *expanded)

    def block_backward(self, d_out: Tensor, saved: Saved, block: Block, gradient: Block) -> Tensor:
        linear, norm = layers.linear_backward, layers.norm_backward
        d = linear(d_out, saved.expanded, block.contract, gradient.contract, saved.slopes)
        d = linear(d, saved.mlp_in, block.expand, gradient.expand)
        mlp_norm = block.mlp_norm, gradient.mlp_norm
        d_middle = norm(d, d_out, saved.middle, saved.mlp_statistics, *mlp_norm)

        d = linear(d_middle, saved.attended, block.attention_out, gradient.attention_out)
        d = layers.attend_backward(d, saved.qkv, saved.attended, saved.log_totals)
        d = linear(d, saved.attention_in, block.qkv, gradient.qkv)
        attention_norm = block.attention_norm, gradient.attention_norm
        return norm(d, d_middle, saved.x, saved.attention_statistics, *attention_norm)
