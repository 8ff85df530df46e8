"""A module on the built-in operators."""

import torch

from ferrokern.torch._builtins import add, autocast, matmul


class Linear(torch.nn.Linear):
    """`torch.nn.Linear` on ferrokern's kernels, with the same arguments and state."""

    def forward(self, input: torch.Tensor) -> torch.Tensor:
        product: torch.Tensor = matmul(input, self.weight.T)
        if self.bias is None:
            return product
        is_casting = not input.is_meta and torch.is_autocast_enabled(input.device.type)
        bias = autocast(self.bias, product.dtype) if is_casting else self.bias
        result: torch.Tensor = add(product, bias)
        return result
