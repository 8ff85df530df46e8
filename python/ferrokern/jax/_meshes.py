"""What JAX's types say about a mesh of devices, which a custom call does not know by itself."""

from collections.abc import Sequence
from typing import Any

import jax


def varying_like(array: Any, operands: Sequence[Any]) -> Any:
    """Under `shard_map`, marks `array` as differing between devices wherever an operand does."""
    axes = {axis for it in operands for axis in jax.typeof(it).manual_axis_type.varying}
    missing = axes - jax.typeof(array).manual_axis_type.varying
    return jax.lax.pcast(array, tuple(sorted(missing)), to="varying")


def alike(arrays: Sequence[Any]) -> list[Any]:
    """The arrays as a kernel sees them: each whole, and all varying along the same axes.

    JAX reverses both steps for a gradient, so it shards that again, or sums it over the devices.
    """
    whole = [jax.reshard(it, jax.P()) if any(jax.typeof(it).sharding.spec) else it for it in arrays]
    return [varying_like(array, whole) for array in whole]
