"""Layer norm's backward pass: the gradients of the input, the weight and the bias.

examples/gpt2 also uses the forward kernel.
"""

from pathlib import Path

import numpy as np

import ferrokern as fk

EPSILON = 1e-5
TILES = [(1024, 32), (4096, 64)]  # As in layer_norm.rs.

kernels = fk.load(Path(__file__).with_suffix(".rs"))


def tile_for(width: int) -> tuple[int, int]:
    """The backward kernel's `WIDTH` and `ROWS` for rows of this width."""
    return next((tile for tile in TILES if width <= tile[0]), TILES[-1])


def backward(
    x: fk.Array, dy: fk.Array, weight: fk.Array, statistics: fk.Array
) -> tuple[fk.Array, fk.Array, fk.Array]:
    """`statistics` has each row's mean and reciprocal standard deviation."""
    rows, width = x.shape
    tile, rows_per_block = tile_for(width)
    bands = -(-rows // rows_per_block)
    dx, partials = fk.empty(x.shape, x.dtype), fk.empty((bands, width, 2), np.float32)
    kernels.backward(x, dy, weight, statistics, dx, partials, WIDTH=tile, ADDS=False)
    sums = fk.empty((1, 2 * width), np.float32)
    kernels.sum_rows(partials.reshape(bands, 2 * width), sums)
    return dx, sums[0, ::2], sums[0, 1::2]


def statistics_of(x: np.ndarray) -> np.ndarray:
    x = x.astype(np.float64)
    return np.stack([x.mean(1), (x.var(1) + EPSILON) ** -0.5], axis=1).astype(np.float32)


def backward_in_numpy(x: np.ndarray, dy: np.ndarray, weight: np.ndarray) -> tuple[np.ndarray, ...]:
    mean, scale = statistics_of(x).astype(np.float64).T[..., None]
    normed, g = (x - mean) * scale, dy.astype(np.float64) * weight
    dx = scale * (g - normed * (g * normed).mean(1, keepdims=True) - g.mean(1, keepdims=True))
    return dx, (dy * normed).sum(0), dy.sum(0, dtype=np.float64)


def main() -> None:
    generator = np.random.default_rng(0)
    x, dy = generator.standard_normal((2, 100, 768), np.float32)
    weight = generator.standard_normal(768, np.float32)
    found = backward(*map(fk.asarray, (x, dy, weight, statistics_of(x))))
    for gradient, exact in zip(found, backward_in_numpy(x, dy, weight), strict=True):
        np.testing.assert_allclose(gradient.numpy(), exact, rtol=0, atol=2e-5)
    print(f"took the gradients of {len(x)} rows on {fk.default_device()}")


if __name__ == "__main__":
    main()
