"""Random arrays, made on the device by the counter-based generator Philox.

>>> import ferrokern as fk
>>> noise = fk.random.default_rng(7).normal(0.0, 2.0, size=(3, 4), dtype=fk.float32)
>>> noise.shape
(3, 4)
"""

import math
import operator
import os

from numpy.typing import DTypeLike

from ferrokern import _native
from ferrokern._native import Array
from ferrokern._typing import Shape

__all__ = ["Generator", "default_rng"]


class Generator:
    """A sequence of random arrays of float32 or float64, with the methods of NumPy's `Generator`.

    The values depend only on the seed, on how many arrays came before, and on an element's
    row-major position. Uniform ones are the same on every device, and normal ones to about 1e-6.
    """

    def __init__(self, seed: int | None = None, *, device: str | None = None) -> None:
        self._seed = int.from_bytes(os.urandom(8)) if seed is None else operator.index(seed)
        if not 0 <= self._seed < 2**64:
            raise ValueError(f"`seed` must be from 0 to 2**64 - 1, not {seed}")
        self._device, self._drawn = device, 0

    def random(self, size: Shape | None = None, dtype: DTypeLike = "float64") -> Array:
        """Values that are uniform in [0, 1)."""
        return self.uniform(size=size, dtype=dtype)

    def uniform(
        self,
        low: float = 0.0,
        high: float = 1.0,
        size: Shape | None = None,
        dtype: DTypeLike = "float64",
    ) -> Array:
        """Values that are uniform in [low, high). As in NumPy, rounding can give `high` itself."""
        if not math.isfinite(high - low):
            raise OverflowError(f"the range from {low} to {high} is not finite")
        return self._draw((False, low, high - low), size, dtype)

    def standard_normal(self, size: Shape | None = None, dtype: DTypeLike = "float64") -> Array:
        """Normal values with the mean 0 and the standard deviation 1."""
        return self.normal(size=size, dtype=dtype)

    def normal(
        self,
        loc: float = 0.0,
        scale: float = 1.0,
        size: Shape | None = None,
        dtype: DTypeLike = "float64",
    ) -> Array:
        """Normal values with the mean `loc` and the standard deviation `scale`."""
        if scale < 0:
            raise ValueError(f"`scale` must not be negative, but is {scale}")
        return self._draw((True, loc, scale), size, dtype)

    def _draw(
        self, distribution: tuple[bool, float, float], size: Shape | None, dtype: DTypeLike
    ) -> Array:
        # The call releases the GIL, so the number is taken first.
        number, self._drawn = self._drawn, self._drawn + 1
        shape = () if size is None else size
        return _native.random((self._seed, number), distribution, shape, dtype, self._device)


def default_rng(seed: int | None = None, *, device: str | None = None) -> Generator:
    """A `Generator` whose arrays are on `device`. Without a `seed` it takes one from the system.

    >>> noise = fk.random.default_rng(7).normal(scale=2.0, size=(3, 4), dtype=fk.float32)
    >>> noise.shape, noise.dtype
    ((3, 4), dtype('float32'))
    """
    return Generator(seed, device=device)
