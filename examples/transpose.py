"""Transposes a matrix through shared memory."""

from pathlib import Path

import numpy as np

import ferrokern as fk

kernels = fk.load(Path(__file__).with_suffix(".rs"))


def transpose(x: np.ndarray) -> np.ndarray:
    """`x.T` as a new, contiguous array. The kernel only moves bytes, so any number will do."""
    out = np.empty(x.shape[::-1], x.dtype)
    bits = np.dtype(f"u{x.itemsize}")
    kernels.transpose(x.view(bits), out.view(bits))
    return out


def main() -> None:
    x = np.random.default_rng(0).random((300, 1001), np.float32)
    np.testing.assert_array_equal(transpose(x), x.T)
    print(f"transposed {x.shape[0]} x {x.shape[1]} numbers on {fk.default_device()}")


if __name__ == "__main__":
    main()
