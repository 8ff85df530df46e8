"""The values at which a conversion to an 8-bit float can go wrong."""

import numpy as np
import pytest

from support.dtypes import FLOAT8

each_float8 = pytest.mark.parametrize("dtype", FLOAT8, ids=str)


def every_value(dtype):
    return np.arange(256, dtype=np.uint8).view(dtype)


def boundaries(dtype, source):
    """Each value of `dtype`, each tie between two, and their neighbours in the dtype `source`.

    The last tie is the one with the first step that is out of range.
    """
    steps = every_value(dtype)[:128].astype(np.float64)
    steps = steps[np.isfinite(steps)]
    steps = np.append(steps, 2 * steps[-1] - steps[-2])
    ties = (steps[1:] + steps[:-1]) / 2
    marks = np.concatenate([steps, ties, [1e30, np.inf, np.nan]]).astype(source)
    around = [np.nextafter(marks, source(towards)) for towards in (0, np.inf)]
    sizes = np.concatenate([marks, *around])
    return np.concatenate([sizes, -sizes])
