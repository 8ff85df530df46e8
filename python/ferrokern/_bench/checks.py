"""Compares a result with float64, element by element.

No bound is looser than the documented one. Those of `sum` and `matmul` are much tighter: the
documented ones hold for the worst data, and at these sizes would let whole terms go missing.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from ferrokern._bench.libraries import Library
from ferrokern._bench.user_kernels import SAXPY_FACTOR
from ferrokern._bench.work import ITEM_SIZES, Work

EPSILONS = {"float16": 2**-10, "bfloat16": 2**-7, "float32": 2**-23, "float64": 2**-52, "int32": 0}
ELEMENTWISE_EPSILONS = {"add": 0.5, "exp": 3}

# Elementwise references are made in pieces, so that float64 copies fit on a small card.
PIECE_ELEMENTS = 2**24

# No right result is this: it is no index, and beyond any sum of the integer products.
INTEGER_POISON = -(2**31)


class Expected(NamedTuple):
    where: Any
    exact: Any
    tolerance: Any


def accumulator_roundoff(dtype: str) -> float:
    return {"int32": 0.0, "float64": 2**-53}.get(dtype, 2**-24)


def in_pieces(
    work: Work, referee: Library, operands: Sequence[Any]
) -> Iterator[tuple[slice, list[Any]]]:
    xp, shape = referee.module, work.result_shape
    step = max(1, PIECE_ELEMENTS // math.prod(shape[1:]))
    for start in range(0, shape[0], step):
        rows = slice(start, start + step)
        yield rows, [referee.to_float64(xp.broadcast_to(x, shape)[rows]) for x in operands]


def expect_elementwise(work: Work, referee: Library, operands: Sequence[Any]) -> Iterator[Expected]:
    for rows, pieces in in_pieces(work, referee, operands):
        exact = getattr(referee.module, work.function)(*pieces)
        relative = ELEMENTWISE_EPSILONS[work.function] * EPSILONS[work.dtype]
        yield Expected(rows, exact, relative * abs(exact))


def expect_saxpy(work: Work, referee: Library, operands: Sequence[Any]) -> Iterator[Expected]:
    for rows, (x, y) in in_pieces(work, referee, operands):
        exact = SAXPY_FACTOR * x + y
        yield Expected(rows, exact, EPSILONS[work.dtype] / 2 * abs(exact))


def expect_fused(work: Work, referee: Library, operands: Sequence[Any]) -> Iterator[Expected]:
    for rows, (a, b, c) in in_pieces(work, referee, operands):
        two_roundings = EPSILONS[work.dtype] * (abs(a * b) + abs(c))
        yield Expected(rows, (a * b + c).clip(0, None), two_roundings)


def expect_sum(work: Work, referee: Library, operands: Sequence[Any]) -> Iterator[Expected]:
    xp, (x,) = referee.module, operands
    exact = xp.sum(x, dtype=xp.float64, **work.options)
    # Roundings of random data cancel, so they grow as the 2-norm and not as the 1-norm.
    norm = xp.sqrt(xp.sum(x * x, dtype=xp.float64, **work.options))
    roundings = 32 * accumulator_roundoff(work.dtype) * norm
    yield Expected(..., exact, EPSILONS[work.dtype] * abs(exact) + roundings)


def expect_argmax(work: Work, referee: Library, operands: Sequence[Any]) -> Iterator[Expected]:
    yield Expected(..., referee.to_float64(referee.module.argmax(*operands, **work.options)), 0)


def expect_matmul(work: Work, referee: Library, operands: Sequence[Any]) -> Iterator[Expected]:
    a, b = map(referee.to_float64, operands)
    exact = a @ b
    rounding = accumulator_roundoff(work.dtype) * (abs(a) @ abs(b))
    roundings = allowed_roundings(work.dtype, a.shape[-1]) * rounding
    yield Expected(..., exact, EPSILONS[work.dtype] * abs(exact) + roundings)


def allowed_roundings(dtype: str, k: int) -> float:
    """In units of `u * (abs(a) @ abs(b))`. The worst case is K, and K more in the reference."""
    # On random data the error stays within some tens of roundings, even where tensor cores
    # truncate. At K = 8192 this allows 0.04 in float32, and a typical term is 0.6.
    roundings = min(2 * k, 128)
    if ITEM_SIZES[dtype] == 2:  # Truncations add up, so a longer sum needs them all.
        return roundings
    # Sums rounded to nearest, the float64 reference's too, stay within ten at any K. With all 128,
    # float32 at K = 65536 would allow 0.3, and let operands rounded to TF32 pass.
    return roundings * min(1, math.sqrt(8192 / k))


EXPECTATIONS: dict[str, Callable[[Work, Library, Sequence[Any]], Iterator[Expected]]] = {
    **dict.fromkeys(ELEMENTWISE_EPSILONS, expect_elementwise),
    "saxpy": expect_saxpy,
    "fused": expect_fused,
    "sum": expect_sum,
    "argmax": expect_argmax,
    "matmul": expect_matmul,
}


def poison_like(work: Work, referee: Library, result: Any) -> Any:
    is_integer = work.dtype == "int32" or work.function == "argmax"
    return referee.module.full_like(result, INTEGER_POISON if is_integer else math.nan)


def find_problem(work: Work, referee: Library, operands: Sequence[Any], result: Any) -> str | None:
    """What is wrong with `result`, if anything. The arrays are the referee's."""
    if tuple(result.shape) != work.result_shape:
        return f"the result has shape {tuple(result.shape)}, not {work.result_shape}"
    right = 0
    for expected in EXPECTATIONS[work.function](work, referee, operands):
        error = abs(referee.to_float64(result[expected.where]) - expected.exact)
        # Counting the right ones makes NaN, which compares false, a wrong one.
        right += int((error <= expected.tolerance).sum())
    size = math.prod(work.result_shape)
    return None if right == size else f"{size - right} of {size} elements are wrong or NaN"
