"""Training steps with AdamW, in mixed precision."""

import torch
from torch import Tensor

from gpt2.layers import kernels
from gpt2.model import Model
from gpt2.parameters import Parameters

BETAS, EPSILON, DECAY = (0.9, 0.95), 1e-8, 0.1


class Trainer:
    """It updates the float32 `parameters`, and computes with a copy of them in `dtype`.

    Gradients and AdamW's moments are float32 too. Only the matrices decay.
    """

    def __init__(self, parameters: Parameters, dtype: torch.dtype) -> None:
        self.parameters, self.model = parameters, Model(parameters.copy(dtype))
        self.gradients = Parameters.zeros(parameters.config, parameters.flat.device)
        self.moments = [torch.zeros_like(parameters.flat) for _ in BETAS]
        self.decaying = sum(it.numel() for it in parameters.named.values() if it.ndim == 2)
        self.steps = 0

    def step(self, tokens: Tensor, labels: Tensor, rate: float) -> Tensor:
        """Queues one step, and returns the loss from before it."""
        loss = self.model.loss_and_gradients(tokens, labels, self.gradients)
        self.steps += 1
        step = {
            "rate": rate,
            "betas": BETAS,
            "corrections": [1 / (1 - beta**self.steps) for beta in BETAS],
            "epsilon": EPSILON,
            "decay": DECAY,
            "decaying": self.decaying,
        }
        state = self.parameters.flat, self.gradients.flat, *self.moments
        kernels("adamw").adamw(step, *state, self.model.parameters.flat)
        return loss
