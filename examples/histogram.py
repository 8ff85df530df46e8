"""Counts random samples in equal bins."""

from pathlib import Path

import numpy as np

import ferrokern as fk

LOW, HIGH, BINS = -4.0, 4.0, 16


def main() -> None:
    kernels = fk.load(Path(__file__).with_suffix(".rs"))

    samples = np.random.default_rng(0).standard_normal(100_000, dtype=np.float32)
    counts = np.zeros(BINS, np.uint32)
    kernels.histogram(samples, LOW, HIGH, counts)

    expected, edges = np.histogram(samples, BINS, (LOW, HIGH))
    np.testing.assert_array_equal(counts, expected)
    for edge, count in zip(edges[:-1], counts, strict=True):
        print(f"{edge:+.1f} {count:6} {'#' * (60 * count // counts.max())}")
    print(f"counted on {fk.default_device()}")


if __name__ == "__main__":
    main()
