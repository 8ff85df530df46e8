"""Takes the cumulative sum of a long array, with the same bits on every run and device."""

from pathlib import Path

import numpy as np

import ferrokern as fk

SCAN_PART = 32768  # The library's `tile::SCAN_PART`.

kernels = fk.load(Path(__file__).with_suffix(".rs"))


def cumsum(x: fk.Array) -> fk.Array:
    totals = fk.empty(-(-len(x) // SCAN_PART), x.dtype, device=x.device)
    out = fk.empty(x.shape, x.dtype, device=x.device)
    kernels.totals(x, totals)
    kernels.scan(x, totals, out)
    return out


def main() -> None:
    x = np.random.default_rng(0).random(100_000, np.float32)
    np.testing.assert_allclose(cumsum(fk.asarray(x)).numpy(), x.cumsum(dtype=np.float64), 2e-6)
    print(f"scanned {len(x)} numbers on {fk.default_device()}")


if __name__ == "__main__":
    main()
