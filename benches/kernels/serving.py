"""The examples for serving a language model: variants of attention, decoding and int4 weights."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from benches.examples.job import functions_of
from benches.kernels.case import EPSILON, Case, Data, KernelRow, Output, Tensor
from benches.kernels.twins import Deferred
from ferrokern._bench.work import Call, Shape

WINDOW, CAP = 1024, 50.0
GROUP_SIZE = 128
# Weights of this size in all have left the L2 cache by the time they are used again.
ROTATED_BYTES = 200 * 2**20
# The outputs and inputs of a layer, by the model that has it.
LAYERS = {
    "8b-out": (4096, 4096),
    "8b-qkv": (6144, 4096),
    "8b-up": (14336, 4096),
    "8b-down": (4096, 14336),
    "70b-out": (8192, 8192),
    "70b-up": (28672, 8192),
}


def into(out: Tensor, call: Call) -> Call:
    """Makes `out` a view of each result, which copies nothing."""
    return lambda: out.set_(call())


def replayed(data: Data, calls: Sequence[Call]) -> Call:
    """Makes all calls by one graph, which leaves their cost out, and returns the last result."""

    def in_turn() -> Tensor:
        return [call() for call in calls][-1]

    if data.device == "cpu":
        return in_turn
    in_turn()  # Nothing can be tuned during a capture.
    with data.torch.cuda.graph(graph := data.torch.cuda.CUDAGraph()):
        result = in_turn()

    # The graph does not keep the tensors alive, so `calls` must.
    def replay(_calls: Sequence[Call] = calls) -> Tensor:
        graph.replay()
        return result

    return replay


def attend_exactly(data: Data, scores: Tensor, v: Tensor) -> tuple[Tensor, Tensor]:
    """The result for float64 scores, and its slack for the weights' rounding to the dtype."""
    weights = scores.softmax(-1).nan_to_num_(0)
    return weights @ v.double(), weights @ v.double().abs() * data.torch.finfo(v.dtype).eps * 0.51


def spread_lengths(batch: int, most: int) -> list[int]:
    """Lengths that are spread evenly up to `most`, in no order."""
    return [most - most * (7 * i % batch) // batch - i for i in range(batch)]


def variant(data: Data, name: str) -> Case:
    """Causal attention with one edit. PyTorch's block mask is made beforehand."""
    torch, (batch, heads, length, d) = data.torch, data.shape
    q, k, v, out = data.normal(), data.normal(), data.normal(), data.empty()
    lengths = torch.tensor(spread_lengths(batch, length), dtype=torch.int32, device=data.device)
    window = min(WINDOW, length // 2)

    def is_seen(sequence: Tensor, _head: Tensor, query: Tensor, key: Tensor) -> Tensor:
        if name == "window":
            return (key <= query) & (query - key < window)
        return (key <= query) & (query < lengths[sequence]) if name == "lengths" else key <= query

    def capped(score: Tensor, *_indices: Tensor) -> Tensor:
        return CAP * torch.tanh(score / CAP)

    def compile_flex() -> Call:
        from torch.nn.attention.flex_attention import create_block_mask, flex_attention

        torch.compiler.reset()  # Too many variants of one function would run it uncompiled.
        mask = create_block_mask(is_seen, batch, None, length, length, data.device)
        flex = torch.compile(flex_attention, dynamic=False, fullgraph=True)
        return partial(flex, q, k, v, capped if name == "cap" else None, mask)

    exact, slack = data.empty(dtype="float64"), data.empty(dtype="float64")
    for i in range(batch):
        is_hidden = ~is_seen(i, None, data.range(length)[:, None], data.range(length))
        for head in range(heads):
            scores = q[i, head].double() @ k[i, head].double().T / math.sqrt(d)
            scores = (capped(scores) if name == "cap" else scores).masked_fill_(
                is_hidden, -math.inf
            )
            exact[i, head], slack[i, head] = attend_exactly(data, scores, v[i, head])
    option = {name: {"window": window, "cap": CAP, "lengths": lengths}[name]}
    ours = partial(functions_of("attention_variants").attention, q, k, v, causal=True, **option)
    return Case(into(out, ours), [Deferred(compile_flex)], [Output(out, exact, slack)])


def decode(data: Data, page_size: int) -> Case:
    """Four query heads share each key head. The pages are shuffled. PyTorch gets no pages."""
    torch, (batch, key_heads, length, d) = data.torch, data.shape
    q, k, v = data.normal(batch, key_heads, 4, d), data.normal(), data.normal()
    table = torch.randperm(batch * length // page_size, dtype=torch.int32, device=data.device)

    def paged(whole: Tensor) -> Tensor:
        pages = data.empty(len(table), page_size, key_heads, d)
        pages[table] = whole.transpose(1, 2).reshape(pages.shape)
        return pages.transpose(1, 2)

    scores = torch.stack(
        [a.double() @ b.double().mT / math.sqrt(d) for a, b in zip(q, k, strict=True)]
    )
    exact, slack = (it.flatten(1, 2) for it in attend_exactly(data, scores, v))
    q, out = q.flatten(1, 2), data.empty(*exact.shape)
    lengths = data.empty(batch, dtype="int32").fill_(length)
    function = functions_of("paged_attention").paged_attention
    ours = partial(function, q, paged(k), paged(v), table.view(batch, -1), lengths)

    def theirs() -> Tensor:
        attend = torch.nn.functional.scaled_dot_product_attention
        return attend(q[:, :, None], k, v, enable_gqa=True)[:, :, 0]

    twin = Deferred(partial(replayed, data, [theirs]))
    return Case(into(out, replayed(data, [ours])), [twin], [Output(out, exact, slack)])


def copies_of_weights(shape: Shape) -> int:
    return min(-(-2 * ROTATED_BYTES // math.prod(shape[1:])), 32)


def int4(data: Data) -> Case:
    """A call uses each copy of the weights once, as a model uses its layers."""
    torch, (rows, outputs, inputs), functions = data.torch, data.shape, functions_of("int4")
    x, out = data.normal(rows, inputs), data.empty(rows, outputs)
    codes, groups = functions.quantize(data.normal(outputs, inputs) / math.sqrt(inputs), GROUP_SIZE)
    scales, zeros = groups.double().repeat_interleave(GROUP_SIZE, 0).permute(2, 1, 0)
    # Both libraries round each weight to bfloat16.
    w = ((codes.double() - 8) * scales + zeros).bfloat16().double()

    copies = range(copies_of_weights(data.shape))

    def theirs() -> Call:
        packed = torch._convert_weight_to_int4pack(codes[:, ::2] << 4 | codes[:, 1::2], 8)
        multiply = partial(torch._weight_int4pack_mm, x)
        return replayed(
            data, [partial(multiply, packed.clone(), GROUP_SIZE, groups.clone()) for _ in copies]
        )

    packed = [functions.pack(codes, groups, GROUP_SIZE) for _ in copies]
    ours = replayed(data, [partial(functions.int4_linear, x, it) for it in packed])
    slack = x.double().abs() @ w.abs().T * 16 * EPSILON
    return Case(into(out, ours), [Deferred(theirs)], [Output(out, x.double() @ w.T, slack)])


@dataclass(frozen=True)
class Int4Row(KernelRow):
    @property
    def bytes_moved(self) -> int:
        """Those of the codes, the scales and the zeros."""
        weights = copies_of_weights(self.shape) * math.prod(self.shape[1:])
        return weights // 2 + weights // GROUP_SIZE * 4


VARIANTS = [
    KernelRow(
        f"flex-{name}-{d}",
        f"causal attention {{}}, {words}",
        partial(variant, name=name),
        "bfloat16",
        (batch, 2048 // d, length, d),
        0,
        quick_shape=(2, 2, 256, 64),
    )
    for name, words, batch, length in [
        ("window", f"window of {WINDOW}", 2, 8192),
        ("cap", f"capped at {CAP:g}", 4, 4096),
        ("lengths", "different lengths", 8, 4096),
    ]
    for d in (64, 128)
]
DECODING = [
    KernelRow(
        f"decode-{batch}x{length // 1024}k-{d}-page{page_size}",
        f"decoding {{}}, pages of {page_size}",
        partial(decode, page_size=page_size),
        "bfloat16",
        (batch, 8, length, d),
        2,
        quick_shape=(2, 2, 256, 64),
    )
    for batch, length, d, page_size in [
        (32, 8192, 64, 16),
        (32, 8192, 64, 256),
        (32, 8192, 128, 16),
        (32, 8192, 128, 256),
        (1, 65536, 128, 16),
    ]
]
INT4 = [
    Int4Row(
        f"int4-{name}-{rows}",
        "int4 linear {}",
        int4,
        "bfloat16",
        (rows, *shape),
        1,
        quick_shape=(rows, 64, 256),
    )
    for name, shape in LAYERS.items()
    for rows in (1, 16)
]
ROWS = [*VARIANTS, *DECODING, *INT4]
