"""Kernels from machine learning that loop over elements, against Triton and PyTorch."""

from functools import partial
from typing import Any

import ferrokern as fk
from benches.kernels.case import EPSILON, Case, Data, Output, Tensor, family, load
from benches.kernels.twins import Eager, Triton, ceil_div, next_power_of_two
from benches.user_kernels import SAXPY, SAXPY_FACTOR

SCALE_FACTOR = -1.0078125  # It is so near to -1 that a thousand runs in place do not overflow.
BRIGHTER_BY = 9
DROPPED = 0.125
SEED = 0x1234_5678


def triton_map(operation: str, number: float, x: Tensor, y: Tensor, out: Tensor) -> list[Triton]:
    """Each of a program's 128 threads takes 16 or 32 bytes of an array."""
    n = out.numel()
    blocks = [128 * each // out.element_size() for each in (16, 32)]
    return [
        Triton("map_elements", ceil_div(n, block), number, x, y, out, n, operation, block)
        for block in blocks
    ]


def saxpy(data: Data, in_place: bool = False) -> Case:
    a, x, y, out = SAXPY_FACTOR, data.normal(), data.normal(), data.empty()
    output = Output(out, a * x.double() + y, start=y if in_place else None)
    if in_place:
        ours, y = partial(load("learning").saxpy_in_place, a, x, out), out
    else:
        ours = partial(fk.load(source=SAXPY).saxpy, a, x, y, out)
    eager = Eager(data.torch.add, y, x, alpha=a, out=out)
    return Case(ours, [*triton_map("saxpy", a, x, y, out), eager], [output])


def scale(data: Data, in_place: bool = False) -> Case:
    a, x, out = SCALE_FACTOR, data.normal(), data.empty()
    output = Output(out, a * x.double(), start=x if in_place else None)
    if in_place:
        ours, x = partial(load("learning").scale_in_place, a, out), out
    else:
        ours = partial(load("learning").scale, a, x, out)
    eager = Eager(data.torch.mul, x, a, out=out)
    return Case(ours, [*triton_map("scale", a, x, x, out), eager], [output])


def brighten(data: Data, in_place: bool = False) -> Case:
    a, x, out = BRIGHTER_BY, data.empty().random_(), data.empty()
    output = Output(out, (x.double() + a).clamp_(max=255), start=x if in_place else None)
    if in_place:
        ours, x = partial(load("learning").brighten_in_place, a, out), out
    else:
        ours = partial(load("learning").brighten, a, x, out)
    return Case(ours, triton_map("brighten", a, x, x, out), [output])


def swiglu(data: Data) -> Case:
    gate, up, out = data.normal(), data.normal(), data.empty()
    exact = gate.double().sigmoid_() * gate * up
    # The fast exponential loses about an epsilon for each unit of its argument, which is below 7.
    output = Output(out, exact, 16 * EPSILON * exact.abs())
    ours = partial(load("learning").swiglu, gate, up, out)
    return Case(ours, triton_map("swiglu", 0.0, gate, up, out), [output])


def dropout(data: Data) -> Case:
    x, out = data.normal(), data.empty()
    n = x.numel()
    is_kept = uniform_draws(data, n // 8) >= DROPPED
    exact = x.double() * is_kept / (1 - DROPPED)
    ours = partial(load("learning").dropout, DROPPED, SEED, x.view(-1, 8), out.view(-1, 8))
    twins = [
        Triton("dropout", ceil_div(n, block), DROPPED, SEED, x, out, n, block)
        for block in (1024, 2048)
    ]
    # Triton's division, which gives the gain, may be off by two units in the last place.
    return Case(ours, twins, [Output(out, exact, 2 * EPSILON * exact.abs())])


def uniform_draws(data: Data, subsequences: int) -> Tensor:
    """The first eight numbers of each subsequence of Philox4x32-10, computed in 64-bit integers."""
    low = 2**32 - 1
    blocks = data.range(2 * subsequences)
    words: list[Any] = [blocks % 2, 0, blocks // 2, 0]
    key = [SEED & low, SEED >> 32]
    for _ in range(10):
        first, second = words[0] * 0xD251_1F53, words[2] * 0xCD9E_8D57
        words = [second >> 32 ^ words[1] ^ key[0], second, first >> 32 ^ words[3] ^ key[1], first]
        words = [word & low for word in words]
        key = [key[0] + 0x9E37_79B9, key[1] + 0xBB67_AE85]
    return (data.torch.stack(words, dim=1).flatten() >> 8) / 2**24


def rope(data: Data) -> Case:
    tokens, heads, width = data.shape
    x, out = data.normal(), data.empty()
    angles = data.normal(tokens, width // 2)
    cos, sin = angles.cos(), angles.sin()
    first, second = x.double().chunk(2, dim=2)
    c, s = cos[:, None], sin[:, None]
    exact = data.torch.cat([first * c - second * s, second * c + first * s], dim=2)
    slack = EPSILON * (first.abs() + second.abs()).repeat(1, 1, 2)
    ours = partial(load("learning").rope, x, cos, sin, out.view(tokens, heads, -1, 8))
    sizes = heads, width // 2, next_power_of_two(heads), next_power_of_two(width // 2)
    twins = [Triton("rope", tokens, x, cos, sin, out, *sizes, num_warps=n) for n in (4, 8)]
    return Case(ours, twins, [Output(out, exact, slack)])


def embedding_backward(data: Data) -> Case:
    tokens, width = data.shape
    gradient, ids = data.normal(), data.integers(tokens, tokens)
    table = data.empty(dtype="float32")
    start = data.empty(dtype="float32").normal_()
    exact = start.double().index_add_(0, ids, gradient.double())
    # Each addition rounds once, and an id occurs fewer than 16 times.
    slack = 8 * EPSILON * start.abs().index_add_(0, ids, gradient.abs().float())
    ours = partial(load("learning").embedding_backward, gradient, ids, table, grid=tokens)
    arguments = gradient, ids, table, width, next_power_of_two(width)
    twins = [Triton("embedding_backward", tokens, *arguments, num_warps=n) for n in (4, 8)]
    return Case(ours, twins, [Output(table, exact, slack, start)])


EVEN, ODD = (2**27,), (150_000_001,)

ROWS = [
    *family(
        "saxpy {}",
        saxpy,
        {"saxpy": ("float32", (2**28,)), "user-loop-f32-odd": ("float32", (50_000_017,))},
        passes=3,
    ),
    *family(
        "saxpy {} in place",
        partial(saxpy, in_place=True),
        {"user-loop-f32-in-place": ("float32", EVEN)},
        passes=3,
    ),
    *family(
        "scale {}",
        scale,
        {"user-loop-bf16": ("bfloat16", EVEN), "user-loop-f16-odd": ("float16", ODD)},
        passes=2,
    ),
    *family(
        "scale {} in place",
        partial(scale, in_place=True),
        {"user-loop-f16-in-place": ("float16", EVEN)},
        passes=2,
    ),
    *family("brighten {}", brighten, {"user-loop-u8": ("uint8", (2**28,))}, passes=2),
    *family(
        "brighten {} in place",
        partial(brighten, in_place=True),
        {"user-loop-u8-in-place": ("uint8", (250_000_003,))},
        passes=2,
    ),
    *family(
        "SwiGLU {}",
        swiglu,
        {"user-swiglu-bf16": ("bfloat16", EVEN), "user-swiglu-f16-odd": ("float16", ODD)},
        passes=3,
    ),
    *family(
        "dropout {}",
        dropout,
        {"user-dropout-bf16": ("bfloat16", EVEN), "user-dropout-f32": ("float32", (70_000_016,))},
        passes=2,
    ),
    *family(
        "RoPE {}",
        rope,
        {
            "user-rope-128": ("bfloat16", (32768, 32, 128)),
            "user-rope-80": ("bfloat16", (60001, 25, 80)),
        },
        passes=2,
    ),
    # The table is float32, so reading and writing it are four of the five passes.
    *family(
        "embedding backward {}",
        embedding_backward,
        {
            "user-embedding-4096": ("bfloat16", (16384, 4096)),
            "user-embedding-771": ("bfloat16", (65537, 771)),
        },
        passes=5,
    ),
]
