"""Step 9: multiplies matrices by tiles in shared memory."""

from pathlib import Path

from launching import AnyArray, blocks_for, try_product

import ferrokern as fk

TILE = 32

kernels = fk.load(Path(__file__).with_suffix(".rs"))


def matmul(a: AnyArray, b: AnyArray, c: AnyArray) -> None:
    rows, columns = c.shape
    grid = blocks_for(columns, TILE), blocks_for(rows, TILE)
    kernels.matmul(a, b, c, grid=grid, block=(TILE, TILE))


if __name__ == "__main__":
    try_product(matmul)
