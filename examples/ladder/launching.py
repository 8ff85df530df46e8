"""What the steps' launches have in common."""

from collections.abc import Callable

import numpy as np
import reference

import ferrokern as fk

AnyArray = np.ndarray | fk.Array


def blocks_for(length: int, per_block: int) -> int:
    """Rounds up, so the last block may hang over the edge. A grid cannot be empty."""
    return max(1, (length + per_block - 1) // per_block)


def try_sum(sum_into: Callable[[AnyArray, AnyArray], None]) -> None:
    problem = reference.summation(10_000)
    (x,), total = problem.inputs, problem.poisoned_output()
    sum_into(x, total)
    problem.check(total)
    print(f"summed {len(x)} elements to {total[0]:.0f} on {fk.default_device()}")


def try_product(
    matmul: Callable[[AnyArray, AnyArray, AnyArray], None], dtype: str = "float32"
) -> None:
    problem = reference.product(150, 72, 136, dtype)
    (a, b), c = problem.inputs, problem.poisoned_output()
    matmul(a, b, c)
    problem.check(c)
    print(f"multiplied {a.shape} by {b.shape} on {fk.default_device()}")
