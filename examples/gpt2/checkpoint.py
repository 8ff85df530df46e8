"""Reads and writes GPT-2's weights and tokenizer, in Hugging Face's format."""

from pathlib import Path
from typing import Any

import torch
import transformers
from safetensors import SafetensorError
from torch import Tensor

from gpt2.parameters import Config, Parameters

# The values of each setting that the kernels implement.
SUPPORTED: dict[str, list[object]] = {
    "model_type": ["gpt2"],
    "activation_function": ["gelu_new", "gelu_pytorch_tanh"],
    "scale_attn_weights": [True],
    "scale_attn_by_inverse_layer_idx": [False],
    "add_cross_attention": [False],
    "tie_word_embeddings": [True],
}


def tensors_of(network: Any) -> dict[str, Tensor]:
    """Views of a `GPT2LMHeadModel`'s parameters. It stores a linear layer as (input, output)."""
    tensors = network.transformer.state_dict()
    return {name: it.t() if ".c_" in name else it for name, it in tensors.items()}


def parameters_of(network: Any, device: torch.device | str) -> Parameters:
    """A float32 copy of a `GPT2LMHeadModel`'s parameters."""
    theirs = network.config
    config = Config(
        vocabulary=theirs.vocab_size,
        context=theirs.n_positions,
        layers=theirs.n_layer,
        heads=theirs.n_head,
        width=theirs.n_embd,
        hidden=theirs.n_inner or 4 * theirs.n_embd,
        epsilon=theirs.layer_norm_epsilon,
    )
    parameters, tensors = Parameters.zeros(config, device), tensors_of(network)
    for name, own in parameters.named.items():
        own.copy_(tensors[name])
    return parameters


class Checkpoint:
    """A model on Hugging Face or in a folder. `transformers` only reads and writes its files."""

    def __init__(self, name: str) -> None:
        try:
            self.read(name)
        except (OSError, RuntimeError, ValueError, SafetensorError) as error:
            where = "that folder" if Path(name).is_dir() else "Hugging Face, and it is no folder"
            raise ValueError(f"cannot load the model {name!r} from {where}: {error}") from error

    def read(self, name: str) -> None:
        config = transformers.AutoConfig.from_pretrained(name, trust_remote_code=False)
        for setting, values in SUPPORTED.items():
            if (value := getattr(config, setting)) not in values:
                raise ValueError(f"its {setting} is {value!r}, but must be {values[0]!r}")
        self.network, report = transformers.GPT2LMHeadModel.from_pretrained(
            name, dtype=torch.float32, output_loading_info=True
        )
        # `transformers` makes up both weights and a tokenizer where the files lack them.
        if missing := sorted(report["missing_keys"]):
            raise ValueError(f"it lacks {len(missing)} tensors, such as {missing[0]}")
        if not self.network.lm_head.weight.equal(self.network.transformer.wte.weight):
            raise ValueError("its last layer does not have the embedding's weights")
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(name, trust_remote_code=False)
        if self.tokenizer.vocab_size <= len(self.tokenizer.all_special_ids):
            raise ValueError("it has no tokenizer")
        if len(self.tokenizer) > config.vocab_size:
            sizes = f"{len(self.tokenizer)} tokens, but its weights only {config.vocab_size}"
            raise ValueError(f"its tokenizer has {sizes}")

    def encode(self, text: str) -> list[int]:
        return list(self.tokenizer.encode(text, verbose=False))

    def save(self, parameters: Parameters, folder: Path) -> None:
        for name, theirs in tensors_of(self.network).items():
            theirs.copy_(parameters.named[name])
        self.network.save_pretrained(folder)
        self.tokenizer.save_pretrained(folder)
