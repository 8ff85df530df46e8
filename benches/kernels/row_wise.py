"""Kernels from machine learning that reduce each row and then write it."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from benches.examples import job
from benches.kernels.case import EPSILON, Case, Data, Output, family, load
from benches.kernels.twins import Eager, Triton, ceil_div, next_power_of_two
from ferrokern._bench.work import Shape

NORM_EPSILON = 1e-5
LOSS_SCALE = 0.5

# The slack, in epsilons of float32. In a softmax, the subtraction and the fast exponential cost
# about 1.2 for each unit that a value lies below its row's maximum, which is at most 12 here. A sum
# adds a few, and that is all that a norm needs.
SOFTMAX_ROUNDINGS = 32
NORM_ROUNDINGS = 16

# Pairs of a block's length and its warps, for a Triton kernel that loops over a long row.
LOOPS = [(4096, 16), (16384, 32)]


def in_registers(kernel: str, shape: Shape, *arguments: Any) -> list[Triton]:
    """Triton kernels that load each row once. Short rows share a program."""
    rows, width = shape
    block = next_power_of_two(width)
    together = max(1, 2048 // block)
    # A thread holds this many elements or twice as many. Unaligned ones each take an address too.
    each = 8 if width % 2 else 16
    warps = min(32, together * block // (32 * each))
    sizes = rows, width, together, block
    return [
        Triton(kernel, ceil_div(rows, together), *arguments, *sizes, num_warps=n)
        for n in (warps, warps // 2)
    ]


def layer_norm(data: Data) -> Case:
    width = data.shape[1]
    x, weight, bias, out = data.normal() + 1, data.normal(width), data.normal(width), data.empty()
    centred = x.double() - x.double().mean(1, keepdim=True)
    normed = centred * (centred.square().mean(1, keepdim=True) + NORM_EPSILON).rsqrt()
    slack = NORM_ROUNDINGS * EPSILON * ((normed.abs() + 1) * weight.abs() + bias.abs())
    arguments = x, weight, bias, NORM_EPSILON, out
    eager = Eager(data.torch.layer_norm, x, [width], weight, bias, NORM_EPSILON)
    return Case(
        partial(load("learning").layer_norm, *arguments),
        [*in_registers("layer_norm", data.shape, *arguments), eager],
        [Output(out, normed * weight + bias, slack)],
    )


def rms_norm(data: Data) -> Case:
    width = data.shape[1]
    x, weight, out = data.normal(), data.normal(width), data.empty()
    exact = x * (x.double().square().mean(1, keepdim=True) + NORM_EPSILON).rsqrt() * weight
    arguments = x, weight, NORM_EPSILON, out
    eager = Eager(data.torch.rms_norm, x, [width], weight, NORM_EPSILON)
    return Case(
        partial(load("learning").rms_norm, *arguments),
        [*in_registers("rms_norm", data.shape, *arguments), eager],
        [Output(out, exact, NORM_ROUNDINGS * EPSILON * exact.abs())],
    )


def softmax(data: Data) -> Case:
    rows, width = data.shape
    x, out = data.normal(), data.empty()
    exact = x.double().softmax(1)
    twins = in_registers("softmax", data.shape, x, out)
    if width > 32768:  # A longer row does not fit in a block's registers.
        twins = [Triton("online_softmax", rows, x, out, width, b, num_warps=n) for b, n in LOOPS]
    return Case(
        partial(job.load("softmax").softmax, x, out),
        [*twins, Eager(data.torch.softmax, x, 1)],
        [Output(out, exact, SOFTMAX_ROUNDINGS * EPSILON * exact)],
    )


def cross_entropy(data: Data) -> Case:
    rows, width = data.shape
    start, logits, losses = data.normal(), data.empty(), data.empty(rows, dtype="float32")
    labels = data.integers(width, rows)
    labels[1::10] = -100
    counts = labels >= 0
    is_label = (data.range(width) == labels[:, None]).double()
    log_odds = start.double().log_softmax(1)
    odds, scale = log_odds.exp(), LOSS_SCALE * counts[:, None]
    # The logarithm of a sum is near 12 here, so its own rounding costs as much again as a softmax.
    roundoff = 2 * SOFTMAX_ROUNDINGS * EPSILON
    arguments = labels, LOSS_SCALE, logits, losses
    return Case(
        partial(load("learning").cross_entropy, *arguments),
        [Triton("cross_entropy", rows, *arguments, width, b, num_warps=n) for b, n in LOOPS],
        [
            Output(logits, scale * (odds - is_label), roundoff * (odds + is_label), start),
            Output(losses, -(log_odds * is_label).sum(1), roundoff),
        ],
    )


def by_width(name: str, widths: Sequence[int]) -> dict[str, tuple[str, Shape]]:
    """Rows in bfloat16 that all have about the same number of elements."""
    return {f"{name}-{width}": ("bfloat16", (2**27 // width, width)) for width in widths}


NORM_WIDTHS = [256, 1001, 4096, 5120, 32768]
SOFTMAX_WIDTHS = [32, 100, 512, 12289, 32768, 50257, 131072, 262144]

ROWS = [
    *family(
        "layer norm {}",
        layer_norm,
        by_width("user-layer-norm", NORM_WIDTHS)
        | {"user-layer-norm-f32": ("float32", (65536, 768))},
        passes=2,
    ),
    *family(
        "RMS norm {}",
        rms_norm,
        by_width("user-rms-norm", NORM_WIDTHS) | {"user-rms-norm-f32": ("float32", (2048, 27200))},
        passes=2,
    ),
    *family(
        "cross-entropy {} in place",
        cross_entropy,
        by_width("user-cross-entropy", [32000, 50257, 128256]),
        passes=2,
    ),
    *family(
        "softmax {}",
        softmax,
        {"softmax-f32": ("float32", (16384, 4096)), "softmax-bf16": ("bfloat16", (16384, 4096))}
        | by_width("softmax", SOFTMAX_WIDTHS),
        passes=2,
    ),
]
