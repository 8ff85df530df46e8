"""Kernels from scientific computing, against CUDA C++.

A naive twin is the same algorithm, so it shows what our compiler costs. The targets are for those.
A tuned twin shows how far the plain algorithm is from the best one.
"""

import math
from functools import partial

from benches.kernels.case import EPSILON, Case, Data, Output, Tensor, family, load
from benches.kernels.science_twins import SOURCE
from benches.kernels.twins import Cuda, ceil_div
from ferrokern._bench.work import EPSILONS

WEIGHTS = [-0.75, 0.25, -0.125, 0.0625, -0.03125]
SOFTENING = 2**-10


def sparse_product(data: Data, columns: Tensor, is_entry: Tensor) -> tuple[list[Tensor], Output]:
    """Returns a square matrix's three CSR arrays, a vector, and the output for their product.

    A row's entries are in those of its `columns` for which `is_entry` holds.
    """
    n, most = columns.shape
    values, x, out = data.normal(n, most), data.normal(n), data.empty(n)
    terms = values * x[columns % n] * is_entry
    starts = data.torch.nn.functional.pad(is_entry.sum(1).cumsum(0), (1, 0))
    output = Output(out, terms.sum(1), most * EPSILONS["float64"] * terms.abs().sum(1))
    return [starts.int(), columns[is_entry].int(), values[is_entry], x, out], output


def spmv(data: Data, ragged: bool = False) -> Case:
    """The matrix is that of a 27-point stencil, or else has up to 27 random entries in a row."""
    (n,) = data.shape
    if ragged:
        columns = data.integers(n, n, 27).sort().values
        is_entry = data.integers(27, n, 27) < data.integers(28, n, 1)
    else:
        side, point = round(n ** (1 / 3)), data.range(27)
        offsets = ((point // 9 - 1) * side + point // 3 % 3 - 1) * side + point % 3 - 1
        columns = data.range(n)[:, None] + offsets
        is_entry = (columns >= 0) & (columns < n)
    arguments, output = sparse_product(data, columns, is_entry)
    return Case(
        partial(load("science").spmv, *arguments),
        [Cuda(SOURCE, "spmv", (n,), (256,), *arguments, n)],
        [output],
    )


def stencil(data: Data, radius: int, tuned: bool = False) -> Case:
    u, out = data.empty().uniform_(), data.empty()
    exact, magnitude = WEIGHTS[0] * u.double(), abs(WEIGHTS[0])
    for axis, length in enumerate(data.shape):
        for offset in filter(None, range(-radius, radius + 1)):
            neighbours = u.index_select(axis, (data.range(length) + offset).clamp(0, length - 1))
            exact.add_(neighbours, alpha=WEIGHTS[abs(offset)])
            magnitude += abs(WEIGHTS[abs(offset)])

    rank = len(data.shape)
    depth, height, width = (1, *data.shape)[-3:]
    arguments = *WEIGHTS, u, out, depth, height, width
    if not tuned:
        launch = f"star_{rank}d_{radius}", (width, height, depth), (64, 4, 1)
    elif radius == 1:
        launch = "march_by_four", (width // 4, height, ceil_div(depth, 8)), (32, 4, 1)
    else:
        launch = "march_with_tile", (width, height, ceil_div(depth, 64)), (32, 16, 1)
    return Case(
        partial(getattr(load("science"), f"star_{rank}d"), WEIGHTS, u, out, RADIUS=radius),
        [Cuda(SOURCE, *launch, *arguments)],
        [Output(out, exact, 4 * EPSILON * magnitude)],
    )


def n_body(data: Data, tuned: bool = False) -> Case:
    (n,) = data.shape
    bodies, out = data.empty(n, 4).uniform_(), data.empty(n, 4)
    places, masses = bodies[:, :3].double(), bodies[:, 3].double()
    exact, magnitude = out.double().zero_(), out.double().zero_()
    for first in range(0, n, 1024):  # All the pairs at once would not fit in memory.
        some = slice(first, first + 1024)
        distances = data.torch.cdist(places[some], places)
        pulls = distances.square().add_(SOFTENING).rsqrt_().pow_(3).mul_(masses)
        exact[some, :3] = pulls @ places - pulls.sum(1, keepdim=True) * places[some]
        magnitude[some, :3] = pulls.mul_(distances).sum(1, keepdim=True)
    # A term has a few roundings of its own, and those of the long sum add up as a random walk.
    slack = (16 + 2 * math.sqrt(n)) * EPSILON * magnitude
    twin = "n_body_with_tiles" if tuned else "n_body"
    return Case(
        partial(load("science").n_body, SOFTENING, bodies, out),
        [Cuda(SOURCE, twin, (n,), (256,), SOFTENING, bodies, out, n)],
        [Output(out, exact, slack)],
    )


NAIVE, TUNED = "(against naive CUDA C++)", "(against tuned CUDA C++)"
CUBE, ODD_BOX = ("float32", (512, 512, 512)), ("float32", (301, 509, 515))
BODIES = "float32", (100_003,)

ROWS = [
    *family(f"SpMV {{}}, banded {NAIVE}", spmv, {"user-spmv-banded": ("float64", (2**21,))}),
    *family(
        f"SpMV {{}}, ragged {NAIVE}",
        partial(spmv, ragged=True),
        {"user-spmv-ragged": ("float64", (2_000_003,))},
    ),
    *family(
        f"stencil {{}}, radius 1 {NAIVE}",
        partial(stencil, radius=1),
        {
            "user-stencil-2d-5": ("float32", (8191, 8195)),
            "user-stencil-3d-7": CUBE,
            "user-stencil-3d-7-odd": ODD_BOX,
        },
        passes=2,
    ),
    *family(
        f"stencil {{}}, radius 4 {NAIVE}",
        partial(stencil, radius=4),
        {
            "user-stencil-2d-17": ("float32", (8192, 8192)),
            "user-stencil-3d-25": CUBE,
            "user-stencil-3d-25-odd": ODD_BOX,
        },
        passes=2,
    ),
    *family(
        f"stencil {{}}, radius 1 {TUNED}",
        partial(stencil, radius=1, tuned=True),
        {"user-tuned-stencil-3d-7": CUBE},
        passes=2,
    ),
    *family(
        f"stencil {{}}, radius 4 {TUNED}",
        partial(stencil, radius=4, tuned=True),
        {"user-tuned-stencil-3d-25": CUBE},
        passes=2,
    ),
    *family(f"N-body {{}} {NAIVE}", n_body, {"user-n-body": BODIES}),
    *family(f"N-body {{}} {TUNED}", partial(n_body, tuned=True), {"user-tuned-n-body": BODIES}),
]
