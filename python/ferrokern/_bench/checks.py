"""Compares a result with a float64 reference, element by element.

No bound is looser than the documented one. Those of `sum` and `matmul` are much tighter: the
documented ones hold for the worst data, and at these sizes they would not notice a missing term.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Any

from ferrokern._bench.peers import Peer
from ferrokern._bench.work import EPSILONS, ITEM_SIZES, Work

# Elementwise references are computed in chunks, so that the float64 copies fit on a small GPU.
CHUNK_ELEMENTS = 2**24


def find_problem(work: Work, library: Peer, operands: Sequence[Any], result: Any) -> str | None:
    """Says what is wrong with `result`, if anything. All the arrays belong to `library`."""
    if tuple(result.shape) != work.result_shape:
        return f"the result has shape {tuple(result.shape)}, not {work.result_shape}"
    # Every comparison with NaN is false, so count the right elements and not the wrong ones.
    right = sum(
        int((abs(library.to_float64(result[index]) - exact) <= tolerance).sum())
        for index, exact, tolerance in references(work, library, operands)
    )
    size = math.prod(work.result_shape)
    return None if right == size else f"{size - right} of {size} elements are wrong or NaN"


def references(work: Work, library: Peer, operands: Sequence[Any]) -> Iterator[tuple[Any, ...]]:
    """Yields an index into the result, the float64 values there, and their tolerance."""
    xp, x, epsilon = library.module, operands[0], EPSILONS[work.dtype]
    roundoff = {"int32": 0.0, "float64": 2**-53}.get(work.dtype, 2**-24)  # Of the accumulator.
    if work.function == "argmax":
        yield ..., library.to_float64(xp.argmax(x, **work.options)), 0
    elif work.function == "sum":
        exact = xp.sum(x, dtype=xp.float64, **work.options)
        # Rounding errors on random data cancel, so they grow with the 2-norm, not the 1-norm.
        norm = xp.sqrt(xp.sum(x * x, dtype=xp.float64, **work.options))
        yield ..., exact, epsilon * abs(exact) + 32 * roundoff * norm
    elif work.function == "matmul":
        a, b = map(library.to_float64, operands)
        exact, k = a @ b, a.shape[-1]
        # The worst case is K roundings, and K more in the reference. On random data it is some
        # tens, even where tensor cores truncate, as they do for 16-bit types. Sums that round to
        # nearest stay within ten, and at a large K the full 128 would let TF32 operands pass.
        roundings = min(2 * k, 128) * (
            1 if ITEM_SIZES[work.dtype] == 2 else min(1, 8192 / k) ** 0.5
        )
        # A subnormal result is rounded as coarsely as the smallest normal one.
        rounding = epsilon * abs(exact).clip(2**-14 if work.dtype == "float16" else 0, None)
        yield ..., exact, rounding + roundings * roundoff * (abs(a) @ abs(b))
    else:
        shape = work.result_shape
        step = max(1, CHUNK_ELEMENTS // math.prod(shape[1:]))
        for start in range(0, shape[0], step):
            rows = slice(start, start + step)
            chunks = [library.to_float64(xp.broadcast_to(x, shape)[rows]) for x in operands]
            yield rows, *work.elementwise_reference(xp, *chunks)
