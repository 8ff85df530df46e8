"""The examples on tensor cores, against NVIDIA's libraries and tuned Triton."""

import math
from dataclasses import replace
from functools import partial

from benches.examples.job import load
from benches.kernels.case import EPSILON, Case, Data, KernelRow, Output, Tensor, family
from benches.kernels.twins import Boxes, Triton, Twin, Vendor, ceil_div

MULTIPROCESSORS = 132

# Tokens, outputs and inputs of a layer, by the model that has it.
LAYERS = {
    "gpt2": (16384, 3072, 768),
    "gpt2-xl": (8192, 6400, 1600),
    "bert-large": (16384, 4096, 1024),
    "llama2-7b": (2048, 11008, 4096),
    "llama3-8b-up": (4096, 14336, 4096),
    "llama3-8b-down": (4096, 4096, 14336),
    "llama3-8b-out": (8192, 4096, 4096),
    "llama3-70b": (2048, 28672, 8192),
}
# Triton's M, N, K, warps and stages. Shared memory is 163 KiB on sm_80, and 99 KiB on sm_86.
MMA_TILINGS = {
    80: [(128, 256, 64, 8, 3), (256, 128, 64, 8, 3), (128, 128, 32, 4, 4)],
    86: [(128, 256, 32, 8, 4), (256, 128, 32, 8, 4), (128, 128, 64, 4, 3), (128, 128, 32, 4, 4)],
}
# Every shape of attention has this many tokens, and this many features in all of its heads.
TOKENS, FEATURES = 16384, 2048


def linear_by_mma(x: Tensor, w: Tensor, bias: Tensor | None, out: Tensor, arch: int) -> list[Twin]:
    """Triton's `x @ w.T`, with each of its tilings that fits a card of that architecture."""
    (rows, depth), columns = x.shape, len(w)
    twins: list[Twin] = []
    for m, n, k, warps, stages in MMA_TILINGS[arch]:
        options = {"M": m, "N": n, "K": k, "num_warps": warps, "num_stages": stages}
        programs = ceil_div(rows, m) * ceil_div(columns, n)
        twins.append(Triton("linear", programs, x, w, bias, out, rows, columns, depth, **options))
    return twins


def linear(data: Data, on_hopper: bool) -> Case:
    rows, columns, depth = data.shape
    x, w = data.normal(rows, depth), data.normal(columns, depth) / math.sqrt(depth)
    bias, out = data.normal(columns), data.empty(rows, columns)
    functional = data.torch.nn.functional
    sums = functional.linear(x.double(), w.double(), bias.double())
    # A GPU's `tanh` has 11 correct bits, and tensor cores truncate as they add.
    slack = sums.abs() * 2**-12 + depth * EPSILON
    twins: list[Twin] = []
    if on_hopper:
        twins.append(Vendor(data.torch._addmm_activation, bias, x, w.T, use_gelu=True))
        for m, n, warps, stages in (
            (128, 256, 8, 3),
            (256, 128, 8, 3),
            (128, 128, 4, 4),
            (128, 128, 8, 4),
        ):
            boxes = Boxes(x, m, 64), Boxes(w, n, 64), bias, Boxes(out, m, n)
            options = {"M": m, "N": n, "num_warps": warps, "num_stages": stages}
            twins.append(Triton("linear_by_tma", MULTIPROCESSORS, *boxes, *data.shape, **options))
    else:
        twins += linear_by_mma(x, w, bias, out, arch=80)
    exact = functional.gelu(sums, approximate="tanh")
    return Case(
        partial(load("linear").linear_gelu, x, w, bias, out), twins, [Output(out, exact, slack)]
    )


def attend_exactly(
    data: Data, q: Tensor, k: Tensor, v: Tensor, causal: bool
) -> tuple[Tensor, Tensor]:
    """The result in float64, and that for the absolute values of `v`."""
    length, d = q.shape[2:]
    hidden = data.range(length)[:, None] < data.range(length)
    both = data.torch.cat([v, v.abs()], 3).double().flatten(0, 1)
    for head, (queries, keys) in enumerate(zip(q.flatten(0, 1), k.flatten(0, 1), strict=True)):
        scores = queries.double() @ keys.double().T / math.sqrt(d)
        both[head] = (scores.masked_fill_(hidden, -math.inf) if causal else scores).softmax(
            1
        ) @ both[head]
    return both[..., :d].reshape(q.shape), both[..., d:].reshape(q.shape)


def attention(data: Data, causal: bool, on_hopper: bool) -> Case:
    batch, heads, length, d = data.shape
    q, k, v, out = data.normal(), data.normal(), data.normal(), data.empty()
    exact, spread = attend_exactly(data, q, k, v, causal)

    def through_pytorch() -> Tensor:
        from torch.nn.attention import SDPBackend, sdpa_kernel

        with sdpa_kernel(SDPBackend.CUDNN_ATTENTION if on_hopper else SDPBackend.FLASH_ATTENTION):
            return data.torch.nn.functional.scaled_dot_product_attention(q, k, v, is_causal=causal)

    twins: list[Twin] = [Vendor(through_pytorch)]
    for m, n, warps, stages in [
        (128, 128, 8, 3),
        (128, 64, 8, 3),
        (128, 64, 4, 2),
        (64, 64, 4, 3),
    ] * on_hopper:
        boxes = [Boxes(x.view(-1, d), rows, d) for x, rows in ((q, m), (k, n), (v, n), (out, m))]
        options = {
            "M": m,
            "N": n,
            "D": d,
            "CAUSAL": causal,
            "num_warps": warps,
            "num_stages": stages,
        }
        twins.append(
            Triton("attention", batch * heads * length // m, *boxes, length, d**-0.5, **options)
        )
    no_totals = data.empty(0, 0, 0, 1, dtype="float32")
    ours = partial(load("attention").attention, q, k, v, d**-0.5, causal, out, no_totals, D=d)
    # The weights are rounded to the dtype too.
    return Case(ours, twins, [Output(out, exact, spread * data.torch.finfo(q.dtype).eps * 0.51)])


def linear_rows(on_hopper: bool) -> list[KernelRow]:
    set_up = partial(linear, on_hopper=on_hopper)
    shapes = {f"linear-{name}": ("bfloat16", shape) for name, shape in LAYERS.items()}
    rows = family("linear + GELU {}", set_up, shapes)
    return [replace(row, flops_per_element=2, quick_shape=(256, 256, 64)) for row in rows]


def attention_rows(on_hopper: bool) -> list[KernelRow]:
    return [
        KernelRow(
            f"attention-{d}-{length // 1024}k" + "-causal" * causal,
            "causal " * causal + "attention {}",
            partial(attention, causal=causal, on_hopper=on_hopper),
            "bfloat16",
            (TOKENS // length, FEATURES // d, length, d),
            0,
            flops_per_element=length * (2 if causal else 4),
            quick_shape=(1, 2, 256, d),
        )
        for d in (64, 128)
        for causal in (False, True)
        for length in (1024, 2048, 4096, 8192, 16384)
    ]


ROWS = [*linear_rows(on_hopper=True), *attention_rows(on_hopper=True)]
