"""Step 8: multiplies matrices with a thread for each element of the result."""

from pathlib import Path

from launching import AnyArray, blocks_for, try_product

import ferrokern as fk

BLOCK_COLUMNS, BLOCK_ROWS = 32, 8

kernels = fk.load(Path(__file__).with_suffix(".rs"))


def matmul(a: AnyArray, b: AnyArray, c: AnyArray) -> None:
    rows, columns = c.shape
    grid = blocks_for(columns, BLOCK_COLUMNS), blocks_for(rows, BLOCK_ROWS)
    kernels.matmul(a, b, c, grid=grid, block=(BLOCK_COLUMNS, BLOCK_ROWS))


if __name__ == "__main__":
    try_product(matmul)
