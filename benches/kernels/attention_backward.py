"""Attention's backward pass, against cuDNN's."""

import math
from functools import cache, partial
from itertools import starmap

from benches.examples.job import functions_of
from benches.kernels.case import Case, Data, KernelRow, Output, Tensor
from benches.kernels.products import FEATURES, TOKENS
from benches.kernels.twins import Vendor


def gradients_of_head(
    q: Tensor, k: Tensor, v: Tensor, d_out: Tensor, causal: bool
) -> tuple[list[Tensor], list[Tensor]]:
    """The float64 gradients of one head's `q`, `k` and `v`, and how far rounding spreads each.

    The weights, their gradients and the result are all rounded to the dtype. Those errors are
    independent, so a spread is the root of a sum of squares. Times the dtype's epsilon, it is over
    three standard deviations.
    """
    q, k, v, d_out, scale = q.double(), k.double(), v.double(), d_out.double(), q.shape[1] ** -0.5
    scores = q @ k.T * scale
    if causal:
        scores.masked_fill_(scores.new_ones(scores.shape, dtype=bool).triu_(1), -math.inf)
    weights = scores.softmax(1)
    terms = (d_out @ v.T).mul_(weights)
    noise = (d_out * (weights @ v)).square().sum(1, True) + terms.norm(dim=1, keepdim=True) ** 2
    d_scores = terms.addcmul_(weights, terms.sum(1, True), value=-1)
    exact = [d_scores @ k * scale, d_scores.T @ q * scale, weights.T @ d_out]
    shift = (weights @ k).square() * noise
    d_scores, weights = d_scores.square_(), weights.square_()
    return exact, [
        (d_scores @ k.square() + shift).sqrt() * scale,
        (d_scores.addcmul_(weights, noise).T @ q.square()).sqrt() * scale,
        (weights.T @ d_out.square()).sqrt(),
    ]


def backward(data: Data, causal: bool) -> Case:
    torch, example = data.torch, functions_of("attention")
    q, k, v, d_out = inputs = [data.normal() for _ in range(4)]
    heads = zip(*(it.flatten(0, 1) for it in inputs), strict=True)
    of_head = partial(gradients_of_head, causal=causal)
    exact, spreads = zip(*starmap(of_head, heads), strict=True)
    outputs = []
    for at in range(3):
        whole = [torch.stack([it[at] for it in each]).view(q.shape) for each in (exact, spreads)]
        outputs.append(Output(data.empty(), whole[0], whole[1] * 2 * torch.finfo(q.dtype).eps))
    out, log_totals = data.empty(), data.empty(*q.shape[:3], dtype="float32")
    example.forward(q, k, v, out, log_totals, causal)
    gradients = [it.tensor for it in outputs]
    ours = partial(example.backward, q, k, v, out, log_totals, d_out, *gradients, causal)

    @cache
    def forward_by_cudnn() -> tuple[Tensor, list[Tensor]]:
        from torch.nn.attention import SDPBackend, sdpa_kernel

        leaves = [it.detach().requires_grad_() for it in (q, k, v)]
        with sdpa_kernel(SDPBackend.CUDNN_ATTENTION):
            attend = torch.nn.functional.scaled_dot_product_attention
            return attend(*leaves, is_causal=causal), leaves

    def backward_by_cudnn() -> tuple[Tensor, ...]:
        return tuple(torch.autograd.grad(*forward_by_cudnn(), d_out, retain_graph=True))

    return Case(ours, [Vendor(backward_by_cudnn)], outputs)


ROWS = [
    KernelRow(
        f"backward-{d}-{length // 1024}k" + "-causal" * causal,
        "backward pass of " + "causal " * causal + "attention {}",
        partial(backward, causal=causal),
        "bfloat16",
        (TOKENS // length, FEATURES // d, length, d),
        0,
        flops_per_element=length * (5 if causal else 10),
        quick_shape=(1, 2, 256, d),
    )
    for d in (64, 128)
    for causal in (False, True)
    for length in (1024, 2048, 4096, 8192, 16384)
]
