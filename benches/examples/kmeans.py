"""k-means: the search for each point's nearest centre, and a whole round of Lloyd's algorithm."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

import ferrokern as fk
from benches.examples import twins
from benches.examples.job import Call, Check, HostArray, Job, count_wrong, load
from benches.user_kernels import returning
from ferrokern._bench.work import EPSILONS, shape_title

D = 16
TWIN = f"#define D {D}\n{twins.KMEANS}"

# Coordinates are small integers, so a sum of 2^22 of them is exact in any order of the atomics.
MAX_COORDINATE = 4
# A squared difference has two roundings and the sum has D. One more covers their products.
SQUARE_ERROR = (D + 3) * EPSILONS["float32"] / 2
CHUNK_POINTS = 2**13
NO_LABEL = 2**32 - 1

GATHER_BLOCK, MAX_GATHER_BLOCKS = twins.BLOCK_1D[0], 4096


@dataclass(frozen=True)
class Assignment(Job):
    points: int
    centres: int

    @property
    def sizes(self) -> str:
        return f"{shape_title((self.points, D))}, {self.centres} centres"

    @property
    def title(self) -> str:
        return f"k-means labels float32 {self.sizes}"

    @property
    def needs(self) -> dict[str, int]:
        # A subtraction takes as long as the multiply-add after it, which counts as two.
        return {"memory": 4 * self.points * (D + 2), "float32": 4 * self.points * self.centres * D}

    def prepare(self, generator: np.random.Generator) -> tuple[list[HostArray], Check]:
        points = generator.integers(
            -MAX_COORDINATE, MAX_COORDINATE + 1, (self.points, D), np.int8
        ).astype(np.float32)
        # Each centre lies beside a point, so no cluster is empty.
        centres = points[: self.centres] + generator.random((self.centres, D), np.float32) / 4
        labels = np.full(self.points, NO_LABEL, np.uint32)
        distances = np.full(self.points, np.nan, np.float32)
        return [points, centres, labels, distances], partial(check_labels, points, centres)

    def ours(self, arrays: Sequence[fk.Array]) -> Call:
        return returning(arrays[2:], partial(load("kmeans").assign, *arrays))

    def theirs(self, module: Any, arrays: Sequence[Any]) -> Call:
        assign = module.RawKernel(TWIN, "assign")
        sizes = np.int32(self.points), np.int32(self.centres)
        return returning(arrays[2:], twins.launcher(assign, [self.points], *arrays, *sizes))


class Round(Assignment):
    """The moved centres go to an array of their own, so that every call does the same round."""

    @property
    def title(self) -> str:
        return f"k-means round float32 {self.sizes}"

    @property
    def gather_blocks(self) -> int:
        return min(-(-self.points * D // GATHER_BLOCK), MAX_GATHER_BLOCKS)

    def prepare(self, generator: np.random.Generator) -> tuple[list[HostArray], Check]:
        arrays, _ = super().prepare(generator)
        points, centres, *_ = arrays
        sums, moved = np.full_like(centres, np.nan), np.full_like(centres, np.nan)
        counts = np.full(self.centres, NO_LABEL, np.uint32)
        return [*arrays, sums, counts, moved], partial(check_round, points, centres)

    def ours(self, arrays: Sequence[fk.Array]) -> Call:
        points, _, labels, distances, sums, counts, moved = arrays
        kernels = load("kmeans")
        return returning(
            [labels, distances, moved],
            partial(sums.__setitem__, ..., 0),
            partial(counts.__setitem__, ..., 0),
            super().ours(arrays[:4]),
            partial(kernels.gather, points, labels, sums, counts),
            partial(kernels.recentre, sums, counts, moved),
        )

    def theirs(self, module: Any, arrays: Sequence[Any]) -> Call:
        points, _, labels, distances, sums, counts, moved = arrays
        gather, recentre = module.RawKernel(TWIN, "gather"), module.RawKernel(TWIN, "recentre")
        threads = self.gather_blocks * GATHER_BLOCK
        return returning(
            [labels, distances, moved],
            partial(sums.fill, 0),
            partial(counts.fill, 0),
            super().theirs(module, arrays[:4]),
            twins.launcher(gather, [threads], points, labels, sums, counts, np.int32(self.points)),
            twins.launcher(recentre, [moved.size], sums, counts, moved, np.int32(self.centres)),
        )


def check_labels(
    points: HostArray, centres: HostArray, labels: HostArray, distances: HostArray
) -> str | None:
    """A near tie may fall either way, so a label is judged by its centre's distance."""
    if problem := count_wrong(labels < len(centres), "labels"):
        return problem
    centres = centres.astype(np.float64)
    least, chosen = np.empty((2, len(points)))
    for start in range(0, len(points), CHUNK_POINTS):
        rows = slice(start, start + CHUNK_POINTS)
        chunk = points[rows].astype(np.float64)
        other_terms = (centres**2).sum(axis=1) - 2 * chunk @ centres.T
        least[rows] = (chunk**2).sum(axis=1) + other_terms.min(axis=1)
        chosen[rows] = ((chunk - centres[labels[rows]]) ** 2).sum(axis=1)
    return count_wrong(chosen <= least * (1 + 2 * SQUARE_ERROR), "labels") or count_wrong(
        abs(distances - chosen) <= SQUARE_ERROR * chosen, "distances"
    )


def check_round(
    points: HostArray, centres: HostArray, labels: HostArray, distances: HostArray, moved: HostArray
) -> str | None:
    if problem := check_labels(points, centres, labels, distances):
        return problem
    sums = np.stack([np.bincount(labels, axis, len(centres)) for axis in points.T], axis=1)
    means = sums / np.bincount(labels, minlength=len(centres))[:, None]
    one_rounding = EPSILONS["float32"] / 2 * abs(means)
    return count_wrong(abs(moved - means) <= one_rounding, "coordinates of the centres")
