"""The peers that are written in Triton. Only a row that runs one imports this module."""

import torch
import triton
import triton.language as tl
from torch.library import triton_op, wrap_triton

BLOCK = 1024


# Triton reads annotations as its own types, so the parameters have none, as in its tutorials.
@triton.jit
def saxpy(a, x, y, out, n, BLOCK: tl.constexpr):
    i = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + i, a * tl.load(x + i, i < n) + tl.load(y + i, i < n), i < n)


def grid(n: int) -> tuple[int]:
    return ((n + BLOCK - 1) // BLOCK,)


@triton_op("benches::triton_saxpy", mutates_args=())
def saxpy_op(a: float, x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
    out, n = torch.empty_like(x), x.numel()
    wrap_triton(saxpy)[grid(n)](a, x, y, out, n, BLOCK)
    return out


# The twins of kernels/learning.rs and of examples/softmax.rs. They index in 32 bits, and take only
# contiguous tensors. The length of a row is a constant, so that Triton knows its alignment.


@triton.jit
def apply(a, x, y, OPERATION: tl.constexpr):
    if OPERATION == "saxpy":
        result = tl.fma(a, x, y)
    elif OPERATION == "scale":
        result = a * x.to(tl.float32)
    elif OPERATION == "brighten":
        result = tl.minimum(x.to(tl.int32) + a, 255)
    else:
        tl.static_assert(OPERATION == "swiglu")
        result = x.to(tl.float32) / (1 + tl.exp(-x.to(tl.float32))) * y.to(tl.float32)
    return result


@triton.jit
def map_elements(a, x, y, out, n, OPERATION: tl.constexpr, BLOCK: tl.constexpr):
    """The compiler drops the load of `y` where the operation does not use it."""
    start = tl.program_id(0) * BLOCK
    # Under a mask, an odd `n` would rule out vector accesses. So only the last block has one, and
    # it goes in small steps so that it does not raise the number of registers.
    if start + BLOCK <= n:
        i = start + tl.arange(0, BLOCK)
        tl.store(out + i, apply(a, tl.load(x + i), tl.load(y + i), OPERATION))
    else:
        for first in range(start, n, 512):
            j = first + tl.arange(0, 512)
            result = apply(a, tl.load(x + j, j < n), tl.load(y + j, j < n), OPERATION)
            tl.store(out + j, result, j < n)


@triton.jit
def dropout(probability, seed, x, out, n, BLOCK: tl.constexpr):
    """This does the work of `tl.rand4x`, but with our counters, so that the masks are the same."""
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    values = tl.load(x + i, i < n).to(tl.float32)
    quad = (tl.program_id(0) * (BLOCK // 4) + tl.arange(0, BLOCK // 4)).to(tl.uint32)
    a, b, c, d = tl.philox(seed, quad % 2, quad * 0, quad // 2, quad * 0)
    words = tl.interleave(tl.interleave(a, c), tl.interleave(b, d))
    is_kept = words >= tl.cast(probability * 4294967296.0, tl.uint32)
    tl.store(out + i, tl.where(is_kept, values * (1 / (1 - probability)), 0.0), i < n)


@triton.jit
def rope(
    x,
    cos,
    sin,
    out,
    HEADS: tl.constexpr,
    HALF: tl.constexpr,
    HEAD_BLOCK: tl.constexpr,
    HALF_BLOCK: tl.constexpr,
):
    token = tl.program_id(0)
    head = tl.arange(0, HEAD_BLOCK)[:, None]
    column = tl.arange(0, HALF_BLOCK)[None, :]
    c = tl.load(cos + token * HALF + column, column < HALF).to(tl.float32)
    s = tl.load(sin + token * HALF + column, column < HALF).to(tl.float32)
    i = (token * HEADS + head) * (2 * HALF) + column
    inside = (head < HEADS) & (column < HALF)
    first = tl.load(x + i, inside).to(tl.float32)
    second = tl.load(x + i + HALF, inside).to(tl.float32)
    tl.store(out + i, first * c - second * s, inside)
    tl.store(out + i + HALF, second * c + first * s, inside)


@triton.jit
def embedding_backward(gradient, ids, table, WIDTH: tl.constexpr, BLOCK: tl.constexpr):
    token = tl.program_id(0)
    column = tl.arange(0, BLOCK)
    values = tl.load(gradient + token * WIDTH + column, column < WIDTH).to(tl.float32)
    row = table + tl.load(ids + token) * WIDTH
    tl.atomic_add(row + column, values, column < WIDTH, sem="relaxed")


@triton.jit
def tile_of_rows(rows, WIDTH: tl.constexpr, ROWS: tl.constexpr, BLOCK: tl.constexpr):
    """Returns the offsets of this program's elements, their mask, and their columns."""
    row = tl.program_id(0) * ROWS + tl.arange(0, ROWS)[:, None]
    column = tl.arange(0, BLOCK)[None, :]
    inside = column < WIDTH
    if ROWS > 1:
        inside = inside & (row < rows)
    return row * WIDTH + column, inside, column


@triton.jit
def layer_norm(
    x,
    weight,
    bias,
    epsilon,
    out,
    rows,
    WIDTH: tl.constexpr,
    ROWS: tl.constexpr,
    BLOCK: tl.constexpr,
):
    i, inside, column = tile_of_rows(rows, WIDTH, ROWS, BLOCK)
    values = tl.load(x + i, inside, 0.0).to(tl.float32)
    centred = tl.where(column < WIDTH, values - tl.sum(values, 1, keep_dims=True) / WIDTH, 0.0)
    scale = tl.rsqrt(tl.sum(centred * centred, 1, keep_dims=True) / WIDTH + epsilon)
    w = tl.load(weight + column, column < WIDTH).to(tl.float32)
    b = tl.load(bias + column, column < WIDTH).to(tl.float32)
    tl.store(out + i, centred * scale * w + b, inside)


@triton.jit
def rms_norm(
    x, weight, epsilon, out, rows, WIDTH: tl.constexpr, ROWS: tl.constexpr, BLOCK: tl.constexpr
):
    i, inside, column = tile_of_rows(rows, WIDTH, ROWS, BLOCK)
    values = tl.load(x + i, inside, 0.0).to(tl.float32)
    scale = tl.rsqrt(tl.sum(values * values, 1, keep_dims=True) / WIDTH + epsilon)
    w = tl.load(weight + column, column < WIDTH).to(tl.float32)
    tl.store(out + i, values * scale * w, inside)


@triton.jit
def softmax(x, out, rows, WIDTH: tl.constexpr, ROWS: tl.constexpr, BLOCK: tl.constexpr):
    i, inside, _ = tile_of_rows(rows, WIDTH, ROWS, BLOCK)
    values = tl.load(x + i, inside, -float("inf")).to(tl.float32)
    weights = tl.exp(values - tl.max(values, 1, keep_dims=True))
    tl.store(out + i, weights * (1 / tl.sum(weights, 1, keep_dims=True)), inside)


@triton.jit
def maximum_and_sum(row, WIDTH: tl.constexpr, BLOCK: tl.constexpr):
    """Returns a row's maximum, and its sum of `exp(x - maximum)`, from one pass."""
    top = -float("inf")
    total = 0.0
    for first in range(0, WIDTH, BLOCK):
        column = first + tl.arange(0, BLOCK)
        values = tl.load(row + column, column < WIDTH, -float("inf")).to(tl.float32)
        new_top = tl.maximum(top, tl.max(values))
        total = total * tl.exp(top - new_top) + tl.sum(tl.exp(values - new_top))
        top = new_top
    return top, total


@triton.jit
def online_softmax(x, out, WIDTH: tl.constexpr, BLOCK: tl.constexpr):
    start = tl.program_id(0) * WIDTH
    top, total = maximum_and_sum(x + start, WIDTH, BLOCK)
    scale = 1 / total
    blocks = tl.cdiv(WIDTH, BLOCK)
    for done in range(blocks):  # The end of the row is the likeliest to be in the L2 cache still.
        column = (blocks - 1 - done) * BLOCK + tl.arange(0, BLOCK)
        values = tl.load(x + start + column, column < WIDTH).to(tl.float32)
        tl.store(out + start + column, tl.exp(values - top) * scale, column < WIDTH)


@triton.jit
def cross_entropy(labels, scale, logits, losses, WIDTH: tl.constexpr, BLOCK: tl.constexpr):
    row = logits + tl.program_id(0) * WIDTH
    label = tl.load(labels + tl.program_id(0)).to(tl.int32)
    labelled = tl.load(row + label, label >= 0, 0.0).to(tl.float32)
    top, total = maximum_and_sum(row, WIDTH, BLOCK)
    log_sum = top + tl.log(total)
    counts = tl.where(label < 0, 0.0, 1.0)
    tl.store(losses + tl.program_id(0), counts * (log_sum - labelled))
    for first in range(0, WIDTH, BLOCK):
        column = first + tl.arange(0, BLOCK)
        odds = tl.exp(tl.load(row + column, column < WIDTH).to(tl.float32) - log_sum)
        gradient = tl.where(column == label, odds - 1, odds)
        tl.store(row + column, counts * scale * gradient, column < WIDTH)


@triton.jit
def layer_norm_backward(
    x, dy, weight, statistics, dx, partials, rows, WIDTH: tl.constexpr, BLOCK: tl.constexpr
):
    """The twin of examples/layer_norm.rs. Each program leaves one row of partial sums."""
    program, columns = tl.program_id(0), tl.arange(0, BLOCK)
    inside = columns < WIDTH
    weights = tl.load(weight + columns, inside, 0).to(tl.float32)
    weight_sums, bias_sums = tl.zeros([BLOCK], tl.float32), tl.zeros([BLOCK], tl.float32)
    for row in range(program, rows, tl.num_programs(0)):
        at = row * WIDTH + columns
        mean, scale = tl.load(statistics + 2 * row), tl.load(statistics + 2 * row + 1)
        normed = (tl.load(x + at, inside, 0).to(tl.float32) - mean) * scale
        upstream = tl.load(dy + at, inside, 0).to(tl.float32)
        g = upstream * weights
        along, shift = tl.sum(g * normed) / WIDTH, tl.sum(g) / WIDTH
        tl.store(dx + at, (g - normed * along - shift) * scale, inside)
        weight_sums += upstream * normed
        bias_sums += upstream
    tl.store(partials + 2 * program * WIDTH + columns, weight_sums, inside)
    tl.store(partials + (2 * program + 1) * WIDTH + columns, bias_sums, inside)


# The twins of examples/linear.rs and examples/attention.rs. A tile divides each depth and length.


@triton.jit
def corner_of(tile, rows, columns, M: tl.constexpr, N: tl.constexpr):
    """Takes the tiles in bands of eight rows, so that neighbours share their operands in L2."""
    down, across = tl.cdiv(rows, M), tl.cdiv(columns, N)
    top = tile // (8 * across) * 8
    height, within = tl.minimum(down - top, 8), tile % (8 * across)
    return (top + within % height) * M, within // height * N


@triton.jit
def add_bias_and_gelu(sums, bias, at, columns):
    z = sums + tl.load(bias + at, at < columns, 0.0).to(tl.float32)[None, :]
    inner = z * (0.7978846 + 0.035677407 * z * z)
    tanh = tl.inline_asm_elementwise(
        "tanh.approx.f32 $0, $1;", "=f,f", [inner], tl.float32, True, 1
    )
    return (0.5 * z * (1 + tanh)).to(bias.dtype.element_ty)


@triton.jit
def linear_by_tma(x, w, bias, out, rows, columns, depth, M: tl.constexpr, N: tl.constexpr):
    tiles = tl.cdiv(rows, M) * tl.cdiv(columns, N)
    for tile in tl.range(tl.program_id(0), tiles, tl.num_programs(0), flatten=True):
        row, column = corner_of(tile, rows, columns, M, N)
        sums = tl.zeros((M, N), tl.float32)
        for k in range(0, depth, 64):
            sums = tl.dot(x.load([row, k]), w.load([column, k]).T, sums)
        out.store([row, column], add_bias_and_gelu(sums, bias, column + tl.arange(0, N), columns))


@triton.jit
def linear(
    x, w, bias, out, rows, columns, depth, M: tl.constexpr, N: tl.constexpr, K: tl.constexpr
):
    row, column = corner_of(tl.program_id(0), rows, columns, M, N)
    i, j, k = row + tl.arange(0, M), column + tl.arange(0, N), tl.arange(0, K)
    left, right = x + (i % rows * depth)[:, None] + k, w + j % columns * depth + k[:, None]
    sums = tl.zeros((M, N), tl.float32)
    for _ in range(0, depth, K):
        sums = tl.dot(tl.load(left), tl.load(right), sums)
        left, right = left + K, right + K
    inside = (i < rows)[:, None] & (j < columns)
    if bias is not None:
        sums = add_bias_and_gelu(sums, bias, j, columns)
    tl.store(out + i[:, None] * columns + j, sums, inside)


@triton.jit
def attend_to(scores, values, scale, top, total, sums):
    new_top = tl.maximum(top, scale * tl.max(scores, 1))
    shrink, weights = tl.exp2(top - new_top), tl.exp2(scale * scores - new_top[:, None])
    sums = tl.dot(weights.to(values.dtype), values, shrink[:, None] * sums)
    return new_top, shrink * total + tl.sum(weights, 1), sums


@triton.jit
def attention(
    q, k, v, out, length, scale,
    M: tl.constexpr, N: tl.constexpr, D: tl.constexpr, CAUSAL: tl.constexpr,
):  # fmt: skip
    """Each tensor is one matrix of all heads. A head's longest rows come first."""
    head = tl.program_id(0) * M // length * length
    row = length - M - tl.program_id(0) * M % length
    queries, scale = q.load([head + row, 0]), scale * 1.442695
    top, total = tl.full((M,), float("-inf"), tl.float32), tl.zeros((M,), tl.float32)
    sums = tl.zeros((M, D), tl.float32)
    for key in tl.range(head, head + (row if CAUSAL else length), N):
        scores = tl.dot(queries, k.load([key, 0]).T)
        top, total, sums = attend_to(scores, v.load([key, 0]), scale, top, total, sums)
    if CAUSAL:
        for offset in tl.range(0, M, N):
            is_seen = offset + tl.arange(0, N) <= tl.arange(0, M)[:, None]
            scores = tl.dot(queries, k.load([head + row + offset, 0]).T)
            scores, values = (
                tl.where(is_seen, scores, float("-inf")),
                v.load([head + row + offset, 0]),
            )
            top, total, sums = attend_to(scores, values, scale, top, total, sums)
    out.store([head + row, 0], (sums / total[:, None]).to(queries.dtype))
