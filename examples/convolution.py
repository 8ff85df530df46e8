"""Filters an image with 7 x 7 weights."""

from pathlib import Path

import numpy as np

import ferrokern as fk

kernels = fk.load(Path(__file__).with_suffix(".rs"))


def convolve(x: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The correlation in float32, as by `scipy.ndimage.correlate(x, weights, mode="nearest")`."""
    out = np.empty(x.shape, np.float32)
    kernels.convolve(np.asarray(x, np.float32), np.asarray(weights, np.float32), out)
    return out


def convolve_in_numpy(x: np.ndarray, weights: np.ndarray) -> np.ndarray:
    edged = np.pad(x.astype(np.float64), 3, "edge")
    return np.einsum(
        "yxij,ij->yx", np.lib.stride_tricks.sliding_window_view(edged, (7, 7)), weights
    )


def main() -> None:
    generator = np.random.default_rng(0)
    image, weights = generator.random((270, 480), np.float32), generator.random((7, 7), np.float32)
    np.testing.assert_allclose(convolve(image, weights), convolve_in_numpy(image, weights), 3e-6)
    print(f"filtered {image.shape[1]} x {image.shape[0]} pixels on {fk.default_device()}")


if __name__ == "__main__":
    main()
