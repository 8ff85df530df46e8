"""Finds the neighbours of particles with a cell list, which array functions build for a kernel.

The particles are made, sorted, counted and summarised on the device. Only the summary leaves it.
"""

from pathlib import Path

import numpy as np

import ferrokern as fk

kernels = fk.load(Path(__file__).with_suffix(".rs"))


def count_neighbours(points: fk.Array, side: int) -> fk.Array:
    """For each float32 point in a periodic square, how many others are nearer than one.

    `side` must be at least three, so that the nine cells around a point are different ones.
    """
    columns, rows = fk.unstack(points.astype(fk.int64), axis=1)
    cells = rows * side + columns
    order = fk.argsort(cells)
    starts = fk.cumulative_sum(np.bincount(cells, minlength=side**2), include_initial=True)

    in_order = fk.empty(len(points), fk.int32, device=points.device)
    kernels.count_neighbours(points[order], starts, side, in_order)
    counts = fk.empty_like(in_order)
    counts[order] = in_order
    return counts


def main() -> None:
    count, side = 200_000, 200
    points = fk.random.default_rng(0).uniform(0, side, (count, 2), fk.float32) % side
    counts = count_neighbours(points, side)

    # Uniform points have a Poisson number of neighbours, whose mean is the density times π.
    expected = count / side**2 * fk.pi
    assert abs(counts.mean() - expected) < 0.05
    crowded = points[counts > 2 * expected]
    print(f"{len(crowded)} of {count} particles have over twice the expected neighbours")
    print(f"{counts.mean():.2f} ± {counts.std():.2f} neighbours on {points.device}")


if __name__ == "__main__":
    main()
