"""Where the examples are, and the layouts that their functions are called on."""

from pathlib import Path

import numpy as np
import pytest

import ferrokern as fk

EXAMPLES = Path(__file__).parents[3] / "examples"

# For each layout: the stored rows and columns, given those that are wanted, and the view of them.
LAYOUTS = {
    "contiguous": (lambda rows, columns: (rows, columns), lambda x: x),
    "strided": (lambda rows, columns: (rows, 2 * columns), lambda x: x[::-1, ::2]),
    "unaligned": (lambda rows, columns: (rows, columns + 1), lambda x: x[:, 1:]),
    "transposed": (lambda rows, columns: (columns, rows), lambda x: x.T),
}
each_layout = pytest.mark.parametrize("layout", LAYOUTS)


def matrix(random, shape, layout, dtype=np.float32):
    """The same view of the same values, in NumPy and on the default device."""
    stored_shape, view = LAYOUTS[layout]
    stored = random.random(stored_shape(*shape)).astype(dtype)
    return view(stored), view(fk.asarray(stored))
