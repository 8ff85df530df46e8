"""Step 11: multiplies matrices of float16 on tensor cores, into float32."""

from pathlib import Path

from launching import AnyArray, blocks_for, try_product

import ferrokern as fk

TILE, THREADS, CHUNK = 128, 256, 8

kernels = fk.load(Path(__file__).with_suffix(".rs"))


def matmul(a: AnyArray, b: AnyArray, c: AnyArray) -> None:
    (rows, depth), (_, columns) = a.shape, b.shape
    # The kernel takes `c` as a slice, and so sees only its length.
    if c.shape != (rows, columns):
        raise ValueError(f"`c` must have the shape {(rows, columns)}, not {c.shape}")
    if depth % CHUNK or columns % CHUNK:
        raise ValueError(
            f"the rows of `a` and `b` must be multiples of {CHUNK} long, not {depth} and {columns}"
        )
    # The last axis of each becomes the kernel's `Chunk`.
    a = a.reshape(rows, depth // CHUNK, CHUNK)
    b = b.reshape(len(b), columns // CHUNK, CHUNK)
    grid = blocks_for(columns, TILE), blocks_for(rows, TILE)
    kernels.matmul(a, b, c, grid=grid, block=THREADS)


if __name__ == "__main__":
    try_product(matmul, "float16")
