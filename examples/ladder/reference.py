"""The one reference that every step is held to: NumPy in float64, element by element."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

# One rounding to float32 is off by at most half of this, relative to its result.
EPS = float(np.finfo(np.float32).eps)


@dataclass(frozen=True)
class Problem:
    """Inputs, their exact result, and how far from that each element of an output may lie."""

    inputs: tuple[np.ndarray, ...]
    exact: np.ndarray
    tolerance: np.ndarray
    out_dtype: DTypeLike = np.float32

    def poisoned_output(self) -> np.ndarray:
        """All NaN, so that an element which no thread writes cannot pass by luck."""
        return np.full(self.exact.shape, np.nan, self.out_dtype)

    def check(self, output: ArrayLike) -> None:
        actual = np.asarray(output)
        if actual.shape != self.exact.shape:
            raise AssertionError(f"the shape {actual.shape} should be {self.exact.shape}")
        # Any comparison with NaN is false, so asking `error > tolerance` would let NaN pass.
        wrong = ~(abs(actual - self.exact) <= self.tolerance)
        if wrong.any():
            at = tuple(int(i) for i in np.unravel_index(wrong.argmax(), wrong.shape))
            raise AssertionError(
                f"{wrong.sum()} of {wrong.size} elements are wrong; at {at}, {actual[at]} should "
                f"be within {self.tolerance[at]:.1e} of {self.exact[at]}"
            )


def addition(*shape: int, times: int = 1) -> Problem:
    """`a + b`, or `a + b + b` and so on."""
    a, b = np.random.default_rng(0).uniform(-1, 1, (2, *shape)).astype(np.float32)
    all_of_b = times * b.astype(np.float64)
    # Each addition rounds once, and no result along the way is larger than this.
    largest = abs(a) + abs(all_of_b)
    return Problem((a, b), a + all_of_b, times * EPS * largest)


def summation(length: int) -> Problem:
    """The sum of `x`, as an array of one element.

    Atomics add in any order, and a tolerance for the worst order would hide many lost elements. So
    these are whole numbers whose sum is below 2^24, where float32 is exact in every order.
    """
    random = np.random.default_rng(0)
    x = random.integers(1, 4, length).astype(np.float32)
    # About 2^22 of them are kept at most, which add up to about 2^23.
    x[random.random(length) * length > 2**22] = 0
    exact = x.sum(dtype=np.float64, keepdims=True)
    assert exact[0] < 2**24
    return Problem((x,), exact, np.zeros(1))


def product(
    rows: int,
    depth: int,
    columns: int,
    dtype: DTypeLike = np.float32,
    out_dtype: DTypeLike = np.float32,
) -> Problem:
    """`a @ b`, with sums in float32."""
    random = np.random.default_rng(0)
    a = random.uniform(-1, 1, (rows, depth)).astype(dtype)
    b = random.uniform(-1, 1, (depth, columns)).astype(dtype)
    # The inputs are rounded already, so float16 earns no wider tolerance.
    wide_a, wide_b = a.astype(np.float64), b.astype(np.float64)
    exact = wide_a @ wide_b
    # A sum is rounded `depth` times, each by up to a whole EPS on tensor cores, which may cut where
    # others round. It never exceeds the sum of its terms' sizes. Storing it may round once more.
    adding = depth * EPS * (abs(wide_a) @ abs(wide_b))
    stored = np.finfo(out_dtype)
    storing = float(stored.eps) * abs(exact) + float(stored.smallest_subnormal)
    return Problem((a, b), exact, adding + storing, out_dtype)
