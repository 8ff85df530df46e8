"""Blurs a colour image, and then a part of it, which the kernel reads where it lies."""

from pathlib import Path

import numpy as np

import ferrokern as fk

HEIGHT, WIDTH = 270, 480
WEIGHTS = np.outer([1, 4, 6, 4, 1], [1, 4, 6, 4, 1])

kernels = fk.load(Path(__file__).with_suffix(".rs"))


def blur(image: fk.Array) -> fk.Array:
    out = fk.empty(image.shape, np.uint8, device=image.device)
    kernels.blur(image, out)
    return out


def blur_in_numpy(image: np.ndarray) -> np.ndarray:
    edged = np.pad(image, [(2, 2), (2, 2), (0, 0)], "edge")
    windows = np.lib.stride_tricks.sliding_window_view(edged, WEIGHTS.shape, axis=(0, 1))
    return ((np.einsum("yxcij,ij->yxc", windows, WEIGHTS) + 128) // 256).astype(np.uint8)


def main() -> None:
    noise = np.random.default_rng(0).integers(0, 256, (HEIGHT, WIDTH, 3), np.uint8)
    image = fk.asarray(noise)

    blurred = blur(image).numpy()
    np.testing.assert_array_equal(blurred, blur_in_numpy(noise))

    # A `View` takes any strides, so this crop, which is also mirrored, is not copied.
    part = np.s_[50:150, 300:100:-1]
    np.testing.assert_array_equal(blur(image[part]).numpy(), blur_in_numpy(noise[part]))

    print(f"the noise's standard deviation fell from {noise.std():.0f} to {blurred.std():.0f}")
    print(f"blurred {WIDTH} x {HEIGHT} pixels on {fk.default_device()}")


if __name__ == "__main__":
    main()
