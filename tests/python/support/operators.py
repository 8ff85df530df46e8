"""What every PyTorch operator of ours must do."""

import pytest
import torch
from torch.autograd import forward_ad

TRANSFORMS = {
    "jvp": lambda f, x: torch.func.jvp(f, (x,), (torch.ones_like(x),)),
    "jacfwd": lambda f, x: torch.func.jacfwd(f)(x),
    "grad": lambda f, x: torch.func.grad(lambda x: f(x).sum())(x),
    "jacrev": lambda f, x: torch.func.jacrev(f)(x),
    "vmap of grad": lambda f, x: torch.vmap(torch.func.grad(lambda x: f(x).sum()))(x[None]),
    "jvp of vmap": lambda f, x: torch.func.jvp(torch.vmap(f), (x[None],), (x[None],)),
    "dual": lambda f, x: with_tangent(f, x),
}
every_unsupported_transform = pytest.mark.parametrize(
    "transform", TRANSFORMS.values(), ids=TRANSFORMS
)


def with_tangent(function, x):
    with forward_ad.dual_level():
        return forward_ad.unpack_dual(function(forward_ad.make_dual(x, torch.ones_like(x))))


def random(place, *shape, dtype=torch.float64):
    return torch.randn(shape, dtype=dtype, device=place, requires_grad=True)


def with_gradients(function, *inputs):
    """The result, and the gradients of a sum in which each of its elements has its own weight."""
    result = function(*inputs)
    weights = torch.linspace(-1, 1, result.numel(), device=result.device).view(result.shape)
    return [result, *torch.autograd.grad(result, inputs, weights.to(result.dtype))]


def tripling(kernels, decorate=lambda backward: backward):
    """A differentiable function, whose two passes call a kernel of arguments.rs."""

    class Triple(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            kernels.scale(3, x, out := torch.empty_like(x))
            return out

        @staticmethod
        @decorate
        def backward(ctx, gradient):
            kernels.scale(3, gradient.contiguous(), out := torch.empty_like(gradient))
            return out

    return Triple.apply


def assert_replays(function, *inputs):
    """It is captured with its backward pass, and the graph then follows new inputs."""
    side, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        with_gradients(function, *inputs)
    with torch.cuda.graph(graph, stream=side):
        captured = [x.detach() for x in with_gradients(function, *inputs)]
    for _ in range(2):
        for x in inputs:
            x.detach().normal_()
        # Whatever the graph wrongly left in a cache is overwritten by this.
        expected = [x.detach() for x in with_gradients(function, *inputs)]
        graph.replay()
        torch.testing.assert_close(captured, expected, rtol=0, atol=0)
