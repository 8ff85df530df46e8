"""Draws the Mandelbrot set, and writes it as a PNG."""

import argparse
from pathlib import Path

import numpy as np

import ferrokern as fk
from picture import png

WIDTH, HEIGHT, LIMIT = 800, 600, 100


def escape_times_in_numpy(reals: np.ndarray, imaginaries: np.ndarray) -> np.ndarray:
    """The kernel's steps. Rust never fuses a product with a sum, so every rounding agrees."""
    x = y = np.zeros((HEIGHT, WIDTH), np.float32)
    inside, times = np.ones(x.shape, bool), np.zeros(x.shape, np.uint32)
    with np.errstate(over="ignore", invalid="ignore"):
        for _ in range(LIMIT):
            x, y = x * x - y * y + reals, 2 * x * y + imaginaries[:, None]
            inside &= x * x + y * y <= 4
            times += inside
    return times


def colours(times: np.ndarray) -> np.ndarray:
    """From dark blue to white towards the set, which is black."""
    nearness = np.where(times < LIMIT, (times + 1) / LIMIT, 0)[..., None]
    return (255 * nearness ** [0.9, 0.6, 0.35]).astype(np.uint8)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("picture", type=Path, help="the file to write")
    picture = parser.parse_args().picture

    kernels = fk.load(Path(__file__).with_suffix(".rs"))

    reals = np.linspace(-2.3, 0.9, WIDTH, dtype=np.float32)
    imaginaries = np.linspace(1.2, -1.2, HEIGHT, dtype=np.float32)
    times = np.empty((HEIGHT, WIDTH), np.uint32)
    kernels.escape_times(reals, imaginaries, LIMIT, times)

    np.testing.assert_array_equal(times, escape_times_in_numpy(reals, imaginaries))
    picture.write_bytes(png(colours(times)))
    print(f"drew {picture} on {fk.default_device()}")


if __name__ == "__main__":
    main()
