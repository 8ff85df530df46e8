"""GPT-2 in plain PyTorch, under `torch.compile`: the peer of examples/gpt2.

It has the example's precision. Weights, gradients and moments are float32 in training, and all
activations are bfloat16, even the residual stream, which autocast alone would keep in float32.
"""

from collections.abc import Callable, Sequence
from contextlib import nullcontext

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

from gpt2.parameters import Config, Parameters
from gpt2.trainer import BETAS, DECAY, EPSILON

Weights = dict[str, Tensor]
Attend = Callable[[int, Tensor, Tensor, Tensor], Tensor]  # It takes a block's number, q, k and v.


def attend_causally(_: int, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    return F.scaled_dot_product_attention(q, k, v, is_causal=True)


def logits_of(
    weights: Weights,
    config: Config,
    tokens: Tensor,
    positions: Tensor,
    attend: Attend = attend_causally,
    dtype: torch.dtype = torch.bfloat16,
) -> Tensor:
    def linear(x: Tensor, name: str) -> Tensor:
        return F.linear(x, weights[f"{name}.weight"], weights[f"{name}.bias"])

    def norm(x: Tensor, name: str) -> Tensor:
        weight, bias = weights[f"{name}.weight"], weights[f"{name}.bias"]
        return F.layer_norm(x, [config.width], weight, bias, config.epsilon)

    table = weights["wte.weight"]
    x = (F.embedding(tokens, table) + F.embedding(positions, weights["wpe.weight"])).to(dtype)
    for n in range(config.layers):
        qkv = linear(norm(x, f"h.{n}.ln_1"), f"h.{n}.attn.c_attn").split(config.width, 2)
        q, k, v = (it.unflatten(2, [config.heads, -1]).transpose(1, 2) for it in qkv)
        x = x + linear(attend(n, q, k, v).transpose(1, 2).flatten(2), f"h.{n}.attn.c_proj")
        expanded = linear(norm(x, f"h.{n}.ln_2"), f"h.{n}.mlp.c_fc")
        x = x + linear(F.gelu(expanded, approximate="tanh"), f"h.{n}.mlp.c_proj")
    return F.linear(norm(x, "ln_f"), table)


def loss_of(weights: Weights, config: Config, tokens: Tensor, labels: Tensor) -> Tensor:
    with torch.autocast(tokens.device.type, torch.bfloat16):
        positions = torch.arange(tokens.shape[1], device=tokens.device)
        logits = logits_of(weights, config, tokens, positions)
        return F.cross_entropy(logits.flatten(0, 1), labels.flatten())


class Trainer:
    def __init__(self, parameters: Parameters) -> None:
        self.config, self.loss_of = parameters.config, torch.compile(loss_of, fullgraph=True)
        self.weights = {
            name: torch.nn.Parameter(it.clone()) for name, it in parameters.named.items()
        }
        groups = [
            {
                "params": [it for it in self.weights.values() if it.ndim == axes],
                "weight_decay": decay,
            }
            for axes, decay in [(2, DECAY), (1, 0.0)]
        ]
        self.optimiser = torch.optim.AdamW(groups, betas=BETAS, eps=EPSILON, fused=True)

    def step(self, tokens: Tensor, labels: Tensor, rate: float) -> Tensor:
        for group in self.optimiser.param_groups:
            group["lr"] = rate
        with sdpa_kernel(SDPBackend.CUDNN_ATTENTION) if tokens.is_cuda else nullcontext():
            loss = self.loss_of(self.weights, self.config, tokens, labels)
            loss.backward()
        self.optimiser.step()
        self.optimiser.zero_grad()
        return loss.detach()


def attend_to_cache(q: Tensor, k: Tensor, v: Tensor, is_seen: Tensor) -> Tensor:
    return F.scaled_dot_product_attention(q, k, v, is_seen)


class Decoder:
    """Greedy decoding over a static KV cache, with the token and its position on the device."""

    def __init__(self, parameters: Parameters) -> None:
        config, zeros = parameters.config, parameters.flat.new_zeros
        self.config = config
        self.weights = {name: it.clone() for name, it in parameters.named.items()}
        shape = 1, config.heads, config.context, config.width // config.heads
        self.keys, self.values = ([zeros(shape) for _ in range(config.layers)] for _ in range(2))
        self.text = zeros(config.context, dtype=torch.int64)
        self.token, self.position = (zeros(1, dtype=torch.int64) for _ in range(2))
        self.logits = zeros(1, config.vocabulary)
        state = self.text, self.token, self.position, self.logits
        # A CUDA graph would otherwise copy its inputs for each replay, or not be used at all.
        for tensor in (*self.weights.values(), *self.keys, *self.values, *state):
            torch._dynamo.mark_static_address(tensor)
        self.replay = torch.compile(self.step, mode="reduce-overhead", fullgraph=True)

    def forward(self, tokens: Tensor, positions: Tensor) -> Tensor:
        is_seen = torch.arange(self.config.context, device=tokens.device) <= positions[:, None]

        def attend(n: int, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
            self.keys[n][:, :, positions], self.values[n][:, :, positions] = k, v
            return attend_to_cache(q, self.keys[n], self.values[n], is_seen)

        return logits_of(self.weights, self.config, tokens[None], positions, attend)[0]

    def start(self, prompt: Sequence[int]) -> None:
        tokens = self.text.new_tensor(prompt)
        self.forward(tokens, torch.arange(len(prompt), device=tokens.device))
        self.token.fill_(prompt[-1])
        self.position.fill_(len(prompt) - 1)

    def step(self) -> None:
        logits = self.forward(self.token, self.position)
        self.logits.copy_(logits)
        self.token.copy_(logits.argmax(1))
        self.position.add_(1)
        self.text[self.position] = self.token
