"""Adds two Python lists with a Rust kernel."""

from pathlib import Path

import numpy as np

import ferrokern as fk


def main() -> None:
    kernels = fk.load(Path(__file__).with_suffix(".rs"))

    a, b = [1.0, 2.0, 3.0], [10.0, 20.0, 30.0]
    sums = np.empty(len(a))
    kernels.add(a, b, sums)

    np.testing.assert_array_equal(sums, np.add(a, b))
    print(f"{a} + {b} = {sums.tolist()} on {fk.default_device()}")


if __name__ == "__main__":
    main()
