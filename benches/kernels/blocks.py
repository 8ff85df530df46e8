"""The examples whose blocks cooperate on tiles, against tuned CUDA C++, Triton and PyTorch."""

from dataclasses import replace
from functools import partial

from benches.examples.job import load
from benches.kernels import block_twins, science
from benches.kernels.case import EPSILON, Case, Data, Output, Tensor, family
from benches.kernels.twins import Cuda, Eager, InTurn, Triton, ceil_div, next_power_of_two

# As in the examples' sources.
NORM_ROWS, SCAN_PART, SHORTLIST, CHUNK = 64, 32768, 64, 4096

TOP_K, TOP_P = 50, 0.9
MULTIPROCESSORS = 132


def transpose(data: Data) -> Case:
    rows, columns = (ceil_div(length, 64) * 64 for length in data.shape)
    x, out = data.normal(rows, columns), data.empty(columns, rows)
    threads = columns // 2, rows // 8
    return Case(
        partial(load("transpose").transpose, x, out),
        [Cuda(block_twins.TRANSPOSE, "transpose", threads, (32, 8), x, out, rows, columns)],
        [Output(out, x.T.contiguous())],
    )


def convolution(data: Data) -> Case:
    height, width = data.shape
    image, weights, out = data.empty().uniform_(), data.empty(7, 7).uniform_(), data.empty()
    edged = data.torch.nn.functional.pad(image[None], (3, 3, 3, 3), "replicate")[0]
    exact, listed = image.double().zero_(), weights.flatten().tolist()
    for tap, weight in enumerate(listed):
        exact.add_(edged[tap // 7 :, tap % 7 :][:height, :width], alpha=weight)
    source = block_twins.CONVOLUTION % ", ".join(map(repr, listed))
    threads = width, ceil_div(height, 8)
    return Case(
        partial(load("convolution").convolve, image, weights.cpu().numpy(), out),
        [Cuda(source, "convolve", threads, (32, 8), image, out, height, width)],
        [Output(out, exact, 25 * EPSILON * exact)],
    )


def histogram(data: Data) -> Case:
    # Multiples of 2^-10 fall into the same bins however the arithmetic rounds.
    samples = data.normal().mul_(1024).round_().div_(1024)
    bins = data.empty(256, dtype="int32")
    exact = ((samples[(samples >= -4) & (samples < 4)] + 4) * 32).long().bincount(minlength=256)
    arguments = samples, -4.0, 32.0, bins, len(samples) // 4
    threads = (8 * MULTIPROCESSORS * 256,)
    return Case(
        partial(load("histogram").histogram, samples, -4.0, 4.0, bins.view(data.torch.uint32)),
        [Cuda(block_twins.HISTOGRAM, "histogram", threads, (256,), *arguments)],
        [Output(bins, exact, start=0 * exact)],
    )


def stencil(data: Data, radius: int) -> Case:
    case = science.stencil(data, radius, tuned=True)
    weights, u, out = case.ours.args  # type: ignore[attr-defined]
    kernel = getattr(load("stencil"), f"star_{6 * radius + 1}")
    return replace(case, ours=partial(kernel, u, weights[: radius + 1], out))


def n_body(data: Data) -> Case:
    case = science.n_body(data, tuned=True)
    softening, bodies, out = case.ours.args  # type: ignore[attr-defined]
    return replace(case, ours=partial(load("nbody").accelerations, bodies, softening, out))


def layer_norm_backward(data: Data) -> Case:
    torch, (rows, width) = data.torch, data.shape
    x, dy, weight, dx = data.normal() + 1, data.normal(), data.normal(width), data.empty()
    variance, mean = torch.var_mean(x.float(), 1, correction=0, keepdim=True)
    statistics = torch.cat([mean, variance.rsqrt()], 1)
    scale = statistics[:, 1:].double()
    normed, g = (x.double() - mean) * scale, dy.double() * weight
    exact = scale * (g - normed * (g * normed).mean(1, True) - g.mean(1, True))
    terms = torch.stack([dy * normed, dy.double()], 2)
    sums, kernels = data.empty(width, 2, dtype="float32"), load("layer_norm")

    partials = data.empty(ceil_div(rows, NORM_ROWS), width, 2, dtype="float32")
    first = partial(
        kernels.backward, x, dy, weight, statistics, dx, partials, WIDTH=width, ADDS=False
    )
    second = partial(kernels.sum_rows, partials.flatten(1), sums.view(1, -1))

    def ours() -> None:
        first()
        second()

    def twin(programs: int, warps: int) -> InTurn:
        own = data.empty(programs, 2, width, dtype="float32")
        arguments = x, dy, weight, statistics, dx, own, rows, width, next_power_of_two(width)
        kernel = Triton("layer_norm_backward", programs, *arguments, num_warps=warps)
        return InTurn(kernel, Eager(torch.sum, own, 0, out=sums.T))

    return Case(
        ours,
        [twin(2 * MULTIPROCESSORS, 8), twin(2 * MULTIPROCESSORS, 16), twin(4 * MULTIPROCESSORS, 8)],
        [
            Output(dx, exact, 16 * EPSILON * (g.abs() + normed.abs() + 1)),
            Output(sums, terms.sum(0), 4 * EPSILON * terms.abs().sum(0)),
        ],
    )


class Tokens(Output):
    """Of equally likely tokens any may be taken, so a token is judged by its logit."""

    def __init__(self, tensor: Tensor, exact: Tensor, logits: Tensor) -> None:
        super().__init__(tensor, exact)
        self.logits = logits

    def count_wrong(self, found: Tensor) -> int:
        pairs = self.logits.gather(1, found[:, None]), self.logits.gather(1, self.exact[:, None])
        return int((pairs[0] != pairs[1]).count_nonzero())


def sampling(data: Data) -> Case:
    rows, vocabulary = data.shape
    logits, tokens = 3 * data.normal(), data.empty(rows, dtype="int64")
    draws = data.empty(rows, dtype="float32").uniform_()
    lists = data.empty(rows, ceil_div(vocabulary, CHUNK) * SHORTLIST, 2, dtype="uint32")
    kernels = load("sampling")

    def ours() -> None:
        kernels.shortlist(logits, lists)
        kernels.choose(lists, TOP_K, TOP_P, draws, tokens)

    def eager(dtype: object) -> Tensor:
        best, order = logits.topk(TOP_K)
        odds = best.softmax(1, dtype)
        before = odds.cumsum(1) - odds
        is_kept = before < TOP_P
        draw = draws[:, None] * (odds * is_kept).sum(1, True)
        return order.gather(1, (is_kept & (before <= draw)).sum(1, True) - 1)[:, 0]

    exact = eager(data.torch.float64)
    return Case(ours, [Eager(eager, data.torch.float32)], [Tokens(tokens, exact, logits)])


def cumsum(data: Data) -> Case:
    # Sums of small whole numbers are exact in any order.
    x, out = data.empty().random_(-2, 3), data.empty()
    totals, kernels = data.empty(ceil_div(len(x), SCAN_PART)), load("cumsum")

    def ours() -> None:
        kernels.totals(x, totals)
        kernels.scan(x, totals, out)

    eager = Eager(data.torch.cumsum, x, 0, out=out)
    return Case(ours, [eager], [Output(out, x.cumsum(0, dtype=data.torch.float64))])


TUNED = science.TUNED
ROWS = [
    *family(
        f"transpose {{}} {TUNED}",
        transpose,
        {"block-transpose": ("float32", (16384, 16384))},
        passes=2,
    ),
    *family(
        f"7 x 7 convolution {{}} {TUNED}",
        convolution,
        {"block-convolution": ("float32", (8192, 8192))},
        passes=2,
    ),
    *family(
        f"histogram {{}}, 256 bins {TUNED}",
        histogram,
        {"block-histogram": ("float32", (2**26,))},
        passes=1,
    ),
    *(
        row
        for radius in (1, 4)
        for row in family(
            f"stencil {{}} on tiles, radius {radius} {TUNED}",
            partial(stencil, radius=radius),
            {f"block-stencil-{6 * radius + 1}": science.CUBE},
            passes=2,
        )
    ),
    *family(f"N-body {{}} on tiles {TUNED}", n_body, {"block-n-body": science.BODIES}),
    *family(
        "layer norm backward {}",
        layer_norm_backward,
        {"block-layer-norm": ("bfloat16", (16384, 4096))},
        passes=3,
    ),
    *family(
        "top-k and top-p sampling {}", sampling, {"block-sampling": ("bfloat16", (64, 128256))}
    ),
    *family("cumulative sum {}", cumsum, {"block-cumsum": ("float32", (2**28,))}, passes=2),
]
