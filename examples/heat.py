"""Lets heat spread over a plate, by replaying a graph, and writes the result as a PNG."""

import argparse
from pathlib import Path

import numpy as np

import ferrokern as fk
from picture import png

RATE, RECORDED_STEPS = 0.2, 20
COLD_TO_HOT = [(8, 6, 32), (84, 18, 110), (190, 55, 82), (248, 142, 12), (255, 252, 190)]

kernels = fk.load(Path(__file__).with_suffix(".rs"))


def step(old: fk.Array, new: fk.Array) -> None:
    height, width = old.shape
    # Four cells at a time must be neighbours in memory, and aligned.
    if width % 4 == 0 and old.strides == new.strides == (4 * width, 4):
        kernels.step_by_four(RATE, old.reshape(height, -1, 4), new.reshape(height, -1, 4))
    else:
        kernels.step(RATE, old, new)


def diffuse(start: np.ndarray, steps: int) -> np.ndarray:
    # Both plates are written to, so the first is a copy.
    plates = fk.asarray(np.array(start, np.float32, order="C")), fk.empty(start.shape, np.float32)

    def take_steps(count: int) -> None:
        for i in range(count):
            step(plates[i % 2], plates[1 - i % 2])

    # Nothing runs yet. The count is even, so each replay ends on the plate that it began with.
    with fk.Graph() as graph:
        take_steps(RECORDED_STEPS)
    graph.replay(steps // RECORDED_STEPS)
    take_steps(steps % RECORDED_STEPS)
    return plates[steps % 2].numpy()


def diffuse_in_numpy(start: np.ndarray, steps: int) -> np.ndarray:
    plate = start.astype(np.float64)
    for _ in range(steps):
        edged = np.pad(plate, 1, "edge")
        around = edged[:-2, 1:-1] + edged[2:, 1:-1] + edged[1:-1, :-2] + edged[1:-1, 2:]
        plate += RATE * (around - 4 * plate)
    return plate


def hot_spiral(height: int, width: int) -> np.ndarray:
    """Its arms are thinnest in the middle, so there they fade first."""
    y, x = np.ogrid[:height, :width]
    place = (x - width / 2 + 1j * (y - height / 2)) / height
    turn = 3 * np.angle(place) + 7 * np.log(abs(place) + 0.01)
    return (np.sin(turn) > 0.6).astype(np.float32)


def colours(plate: np.ndarray) -> np.ndarray:
    stops = np.linspace(0, 1, len(COLD_TO_HOT))
    channels = [np.interp(plate, stops, levels) for levels in np.transpose(COLD_TO_HOT)]
    return np.stack(channels, axis=-1).astype(np.uint8)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("picture", type=Path, help="the file to write")
    parser.add_argument("--width", type=int, default=400)
    parser.add_argument("--height", type=int, default=200)
    parser.add_argument("--steps", type=int, default=100)
    options = parser.parse_args()
    if min(options.width, options.height, options.steps) < 1:
        parser.error("the width, the height and the steps must be at least 1")

    start = hot_spiral(options.height, options.width)
    plate = diffuse(start, options.steps)

    # Temperatures are at most 1. A step adds under an epsilon of error, and magnifies none.
    error = options.steps * np.finfo(np.float32).eps
    np.testing.assert_allclose(plate, diffuse_in_numpy(start, options.steps), rtol=0, atol=error)
    options.picture.write_bytes(png(colours(plate)))
    print(f"drew {options.picture} after {options.steps} steps on {fk.default_device()}")


if __name__ == "__main__":
    main()
