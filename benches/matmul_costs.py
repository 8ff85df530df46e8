"""Times each kernel of `fk.matmul` on a Hopper GPU, and rewrites the table by which one is chosen.

The table's own rows say which kernels there are, so a new tile needs only a row with any numbers.
"""

import argparse
import os
import re
import subprocess
import sys
from itertools import product
from pathlib import Path
from statistics import median

import numpy as np
import torch
from torch.profiler import ProfilerActivity, profile

from ferrokern._native import matmul_by

TABLE = Path(__file__).parents[1] / "host/ops/backend/gpu/matmul/costs.rs"

# The dtype, and how the kernels' names start.
FAMILIES = {
    "HOPPER": (torch.bfloat16, "matmul_hopper"),
    "HALF": (torch.bfloat16, "matmul_safe_half"),
    "PLANES": (torch.float32, "matmul_safe_planes"),
    "DOUBLE": (torch.float64, "matmul_safe_double"),
    "MMAHALF": (torch.bfloat16, "matmul_mma"),
    "MMADOUBLE": (torch.float64, "matmul_mma"),
    "TILED": (torch.float32, "matmul_tiled"),
}
# Hopper has better kernels for these, so they are timed in a process that acts like an A100.
FOR_OLDER_CARDS = "MMAHALF"

# Rows and columns of tiles: for a few multiprocessors, for nearly all, and for several rounds.
GRIDS = [(4, 8), (10, 12), (22, 24), (32, 33)]
DEPTHS = [128, 512, 2048]
CALLS = 3


def nanoseconds(family: str, tile: list[int], shapes: list[tuple[int, int, int]]) -> list[float]:
    """The time of the kernel alone, without the launches that come before or after it."""
    dtype, prefix = FAMILIES[family]
    with profile(activities=[ProfilerActivity.CUDA], acc_events=True) as profiler:
        for m, n, k in shapes:
            a, b = (torch.randn(size, dtype=dtype, device="cuda") for size in [(m, k), (k, n)])
            out = a.new_empty(m, n)
            for _ in range(CALLS):
                matmul_by(f"{family} {tile[0]}x{tile[1]}", a, b, out)
        torch.cuda.synchronize()
    events = sorted(profiler.events(), key=lambda event: event.time_range.start)
    times = [1000 * event.device_time for event in events if event.name.startswith(prefix)]
    return [median(calls) for calls in np.reshape(times, (len(shapes), CALLS))]


def fit(terms: list[list[int]], times: list[float]) -> list[int]:
    """The costs of the terms with the least relative error, of which none is negative."""
    relative = np.divide(terms, np.array(times)[:, None])
    fits = []
    for is_used in product([1, 0], repeat=relative.shape[1]):
        costs = np.linalg.lstsq(relative * is_used, np.ones(len(times)), rcond=None)[0].round()
        if (costs >= 0).all():
            fits.append((float(np.square(relative @ costs - 1).sum()), costs.astype(int).tolist()))
    best: list[int] = min(fits)[1]
    return best


def row(family: str, tile: list[int], blocks: int) -> str:
    """The terms are those of `Choice::new` in estimate.rs."""
    slots = torch.cuda.get_device_properties(0).multi_processor_count // blocks
    shapes, terms = [], []
    for (rows, columns), k in product(GRIDS, DEPTHS):
        rows //= blocks
        rounds = -(-rows * columns // slots)
        steps = rounds * k // tile[2]
        shapes.append((rows * tile[0], columns * tile[1], k))
        terms.append([1, rounds, steps * (rounds == 1), steps * (rounds > 1)])
    launch, piece, *step = fit(terms, nanoseconds(family, tile, shapes))
    costs = f"launch: {launch}, piece: {piece}, step: {step}"
    return f"    Cost {{ tile: {tile}, blocks: {blocks}, {costs} }},"


def rewrite(table: Path, families: list[str]) -> None:
    lines, family = [], ""
    for line in table.read_text().splitlines():
        if start := re.match(r"pub const (\w+)", line):
            family = start[1]
        sizes = re.search(r"tile: \[(\d+), (\d+), (\d+)\], blocks: (\d+)", line)
        if sizes and family in families:
            *tile, blocks = map(int, sizes.groups())
            lines.append(row(family, tile, blocks))
        else:
            lines.append(line)
    table.write_text("\n".join([*lines, ""]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", nargs="?", type=Path, default=TABLE)
    table = parser.parse_args().table
    if not torch.cuda.is_available() or torch.cuda.get_device_capability() != (9, 0):
        sys.exit("the table has Hopper's kernels, so this needs an H100 or an H200")
    if os.environ.get("FERROKERN_ARCH") == "sm_80":
        return rewrite(table, [FOR_OLDER_CARDS])
    rewrite(table, [family for family in FAMILIES if family != FOR_OLDER_CARDS])
    again = [sys.executable, "-m", "benches.matmul_costs", str(table)]
    subprocess.run(again, env={**os.environ, "FERROKERN_ARCH": "sm_80"}, check=True)


if __name__ == "__main__":
    main()
