"""The dtypes, and seeded values of each."""

import ml_dtypes
import numpy as np

BOOL = np.dtype(bool)
BFLOAT16 = np.dtype(ml_dtypes.bfloat16)
INTEGERS = [np.dtype(f"{kind}{size}") for kind in "iu" for size in (1, 2, 4, 8)]
FLOATS = [np.dtype(np.float16), BFLOAT16, np.dtype(np.float32), np.dtype(np.float64)]
DTYPES = [BOOL, *INTEGERS, *FLOATS]
# The built-in functions only copy and convert these, so `DTYPES` leaves them out.
FLOAT8 = E4M3, E5M2 = np.dtype(ml_dtypes.float8_e4m3fn), np.dtype(ml_dtypes.float8_e5m2)


def is_float(dtype):
    return dtype in FLOATS or dtype in FLOAT8


def special_values(dtype):
    """The values at which arithmetic in `dtype` tends to go wrong."""
    if dtype == BOOL:
        return np.array([False, True])
    if not is_float(dtype):
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        return np.array([0, 1, 2, low, low + 1, high // 2 + 1, high, -1 if low else 3], dtype)
    info = ml_dtypes.finfo(dtype)
    limits = [float(limit) for limit in (info.smallest_subnormal, info.tiny, info.eps, info.max)]
    sizes = [0.0, 0.5, 1.0, 3.0, np.inf, *limits]
    return np.array([np.nan, *sizes, *(-size for size in sizes)]).astype(dtype)


def non_finite_values(dtype):
    """Special values for sums and products, where the largest would overflow on the way."""
    if not is_float(dtype):
        return special_values(dtype)
    return np.array([np.nan, np.inf, -np.inf, 0.0, -0.0]).astype(dtype)


def random_values(shape, dtype, seed=0, specials=None):
    """Integers of the whole range, or floats near one. About a tenth are from `specials`."""
    rng, dtype = np.random.default_rng(seed), np.dtype(dtype)
    if dtype == BOOL:
        values = rng.random(shape) < 0.5
    elif is_float(dtype):
        values = rng.normal(0.5, 2, shape)
    else:
        values = rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)
    values = np.asarray(values).astype(dtype)
    if specials is not None:
        chosen = np.asarray(rng.random(shape) < 0.1)
        values[chosen] = specials[rng.integers(len(specials), size=chosen.sum())]
    return values


def small_integers(shape, dtype, seed=0):
    """Values from -2 to 2, whose sums and products are exact in any order."""
    return np.random.default_rng(seed).integers(-2, 3, shape, np.int8).astype(dtype)
