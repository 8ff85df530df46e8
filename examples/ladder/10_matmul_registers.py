"""Step 10: multiplies matrices with 8 x 8 sums in each thread's registers."""

from pathlib import Path

from launching import AnyArray, blocks_for, try_product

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


if __name__ == "__main__":
    try_product(matmul)
