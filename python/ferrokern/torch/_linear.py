"""A linear layer. Its operator adds the bias before the product is rounded, as PyTorch's does."""

from typing import Any

import torch
from torch import Tensor

from ferrokern import _native
from ferrokern.torch import _builtins
from ferrokern.torch._operator import Definition, Parameter, register


def _outputs(a: Tensor, b: Tensor, bias: Tensor) -> Tensor:
    shape = _builtins.product_shape("matmul_bias", a, b)
    dtype = torch.promote_types(torch.promote_types(a.dtype, b.dtype), bias.dtype)
    return a.new_empty(shape, dtype=dtype)


def _launch(a: Tensor, b: Tensor, bias: Tensor, out: Tensor) -> None:
    a, b, bias = (_builtins.converted(x, out.dtype) for x in (a, b, bias))
    _native.matmul_bias(a, b, bias, out)


def _setup(ctx: Any, inputs: tuple[Tensor, Tensor, Tensor], output: Tensor) -> None:
    a, b, bias = inputs
    _builtins.matmul_setup(ctx, (a, b, None), output)
    ctx.bias_shape = bias.shape


def _backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
    for_a, for_b, _ = _builtins.matmul_backward(ctx, gradient)
    is_needed = ctx.needs_input_grad[2]
    return for_a, for_b, _builtins.unbroadcast(gradient, ctx.bias_shape) if is_needed else None


_PARAMETERS = [Parameter(name, "Tensor") for name in ("a", "b", "bias")]
matmul_bias = register(
    Definition("ferrokern::matmul_bias", _PARAMETERS, 1, _outputs, _launch, takes_any_dtype=False),
    _backward,
    _setup,
)
_builtins.autocast_like_matmul("matmul_bias", matmul_bias)


class Linear(torch.nn.Linear):
    """`torch.nn.Linear` on ferrokern's kernels, with the same arguments and state."""

    def forward(self, input: Tensor) -> Tensor:
        """`input @ weight.T + bias`, with the bias added before the product is rounded."""
        operands = input, self.weight.T
        result: Tensor = (
            _builtins.matmul(*operands) if self.bias is None else matmul_bias(*operands, self.bias)
        )
        return result
