"""Step 1: adds two vectors."""

from pathlib import Path

import reference
from launching import AnyArray

import ferrokern as fk

kernels = fk.load(Path(__file__).with_suffix(".rs"))


def add(a: AnyArray, b: AnyArray, out: AnyArray) -> None:
    # With no `grid` and `block`, the length of `out` decides how many threads there are.
    kernels.add(a, b, out)


def main() -> None:
    problem = reference.addition(10_000)
    (a, b), out = problem.inputs, problem.poisoned_output()
    add(a, b, out)
    problem.check(out)
    print(f"added two vectors of {len(out)} elements on {fk.default_device()}")


if __name__ == "__main__":
    main()
