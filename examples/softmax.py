"""Takes the softmax of each row, with one kernel for four float types."""

from pathlib import Path

import numpy as np

import ferrokern as fk

try:
    from ml_dtypes import bfloat16, finfo

    DTYPES = [np.float16, bfloat16, np.float32, np.float64]
except ImportError:
    from numpy import finfo

    DTYPES = [np.float16, np.float32, np.float64]
    print("bfloat16 is left out: NumPy has it only with the ml_dtypes package")

kernels = fk.load(Path(__file__).with_suffix(".rs"))


def softmax(x: np.ndarray) -> np.ndarray:
    out = np.empty(x.shape, x.dtype)
    kernels.softmax(x, out)  # The arrays' dtype picks the instance.
    return out


def check(x: np.ndarray, out: np.ndarray) -> float:
    """Compares with float64, and returns the largest error."""
    wide = x.astype(np.float64)
    weights = np.exp(wide - wide.max(axis=1, keepdims=True))
    exact = weights / weights.sum(axis=1, keepdims=True)

    # The kernel computes in at least float32, and rounds once to the arrays' type.
    stored, computed = finfo(x.dtype), finfo(np.float64 if x.itemsize == 8 else np.float32)
    relative = float(stored.eps) / 2 + 32 * float(computed.eps)
    underflow = float(stored.smallest_subnormal) / 2
    np.testing.assert_allclose(out.astype(np.float64), exact, relative, underflow, equal_nan=False)
    return abs(out.astype(np.float64) - exact).max()


def main() -> None:
    # Their exponentials overflow float32, which is why the kernel subtracts each row's largest.
    scores = 100 + np.random.default_rng(0).standard_normal((32, 1000))
    for dtype in DTYPES:
        x = scores.astype(dtype)
        print(f"{x.dtype.name:8} is within {check(x, softmax(x)):.1e} of NumPy's float64")
    print(f"normalised {len(scores)} rows on {fk.default_device()}")


if __name__ == "__main__":
    main()
