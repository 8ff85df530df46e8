"""Step 3: keeps arrays on the device between launches. The kernel is step 1's."""

from pathlib import Path

import reference
from launching import AnyArray

import ferrokern as fk

TIMES = 10

kernels = fk.load(Path(__file__).with_name("01_vector_add.rs"))


def add(a: AnyArray, b: AnyArray, out: AnyArray) -> None:
    kernels.add(a, b, out)


def add_repeatedly(a: AnyArray, b: AnyArray, out: AnyArray) -> AnyArray:
    """Adds `b` to `a`, `TIMES` times. An output may not be an input, so the two take turns."""
    for _ in range(TIMES):
        add(a, b, out)
        a, out = out, a
    return a


def main() -> None:
    problem = reference.addition(10_000, times=TIMES)
    a, b = problem.inputs

    # Each launch copies three NumPy arrays to the device, copies one back, and waits for that.
    problem.check(add_repeatedly(a.copy(), b, problem.poisoned_output()))

    # Here the copies are made once. A launch is only queued, and nothing waits until `numpy()`.
    on_device = fk.asarray(a), fk.asarray(b), fk.asarray(problem.poisoned_output())
    problem.check(add_repeatedly(*on_device).numpy())

    print(f"added {TIMES} times with 4 copies in place of {4 * TIMES} on {fk.default_device()}")


if __name__ == "__main__":
    main()
