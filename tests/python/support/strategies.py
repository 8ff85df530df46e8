"""Hypothesis strategies.

Elements come from a drawn seed: drawing them one by one would take most of the time.
"""

import math

from hypothesis import settings
from hypothesis import strategies as st

from support.dtypes import DTYPES, random_values, special_values
from support.layouts import Layout

more_examples = settings(max_examples=3 * settings().max_examples)
few_examples = settings(max_examples=settings().max_examples // 5)

dtypes = st.sampled_from(DTYPES)
seeds = st.integers(0, 2**16)

_common = {
    "steps": st.sampled_from([(1,), (1,), (-1,), (2,), (1, 2), (1, -1), (-2, 1, 3)]),
    "margin": st.sampled_from([0, 0, 1, 4]),
    "transposed": st.booleans(),
}
_rarely = st.sampled_from([False, False, False, True])
device_layouts = st.builds(Layout, on_device=st.just(True), **_common)
host_layouts = st.builds(Layout, rotated=_rarely, swapped=_rarely, misaligned=_rarely, **_common)
layouts = device_layouts | host_layouts

# Around the widths of vectors, warps and blocks.
LENGTHS = [3, 1, 2, 4, 5, 7, 8, 16, 17, 31, 32, 33, 64, 100, 257]


@st.composite
def shapes(draw, min_rank=0, max_rank=4, max_size=2000, empty=True):
    ranks = [rank for rank in (2, 1, 3, 2, 3, 4, 0) if min_rank <= rank <= max_rank]
    shape = []
    for _ in range(draw(st.sampled_from(ranks))):
        room = max_size // math.prod(shape)
        shape.append(draw(st.sampled_from([length for length in LENGTHS if length <= room])))
    if empty and shape and draw(st.sampled_from([False] * 11 + [True])):
        shape[draw(st.integers(0, len(shape) - 1))] = 0
    return tuple(draw(st.permutations(shape)))


@st.composite
def broadcasting_to(draw, shape):
    dropped = draw(st.integers(0, len(shape))) if draw(_rarely) else 0
    return tuple(1 if draw(_rarely) else length for length in shape[dropped:])


@st.composite
def values(draw, shape, dtype, specials=special_values):
    return random_values(
        shape, dtype, draw(seeds), specials(dtype) if draw(st.booleans()) else None
    )


@st.composite
def axes(draw, rank, tuples=True):
    if rank == 0 or draw(_rarely):
        return None
    order = [axis - rank * draw(st.booleans()) for axis in draw(st.permutations(range(rank)))]
    if tuples and draw(st.booleans()):
        return tuple(order[: draw(st.integers(0, rank))])
    return order[0]
