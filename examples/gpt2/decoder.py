"""Generates one token after another, by replaying a graph over a KV cache."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

import ferrokern as fk
import sampling
from gpt2 import layers
from gpt2.model import Model
from gpt2.parameters import Layer

CHUNK = 128  # As in decode.rs.


@dataclass(frozen=True)
class Sampler:
    """The default takes the likeliest token."""

    top_k: int = 1
    top_p: float = 1.0
    temperature: float = 1.0
    seed: int = 0


GREEDY = Sampler()


def in_eights(x: Tensor) -> Tensor:
    return x.view(-1, 8)


class Decoder:
    """Continues a text until it has up to `capacity` tokens."""

    def __init__(self, model: Model, capacity: int, sampler: Sampler = GREEDY) -> None:
        self.model, self.sampler, self.kernels = model, sampler, layers.kernels("decode")
        config, zeros = model.config, model.parameters.flat.new_zeros
        # A row has the layout of the forward pass's `qkv`, so the prompt's rows can be copied in.
        self.caches = [zeros(capacity, 3 * config.width) for _ in range(config.layers)]
        self.text = zeros(capacity, dtype=torch.int64)
        self.token, self.position = (zeros(1, dtype=torch.int64) for _ in range(2))
        self.draw = zeros(1, dtype=torch.float32)
        self.logits = zeros(1, config.vocabulary, dtype=torch.float32)
        with fk.Graph() as self.graph:
            self.step()

    def start(self, prompt: Sequence[int]) -> None:
        """Fills the caches in one pass. The first replay takes the prompt's last token."""
        tokens = torch.tensor([prompt], device=self.text.device)
        _, saved = self.model.forward(tokens)
        for cache, block in zip(self.caches, saved, strict=True):
            cache[: len(prompt)] = block.qkv
        self.position.fill_(len(prompt) - 2)
        self.advance(tokens[0, -1:])

    def next_token(self) -> int:
        self.graph.replay()
        return int(self.token.item())

    def advance(self, chosen: Tensor | fk.Array) -> None:
        state = self.token, self.position, self.draw, self.text
        self.kernels.advance(chosen, self.sampler.seed, *state)

    def step(self) -> None:
        parameters, config, kernels = self.model.parameters, self.model.config, self.kernels
        x = layers.embed(self.token, self.position, parameters.tokens, parameters.positions)
        qkv, attended, expanded = map(x.new_empty, (3 * config.width, config.width, config.hidden))
        chunks, features = -(-len(self.text) // CHUNK), config.width // config.heads
        parts = self.logits.new_empty(config.heads, chunks, features, 2)
        q = qkv[: config.width].view(config.heads, features)

        def normed(norm: Layer) -> tuple[Tensor, Tensor, Tensor, float]:
            return in_eights(x), in_eights(norm.weight), in_eights(norm.bias), config.epsilon

        def affine(layer: Layer) -> tuple[Tensor, Tensor]:
            return in_eights(layer.weight), layer.bias

        for block, cache in zip(parameters.blocks, self.caches, strict=True):
            inputs = *normed(block.attention_norm), *affine(block.qkv)
            kernels.project_qkv(*inputs, self.position, qkv, cache)
            _, k, v = layers.split_qkv(cache, 1, config.heads)
            kernels.attend(q, k[0], v[0], self.position, parts)
            kernels.merge(parts, attended)
            kernels.add_projection(in_eights(attended), *affine(block.attention_out), x)
            kernels.expand(*normed(block.mlp_norm), *affine(block.expand), expanded)
            kernels.add_projection(in_eights(expanded), *affine(block.contract), x)

        last, _ = layers.norm(x, parameters.last_norm, config.epsilon)
        sampler = self.sampler
        kernels.logits(
            in_eights(last), in_eights(parameters.tokens), sampler.temperature, self.logits
        )
        logits = fk.asarray(self.logits)
        self.advance(sampling.sample(logits, sampler.top_k, sampler.top_p, self.draw))


def generate(
    model: Model, prompt: Sequence[int], count: int, sampler: Sampler = GREEDY
) -> Iterator[int]:
    """The next `count` tokens, each computed when it is asked for."""
    context, end = model.config.context, len(prompt) + count
    if end > context:
        raise ValueError(
            f"the prompt has {len(prompt)} tokens, and {count} more are to follow, "
            f"but the model takes at most {context} in all"
        )
    decoder = Decoder(model, end, sampler)
    decoder.start(prompt)
    return (decoder.next_token() for _ in range(count))
