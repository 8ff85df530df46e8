"""Makes PyTorch operators of RMSNorm's kernels, and checks them against PyTorch's own."""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor

import ferrokern as fk
import ferrokern.torch

BANDS = 32  # A sequence is summed in up to this many parts at once.

kernels = fk.load(Path(__file__).with_suffix(".rs"))


def forward_outputs(x: Tensor, weight: Tensor, epsilon: float) -> tuple[Tensor, Tensor]:
    if x.ndim != 3 or weight.shape != x.shape[2:]:
        shapes = f"{tuple(x.shape)} and {tuple(weight.shape)}"
        raise ValueError(f"expected (batch, sequence, hidden) and (hidden,), but got {shapes}")
    wide = torch.promote_types(x.dtype, torch.float32)
    return x.new_empty(x.shape), x.new_empty(x.shape[:2], dtype=wide)


def backward_outputs(
    for_y: Tensor, x: Tensor, weight: Tensor, scales: Tensor
) -> tuple[Tensor, Tensor]:
    return x.new_empty(x.shape), weight.new_empty(weight.shape)


def launch_backward(
    for_y: Tensor, x: Tensor, weight: Tensor, scales: Tensor, for_x: Tensor, for_weight: Tensor
) -> None:
    batch, sequence, hidden = x.shape
    parts = scales.new_empty(batch, min(sequence, BANDS), hidden)
    kernels.backward_x(for_y, x, weight, scales, for_x)
    kernels.backward_weight(for_y, x, scales, parts)
    fk.sum(parts, axis=(0, 1), out=for_weight)


def save(ctx: Any, inputs: tuple[Tensor, Tensor, float], output: tuple[Tensor, Tensor]) -> None:
    (x, weight, _), (_, scales) = inputs, output
    ctx.mark_non_differentiable(scales)
    ctx.save_for_backward(x, weight, scales)


def gradients(ctx: Any, for_y: Tensor, for_scales: Tensor) -> tuple[Tensor, Tensor, None]:
    return *backward(for_y, *ctx.saved_tensors), None


# torch.compile traces `gradients`, so the kernels behind it need an operator of their own.
backward = ferrokern.torch.op(
    "example::rms_norm_backward", launch_backward, outputs=backward_outputs
)
forward = ferrokern.torch.op(
    "example::rms_norm",
    kernels.forward,
    outputs=forward_outputs,
    backward=gradients,
    setup_context=save,
)


def rms_norm(x: Tensor, weight: Tensor, epsilon: float = 1e-6) -> Tensor:
    # Under autocast, `x` comes in a narrower type than the parameters.
    return forward(x, weight.to(x.dtype), epsilon)[0]


class RMSNorm(torch.nn.RMSNorm):
    def forward(self, x: Tensor) -> Tensor:
        return rms_norm(x, self.weight, self.eps or torch.finfo(x.dtype).eps)


def check(x: Tensor, weight: Tensor) -> None:
    """Compares the result and both gradients with PyTorch's in float64."""

    def with_gradients(function: Any, *inputs: Tensor) -> list[Tensor]:
        inputs = tuple(each.detach().requires_grad_() for each in inputs)
        y = function(*inputs)
        return [y, *torch.autograd.grad(y, inputs, for_y.to(y.dtype))]

    def theirs(x: Tensor, weight: Tensor) -> Tensor:
        return torch.nn.functional.rms_norm(x, weight.shape, weight, 1e-6)

    for_y = torch.randn_like(x)
    exact = with_gradients(theirs, x.double(), weight.double())
    for found, expected in zip(with_gradients(rms_norm, x, weight), exact, strict=True):
        torch.testing.assert_close(found, expected.to(x.dtype))


def torch_device() -> str:
    """PyTorch has no `sim`."""
    return fk.default_device().replace("sim", "cpu")


def main() -> None:
    torch.manual_seed(0)
    for dtype in torch.float32, torch.bfloat16:
        stored = torch.randn(40, 3, 200, dtype=dtype, device=torch_device())
        check(stored.transpose(0, 1), stored[0, 0].clone())
    print(f"RMSNorm and its gradients match PyTorch's on {torch_device()}")


if __name__ == "__main__":
    main()
