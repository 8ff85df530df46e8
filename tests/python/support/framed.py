"""Exact products of matrices that lie inside larger, poisoned buffers."""

import itertools

import numpy as np

import ferrokern as fk
from support.compare import assert_same
from support.dtypes import BOOL, is_float, small_integers
from support.oracle import exact_product

DIRECTIONS = list(itertools.product([False, True], repeat=2))
# So many elements of any dtype are a whole number of 16-byte vectors.
ALIGNED = 16


def framed(values, device, *, by_columns=False, shift=0):
    """A device array of `values`, and its buffer, which spoils any sum that it gets into.

    Without `shift`, each row or column is aligned, so that every kernel reads it in place.
    """
    stored = values.T if by_columns else values
    *batch, rows, columns = stored.shape
    shape = (*batch, rows + 2, columns + -columns % ALIGNED + 2 * ALIGNED)
    poison = [np.nan, np.inf, -np.inf] if is_float(values.dtype) else [61]
    buffer = np.resize(np.array(poison).astype(values.dtype), shape)
    inside = (..., slice(1, -1), slice(ALIGNED + shift, ALIGNED + shift + columns))
    buffer[inside] = stored
    buffer = fk.asarray(buffer, device=device)
    return buffer[inside].T if by_columns else buffer[inside], buffer


def factors(a_shape, b_shape, dtype):
    a, b = small_integers(a_shape, dtype, 1), small_integers(b_shape, dtype, 2)
    if a.dtype == BOOL:
        # Or else every result is true.
        a &= np.random.default_rng(3).random(a.shape) < 1 / a.shape[-1]
    return a, b


def check_framed(device, dtype, shape, directions=DIRECTIONS, shift=0, multiply=fk.matmul):
    m, k, n = shape
    a, b = factors((m, k), (k, n), dtype)
    _, expected = framed(exact_product(a, b), "cpu", shift=shift)
    for a_by_columns, b_by_columns in directions:
        out, buffer = framed(np.full((m, n), 77).astype(dtype), device, shift=shift)
        multiply(
            framed(a, device, by_columns=a_by_columns, shift=shift)[0],
            framed(b, device, by_columns=b_by_columns, shift=shift)[0],
            out=out,
        )
        assert_same(buffer, expected, signed_zeros=False)
