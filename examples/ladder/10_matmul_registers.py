"""Step 10: multiplies matrices with 8 x 8 sums in each thread's registers."""

from pathlib import Path

import reference
from launching import AnyArray, blocks_for

import ferrokern as fk

TILE, THREADS = 128, 256

kernels = fk.load(Path(__file__).with_suffix(".rs"))


def matmul(a: AnyArray, b: AnyArray, c: AnyArray) -> None:
    (rows, _), (_, columns) = a.shape, b.shape
    # The kernel takes `c` as a slice, and so sees only its length.
    if c.shape != (rows, columns):
        raise ValueError(f"`c` must have the shape {(rows, columns)}, not {c.shape}")
    grid = blocks_for(columns, TILE), blocks_for(rows, TILE)
    kernels.matmul(a, b, c, grid=grid, block=THREADS)


def main() -> None:
    problem = reference.product(150, 72, 136)
    (a, b), c = problem.inputs, problem.poisoned_output()
    matmul(a, b, c)
    problem.check(c)
    print(f"multiplied {a.shape} by {b.shape} on {fk.default_device()}")


if __name__ == "__main__":
    main()
