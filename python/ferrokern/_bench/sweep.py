"""The matmul shapes that large squares say nothing about, and one figure for them all."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import geometric_mean
from typing import NamedTuple

from ferrokern._bench import timing
from ferrokern._bench.comparison import Comparison
from ferrokern._bench.row import Bench, Result, Row
from ferrokern._bench.work import Shape, Work

PEER = "PyTorch"
DTYPES = {"bf16": "bfloat16", "f32": "float32", "f64": "float64"}
MEAN = "mean"


class Product(NamedTuple):
    m: int
    n: int
    k: int
    batch: Shape = ()
    transposed: int | None = None

    def work(self, dtype: str) -> Work:
        viewed = [(*self.batch, self.m, self.k), (*self.batch, self.k, self.n)]
        stored = [s[::-1] if index == self.transposed else s for index, s in enumerate(viewed)]
        return Work("matmul", dtype, stored, transposed=self.transposed, only_peer=PEER)


# Each in full, and for a quick run.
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
    "4096-at": (Product(4096, 4096, 4096, transposed=0), Product(16, 16, 16, transposed=0)),
    "4096-bt": (Product(4096, 4096, 4096, transposed=1), Product(16, 16, 16, transposed=1)),
}


def sweep_id(short_dtype: str, name: str) -> str:
    return f"sweep-{short_dtype}-{name}"


class Place(NamedTuple):
    dtype: str
    shape: str


def places(quick: bool) -> dict[str, Place]:
    """Where each row lies in the grid of dtypes and shapes, by id."""
    grid = {}
    for short_dtype, dtype in DTYPES.items():
        for name, (full, small) in PRODUCTS.items():
            shape = (small if quick else full).work(dtype).sizes_title()
            grid[sweep_id(short_dtype, name)] = Place(dtype, shape)
        grid[sweep_id(short_dtype, MEAN)] = Place(dtype, "geometric mean")
    return grid


def sweep_rows(short_dtype: str, quick: bool, each_target: float, mean_target: float) -> list[Row]:
    dtype = DTYPES[short_dtype]
    parts = [
        Comparison(
            sweep_id(short_dtype, name),
            (small if quick else full).work(dtype),
            each_target,
            schedule=timing.BRIEF,
        )
        for name, (full, small) in PRODUCTS.items()
    ]
    title = f"matmul {dtype}, geometric mean of {len(parts)} shapes"
    part_ids = [part.id for part in parts]
    return [*parts, Mean(sweep_id(short_dtype, MEAN), title, part_ids, mean_target)]


@dataclass(frozen=True)
class Mean:
    """The geometric mean of earlier rows: of all of them, or there is none."""

    id: str
    title: str
    part_ids: Sequence[str]
    target: float

    def measure(self, bench: Bench, result: Result) -> None:
        result.target = self.target if bench.has_intended_peers else None
        parts = [bench.results[part_id] for part_id in self.part_ids]
        if failed := [part.id for part in parts if part.check == "failed"]:
            result.record_check(f"there is no mean, since {', '.join(failed)} failed")
            return
        if any(part.ours is None for part in parts):
            result.notes.append("left out: some of its rows are")
            return
        result.record_check(None)
        result.unit = parts[0].unit
        result.ours = mean_of_all([part.ours for part in parts])
        result.ratio = mean_of_all([part.ratio for part in parts])
        if peer_figure := mean_of_all([part.peers.get(PEER) for part in parts]):
            result.peers = {PEER: peer_figure}
        elif any(part.peers for part in parts):
            result.notes.append(f"{PEER} is left out: it is missing from some of the rows")


def mean_of_all(values: Sequence[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return geometric_mean(known) if len(known) == len(values) else None
