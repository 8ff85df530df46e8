"""Computes the pull of every body on every other."""

from pathlib import Path

import numpy as np

import ferrokern as fk

SOFTENING = 0.01

kernels = fk.load(Path(__file__).with_suffix(".rs"))


def accelerations(bodies: np.ndarray) -> np.ndarray:
    """Each row of `bodies` has a position and a mass."""
    out = np.empty(bodies.shape, np.float32)
    kernels.accelerations(bodies, SOFTENING, out)
    return out[:, :3]


def accelerations_in_numpy(bodies: np.ndarray) -> np.ndarray:
    places, masses = bodies[:, :3].astype(np.float64), bodies[:, 3]
    towards = places - places[:, None]
    return np.einsum("ijk,ij->ik", towards, masses * ((towards**2).sum(2) + SOFTENING) ** -1.5)


def main() -> None:
    bodies = np.random.default_rng(0).random((1000, 4), np.float32)
    exact = accelerations_in_numpy(bodies)
    np.testing.assert_allclose(accelerations(bodies), exact, rtol=0, atol=1e-5 * abs(exact).max())
    print(f"summed the forces among {len(bodies)} bodies on {fk.default_device()}")


if __name__ == "__main__":
    main()
