"""The sizes of a GPT-2, and its parameters in one flat tensor."""

import math
from dataclasses import dataclass
from typing import NamedTuple, Self

import torch
from torch import Tensor

MOST_FEATURES, MOST_WIDTH = 64, 4096  # As in decode.rs and ../layer_norm.rs.


@dataclass(frozen=True)
class Config:
    """The defaults are those of GPT-2 small."""

    vocabulary: int = 50257
    context: int = 1024
    layers: int = 12
    heads: int = 12
    width: int = 768
    hidden: int = 3072
    epsilon: float = 1e-5

    def __post_init__(self) -> None:
        features, rest = divmod(self.width, self.heads)
        if rest or features % 8 or self.hidden % 8:
            raise ValueError(f"a head and the MLP must have a multiple of 8 features: {self}")
        if features > MOST_FEATURES or self.width > MOST_WIDTH:
            most = f"{MOST_FEATURES} features, and the model {MOST_WIDTH}"
            raise ValueError(f"a head can have at most {most}: {self}")

    def shapes(self) -> dict[str, tuple[int, ...]]:
        """Hugging Face's names, with the matrices first. A weight has the axes (output, input)."""
        width = self.width
        layers = {
            "ln_1": (width,),
            "attn.c_attn": (3 * width, width),
            "attn.c_proj": (width, width),
            "ln_2": (width,),
            "mlp.c_fc": (self.hidden, width),
            "mlp.c_proj": (width, self.hidden),
        }
        named = {f"h.{n}.{name}": it for n in range(self.layers) for name, it in layers.items()}
        shapes: dict[str, tuple[int, ...]] = {"wte.weight": (self.vocabulary, width)}
        shapes["wpe.weight"] = self.context, width
        for name, shape in {**named, "ln_f": (width,)}.items():
            shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[:1]}
        return dict(sorted(shapes.items(), key=lambda item: -len(item[1])))


class Layer(NamedTuple):
    weight: Tensor
    bias: Tensor


class Block(NamedTuple):
    attention_norm: Layer
    qkv: Layer
    attention_out: Layer
    mlp_norm: Layer
    expand: Layer
    contract: Layer


class Parameters:
    """Named views of `flat`, so that one launch can update them all. Gradients use it too."""

    def __init__(self, config: Config, flat: Tensor) -> None:
        self.config, self.flat = config, flat
        shapes = config.shapes()
        parts = flat.split([math.prod(shape) for shape in shapes.values()])
        self.named = {name: it.view(shapes[name]) for name, it in zip(shapes, parts, strict=True)}

        def layer(name: str) -> Layer:
            return Layer(self.named[f"{name}.weight"], self.named[f"{name}.bias"])

        names = "ln_1", "attn.c_attn", "attn.c_proj", "ln_2", "mlp.c_fc", "mlp.c_proj"
        self.tokens, self.positions = self.named["wte.weight"], self.named["wpe.weight"]
        self.blocks = [Block(*(layer(f"h.{n}.{it}") for it in names)) for n in range(config.layers)]
        self.last_norm = layer("ln_f")

    @classmethod
    def zeros(cls, config: Config, device: torch.device | str) -> Self:
        count = sum(math.prod(shape) for shape in config.shapes().values())
        return cls(config, torch.zeros(count, dtype=torch.float32, device=device))

    def copy(self, dtype: torch.dtype) -> Self:
        return type(self)(self.config, self.flat.to(dtype, copy=True))
