"""Numbers that a second rounding would spoil, with the results of a single one."""

import ml_dtypes
import numpy as np


def around_ties(dtype, bits):
    """Integers below `2**bits` that are at or next to a tie of `dtype`, and the nearest values."""
    digits = ml_dtypes.finfo(dtype).nmant + 1
    numbers, nearest = [], []
    for shift in range(2, bits - digits + 1):
        for count in 2 ** (digits - 1), 2 ** (digits - 1) + 1, 2**digits - 2:
            below, above = count << shift, (count + 1) << shift
            tie = (below + above) // 2
            numbers += [tie - 1, tie, tie + 1]
            nearest += [below, above if count % 2 else below, above]
    return numbers, nearest


def integers_around_ties(source, dtype):
    """The same as arrays, for all of the range of `source`."""
    numbers, nearest = around_ties(dtype, np.iinfo(source).max.bit_length())
    signs = [1, -1] if np.dtype(source).kind == "i" else [1]
    values = np.array([sign * n for sign in signs for n in numbers], source)
    with np.errstate(over="ignore"):
        return values, np.array([float(sign * n) for sign in signs for n in nearest]).astype(dtype)


def doubles_around_ties(dtype):
    """float64 values one step from each tie of a 16-bit `dtype`, and the nearest values."""
    largest = np.array(ml_dtypes.finfo(dtype).max, dtype).view(np.uint16)
    every = np.arange(0, largest, 7, np.uint16)
    below, above = every.view(dtype), (every + 1).view(dtype)
    ties = (below.astype(np.float64) + above.astype(np.float64)) / 2
    values = np.concatenate([np.nextafter(ties, 0), np.nextafter(ties, np.inf)])
    nearest = np.concatenate([below, above])
    return np.concatenate([values, -values]), np.concatenate([nearest, -nearest])
