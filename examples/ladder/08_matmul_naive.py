"""Step 8: multiplies matrices with a thread for each element of the result."""

from pathlib import Path

import reference
from launching import AnyArray, blocks_for

import ferrokern as fk

BLOCK_COLUMNS, BLOCK_ROWS = 32, 8

kernels = fk.load(Path(__file__).with_suffix(".rs"))


def matmul(a: AnyArray, b: AnyArray, c: AnyArray) -> None:
    rows, columns = c.shape
    grid = blocks_for(columns, BLOCK_COLUMNS), blocks_for(rows, BLOCK_ROWS)
    kernels.matmul(a, b, c, grid=grid, block=(BLOCK_COLUMNS, BLOCK_ROWS))


def main() -> None:
    problem = reference.product(150, 72, 136)
    (a, b), c = problem.inputs, problem.poisoned_output()
    matmul(a, b, c)
    problem.check(c)
    print(f"multiplied {a.shape} by {b.shape} on {fk.default_device()}")


if __name__ == "__main__":
    main()
