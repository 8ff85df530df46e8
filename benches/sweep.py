"""Rows for small, odd, thin, batched and transposed products, and their geometric mean."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import geometric_mean
from typing import NamedTuple

from benches.replayed import Replayed
from benches.row import Row
from ferrokern._bench.comparison import Bench
from ferrokern._bench.result import LEFT_OUT, Result
from ferrokern._bench.rows import FLOATS
from ferrokern._bench.work import Shape, Work

PEER = "PyTorch"


class Matmul(Work):
    """A product of any shape, whose title gives M, N and K."""

    @property
    def sizes(self) -> str:
        *batch, m, n = self.result_shape
        k = self.shapes[0][-1]
        sizes = f"{m}³" if m == n == k else f"{m} x {n} x {k}"
        if batch:
            sizes += f", batch of {math.prod(batch)}"
        if self.transposed is not None:
            sizes += f", {'AB'[self.transposed]} transposed"
        return sizes


class Product(NamedTuple):
    m: int
    n: int
    k: int
    batch: Shape = ()
    transposed: int | None = None

    def work(self, dtype: str) -> Work:
        shapes = [(*self.batch, self.m, self.k), (*self.batch, self.k, self.n)]
        return Matmul("matmul", dtype, shapes, transposed=self.transposed)


# Each entry has the full size, and then the size for a quick run.
PRODUCTS = {
    "256": (Product(256, 256, 256), Product(4, 4, 4)),
    "512": (Product(512, 512, 512), Product(8, 8, 8)),
    "1024": (Product(1024, 1024, 1024), Product(16, 16, 16)),
    "2048": (Product(2048, 2048, 2048), Product(24, 24, 24)),
    "1000x776x520": (Product(1000, 776, 520), Product(20, 12, 10)),
    "4097": (Product(4097, 4097, 4097), Product(17, 17, 17)),
    "16x4096x4096": (Product(16, 4096, 4096), Product(2, 32, 32)),
    "1x8192x8192": (Product(1, 8192, 8192), Product(1, 32, 32)),
    "128x128x65536": (Product(128, 128, 65536), Product(4, 4, 64)),
    "8192x3072x768": (Product(8192, 3072, 768), Product(32, 24, 8)),
    "batch": (Product(128, 128, 128, batch=(256,)), Product(4, 4, 4, batch=(2,))),
    "batch-130": (Product(130, 130, 130, batch=(250,)), Product(5, 5, 5, batch=(3,))),
    "outer": (Product(4096, 4096, 1), Product(16, 16, 1)),
    "4096-at": (Product(4096, 4096, 4096, transposed=0), Product(16, 16, 16, transposed=0)),
    "4096-bt": (Product(4096, 4096, 4096, transposed=1), Product(16, 16, 16, transposed=1)),
}


def sweep_rows(quick: bool) -> list[Row]:
    rows: list[Row] = []
    for short_dtype, dtype in FLOATS.items():
        parts = [
            Replayed(f"sweep-{short_dtype}-{name}", (small if quick else full).work(dtype))
            for name, (full, small) in PRODUCTS.items()
        ]
        title = f"matmul {dtype}, geometric mean of {len(parts)} shapes"
        rows += [*parts, Mean(f"sweep-{short_dtype}-mean", title, [part.id for part in parts])]
    return rows


@dataclass(frozen=True)
class Mean:
    """The geometric mean of earlier rows. If any of them is missing, there is no mean."""

    id: str
    title: str
    part_ids: Sequence[str]

    def measure(self, bench: Bench, result: Result) -> None:
        parts = [bench.results[part_id] for part_id in self.part_ids]
        if failed := [part.id for part in parts if part.check == "failed"]:
            result.record_check(f"there is no mean, since {', '.join(failed)} failed")
            return
        if any(part.ours is None for part in parts):
            result.notes.append("left out: some of its rows were left out")
            return
        result.record_check(None)
        result.unit = parts[0].unit
        result.ours = mean_of_all([part.ours for part in parts])
        result.ratio = mean_of_all([part.ratio for part in parts])
        if peer_figure := mean_of_all([part.peers.get(PEER) for part in parts]):
            result.peers = {PEER: peer_figure}
        elif any(part.peers for part in parts):
            result.notes.append(f"{PEER} {LEFT_OUT}: it is missing from some of the rows")


def mean_of_all(values: Sequence[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return geometric_mean(known) if len(known) == len(values) else None
