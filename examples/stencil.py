"""Applies star stencils of 7 and 25 points to a box of cells."""

from pathlib import Path

import numpy as np

import ferrokern as fk

# The Laplacian, by central differences of the second and of the eighth order.
LAPLACIANS = [[-6, 1], [-205 / 24, 8 / 5, -1 / 5, 8 / 315, -1 / 560]]

kernels = fk.load(Path(__file__).with_suffix(".rs"))


def star(u: np.ndarray, weights: list[float]) -> np.ndarray:
    """`weights[d]` is for the cells at the distance `d`. There are two of them, or five."""
    out = np.empty(u.shape, np.float32)
    kernel = kernels.star_7 if len(weights) == 2 else kernels.star_25
    kernel(u, weights, out)
    return out


def star_in_numpy(u: np.ndarray, weights: list[float]) -> np.ndarray:
    out = weights[0] * u.astype(np.float64)
    for axis, length in enumerate(u.shape):
        for offset in filter(None, range(1 - len(weights), len(weights))):
            out += weights[abs(offset)] * u.take(np.arange(length) + offset, axis, mode="clip")
    return out


def main() -> None:
    u = np.random.default_rng(0).random((20, 30, 100), np.float32)
    for weights in LAPLACIANS:
        np.testing.assert_allclose(star(u, weights), star_in_numpy(u, weights), rtol=0, atol=5e-6)
    print(f"took two Laplacians of {u.size} cells on {fk.default_device()}")


if __name__ == "__main__":
    main()
