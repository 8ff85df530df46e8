"""Runs add, sum and matmul on the default device, and checks each against NumPy."""

import sys

import numpy as np

import ferrokern as fk
from ferrokern._native import describe


def main() -> int:
    device = fk.default_device()
    print(f"ferrokern {fk.__version__} on {device}: {describe(device)}")

    a, b = np.random.default_rng().random((2, 200, 200), dtype=np.float32)
    a64, b64 = a.astype(np.float64), b.astype(np.float64)
    comparisons = {
        "add": (fk.add(a, b), a64 + b64),
        "sum": (fk.sum(a), np.sum(a64)),
        "matmul": (fk.matmul(a, b), a64 @ b64),
    }

    all_match = True
    for name, (ours, expected) in comparisons.items():
        error = np.max(np.abs(ours - expected)) / np.max(expected)
        matches = bool(np.shape(ours) == np.shape(expected) and error < 1e-5)  # False for NaN.
        verdict = "matches NumPy" if matches else "DOES NOT MATCH NumPy"
        print(f"{name:<7}{verdict} (relative error {error:.1e})")
        all_match &= matches
    return 0 if all_match else 1


if __name__ == "__main__":
    sys.exit(main())
