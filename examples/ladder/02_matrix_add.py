"""Step 2: adds two matrices, on a grid of two axes."""

from pathlib import Path

import reference
from launching import AnyArray, blocks_for

import ferrokern as fk

# A row of the block is one warp.
BLOCK_COLUMNS, BLOCK_ROWS = 32, 8

kernels = fk.load(Path(__file__).with_suffix(".rs"))


def add(a: AnyArray, b: AnyArray, out: AnyArray) -> None:
    rows, columns = out.shape
    # A launch names x first, where a shape names the rows first.
    grid = blocks_for(columns, BLOCK_COLUMNS), blocks_for(rows, BLOCK_ROWS)
    kernels.add(a, b, out, grid=grid, block=(BLOCK_COLUMNS, BLOCK_ROWS))


def main() -> None:
    problem = reference.addition(100, 150)
    (a, b), out = problem.inputs, problem.poisoned_output()
    add(a, b, out)
    problem.check(out)
    print(f"added two matrices of shape {out.shape} on {fk.default_device()}")


if __name__ == "__main__":
    main()
