"""JAX's arrays on the CPU or on a GPU."""

import jax
import numpy as np
import pytest


def put(values, place):
    try:
        device = jax.devices(place)[0]
    except RuntimeError:
        pytest.skip("JAX is installed without CUDA")
    return jax.device_put(np.array(values), device)


def assert_same(found, expected, place):
    assert isinstance(found, jax.Array)
    assert found.devices() == {jax.devices(place)[0]}
    np.testing.assert_array_equal(np.asarray(found), expected, strict=True)
