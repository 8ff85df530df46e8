"""The gradients of the attention example, against PyTorch's in float64."""

import itertools

import pytest
import torch
import torch.nn.functional as F

from benches.examples.job import functions_of
from benches.kernels.attention_backward import gradients_of_head

# The main kernel's tiles, as (D, M, N). With 128 features, none fits the 64 KiB of sm_75.
CANDIDATES = [(64, 128, 128), (64, 64, 64), (128, 128, 64), (128, 128, 32)]


def inputs(dtype, heads, key_heads, queries, keys, d, e, batch=1):
    """`q`, `k`, `v` and the result's gradient, each with its heads inside its positions."""
    torch.manual_seed(0)
    sizes = [(queries, heads, d), (keys, key_heads, d), (keys, key_heads, e), (queries, heads, e)]
    return [torch.randn(batch, *size).to(dtype).transpose(1, 2) for size in sizes]


def assert_gradients(found, q, k, v, d_out, causal):
    leaves = [it.double().requires_grad_() for it in (q, k, v)]
    out = F.scaled_dot_product_attention(*leaves, is_causal=causal, enable_gqa=True)
    exact = torch.autograd.grad(out, leaves, d_out.double())
    spreads = [torch.zeros_like(it) for it in exact]
    for batch, head in itertools.product(*map(range, q.shape[:2])):
        own, shared = (batch, head), (batch, head * k.shape[1] // q.shape[1])
        parts = gradients_of_head(q[own], k[shared], v[shared], d_out[own], causal)[1]
        for spread, at, part in zip(spreads, (own, shared, shared), parts, strict=True):
            spread[at] += part
    limits = torch.finfo(q.dtype)
    for ours, right, spread in zip(found, exact, spreads, strict=True):
        # In float32 the sums of the scores, and the GPU's powers of two, outweigh the roundings.
        tolerance = (right.abs() + limits.tiny) * limits.eps / 2 + spread * max(
            2 * limits.eps, 1e-5
        )
        assert (ours.dtype, ours.shape) == (q.dtype, right.shape)
        assert ((ours.cpu() - right).abs() <= tolerance).all()


def gradients(place, q, k, v, d_out, causal):
    leaves = [it.to(place).requires_grad_() for it in (q, k, v)]
    out = functions_of("attention").attention(*leaves, causal=causal)
    return torch.autograd.grad(out, leaves, d_out.to(place))


@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize(
    ("dtype", "sizes"),
    [
        (torch.bfloat16, (1, 1, 1, 1, 1, 1)),
        (torch.bfloat16, (4, 2, 390, 390, 64, 64, 2)),
        (torch.bfloat16, (3, 1, 131, 7, 80, 40)),
        (torch.bfloat16, (2, 2, 3, 300, 20, 100)),
        (torch.float32, (2, 1, 130, 141, 64, 64)),
    ],
    ids=str,
)
def test_gradients_for_any_shape_and_strides(place, dtype, sizes, causal):
    arrays = inputs(dtype, *sizes)
    assert_gradients(gradients(place, *arrays, causal), *arrays, causal)


@pytest.mark.parametrize(("queries", "keys"), [(0, 5), (5, 0)])
def test_without_queries_or_keys_all_gradients_are_zero(place, queries, keys):
    found = gradients(place, *inputs(torch.bfloat16, 2, 1, queries, keys, 8, 8), False)
    assert [(it.shape[2], it.count_nonzero()) for it in found] == [(queries, 0), *[(keys, 0)] * 2]


def test_the_gradient_of_a_sum_is_broadcast(place):
    *arrays, d_out = inputs(torch.bfloat16, 1, 1, 70, 70, 16, 16)
    ones = d_out.new_ones(()).expand(d_out.shape)
    assert_gradients(gradients(place, *arrays, ones, True), *arrays, ones, True)


def test_the_best_key_among_huge_scores_gets_the_whole_gradient(place):
    q, k, v, d_out = inputs(torch.bfloat16, 1, 1, 100, 140, 64, 64)
    for factor in (3e2, 1e4):
        big_q, big_k = q * factor, k * factor
        best = (big_q.double() @ big_k.double().mT).argmax(3)[0, 0]
        exact = torch.zeros(140, 64).index_add(0, best, d_out[0, 0].float())
        dv = gradients(place, big_q, big_k, v, d_out, False)[2].cpu()
        torch.testing.assert_close(dv[0, 0], exact.bfloat16())


@pytest.mark.gpu
def test_float16():
    arrays = inputs(torch.float16, 2, 1, 257, 129, 33, 64)
    assert_gradients(gradients("cuda", *arrays, True), *arrays, True)


def form(device, arch, *candidates):
    marks = [pytest.mark.environment(FERROKERN_ARCH=arch)] * (arch != "sm_90")
    marks += [pytest.mark.gpu] * (device == "cuda")
    return [pytest.param(device, *it, marks=marks, id=f"{device}-{arch}-{it}") for it in candidates]


# Each of these takes seconds to compile, so `sim` has only one for each of the older forms.
@pytest.mark.parametrize(
    ("target", "d", "m", "n"),
    [
        *form("sim", "sm_90", *CANDIDATES),
        *form("sim", "sm_80", (128, 128, 32)),
        *form("sim", "sm_75", (64, 64, 64)),
        *form("cuda", "sm_90", *CANDIDATES),
        *form("cuda", "sm_80", *CANDIDATES),
        *form("cuda", "sm_75", (64, 64, 64)),
    ],
)
def test_every_candidate_and_every_form(target, d, m, n):
    q, k, v, d_out = arrays = inputs(torch.bfloat16, 2, 1, 132, 140, d, d)
    scale, causal, kernels = d**-0.5, m == n, functions_of("attention").backward_kernels()
    out, logs = torch.empty_like(q), torch.empty(1, 2, 132)
    functions_of("attention").forward(q, k, v, out, logs, causal)
    sums, deltas = torch.full((1, 2, 132, d), torch.nan), torch.full((1, 2, 132), torch.nan)
    dq, dk, dv = found = [torch.full_like(it, torch.nan) for it in (q, k, v)]
    kernels.prepare(out, d_out, sums, deltas[..., None], D=d)
    sums = sums.view(1, 2, d, 132) if d == 128 else sums
    arguments = k, v, q, d_out, logs, deltas, scale, causal, dk, dv, sums
    kernels.gradients(*arguments, D=d, M=m, N=n, device=target)
    kernels.finish(sums.mT if d == 128 else sums, scale, dq)
    assert_gradients(found, *arrays, causal)
