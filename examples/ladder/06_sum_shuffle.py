"""Step 6: sums a vector by warp shuffles."""

from pathlib import Path

from launching import AnyArray, blocks_for, try_sum

import ferrokern as fk

THREADS = 1024

kernels = fk.load(Path(__file__).with_suffix(".rs"))


def sum_into(x: AnyArray, total: AnyArray) -> None:
    total[...] = 0  # The kernel only adds to it.
    kernels.sum(x, total, grid=blocks_for(x.size, THREADS), block=THREADS)


if __name__ == "__main__":
    try_sum(sum_into)
