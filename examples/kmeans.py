"""Clusters points by Lloyd's k-means: synthetic blobs, or pictures of handwritten digits.

The digits are "Optical Recognition of Handwritten Digits", by E. Alpaydin and C. Kaynak, from the
UCI Machine Learning Repository. scikit-learn comes with a copy.
"""

import argparse
import sys
from pathlib import Path

import numpy as np

import ferrokern as fk

CLUSTERS, ROUNDS = 10, 15

kernels = fk.load(Path(__file__).with_suffix(".rs"))


def kmeans(data: np.ndarray, start: np.ndarray, rounds: int) -> tuple[np.ndarray, ...]:
    """The centres, each point's label, and the square of its distance to that centre.

    Points have 4, 16 or 64 coordinates: the kernels' instances.
    """
    # Copies: the kernels take contiguous float32, and move the centres in place.
    points, centres = (fk.asarray(np.array(x, np.float32, order="C")) for x in (data, start))
    labels, distances = fk.empty(len(points), np.uint32), fk.empty(len(points), np.float32)
    kernels.assign(points, centres, labels, distances)
    for _ in range(rounds):
        sums, counts = fk.zeros(centres.shape, np.float32), fk.zeros(len(centres), np.uint32)
        kernels.gather(points, labels, sums, counts)
        kernels.recentre(sums, counts, centres)
        kernels.assign(points, centres, labels, distances)
    return centres.numpy(), labels.numpy(), distances.numpy()


def kmeans_in_numpy(points: np.ndarray, start: np.ndarray, rounds: int) -> tuple[np.ndarray, ...]:
    centres = start.astype(np.float64)

    def squares() -> np.ndarray:
        return ((points[:, None] - centres) ** 2).sum(axis=2)

    for _ in range(rounds):
        labels = squares().argmin(axis=1)
        for label in np.unique(labels):
            centres[label] = points[labels == label].mean(axis=0, dtype=np.float64)
    return centres, squares().argmin(axis=1), squares().min(axis=1)


def blobs() -> tuple[np.ndarray, np.ndarray]:
    """Points, and the class that each was drawn from."""
    generator, classes = np.random.default_rng(0), np.arange(2000) % CLUSTERS
    middles = generator.standard_normal((CLUSTERS, 16), np.float32)
    return middles[classes] + generator.standard_normal((len(classes), 16), np.float32), classes


def digits() -> tuple[np.ndarray, np.ndarray]:
    """Pictures of 8 x 8 pixels, and the digit that each shows."""
    try:
        from sklearn.datasets import load_digits
    except ImportError:
        sys.exit("the digits come with scikit-learn: pip install scikit-learn")
    print("digits by E. Alpaydin and C. Kaynak, from the UCI Machine Learning Repository")
    return load_digits(return_X_y=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--digits", action="store_true", help="cluster the digits, not blobs")
    points, classes = digits() if parser.parse_args().digits else blobs()

    start = points[:CLUSTERS]
    centres, labels, distances = kmeans(points, start, ROUNDS)

    exact_centres, exact_labels, exact_distances = kmeans_in_numpy(points, start, ROUNDS)
    np.testing.assert_array_equal(labels, exact_labels)
    np.testing.assert_allclose(centres, exact_centres, rtol=0, atol=1e-5)
    np.testing.assert_allclose(distances, exact_distances, rtol=1e-5)

    for label in range(CLUSTERS):
        members = np.bincount(classes[labels == label])
        share = members.max() / members.sum()
        print(f"cluster {label}: {members.sum()} points, {share:4.0%} of class {members.argmax()}")
    print(f"clustered {len(points)} points on {fk.default_device()}")


if __name__ == "__main__":
    main()
