"""Step 5: sums a vector through shared memory."""

from pathlib import Path

import reference
from launching import AnyArray, blocks_for

import ferrokern as fk

THREADS = 1024

kernels = fk.load(Path(__file__).with_suffix(".rs"))


def sum_into(x: AnyArray, total: AnyArray) -> None:
    total[...] = 0  # The kernel only adds to it.
    kernels.sum(x, total, grid=blocks_for(x.size, THREADS), block=THREADS)


def main() -> None:
    problem = reference.summation(10_000)
    (x,), total = problem.inputs, problem.poisoned_output()
    sum_into(x, total)
    problem.check(total)
    print(f"summed {len(x)} elements to {total[0]:.0f} on {fk.default_device()}")


if __name__ == "__main__":
    main()
