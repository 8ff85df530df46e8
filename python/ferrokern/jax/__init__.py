"""Your own kernels as JAX functions, for `jax.jit`, `jax.vmap` and `jax.grad`."""

from ferrokern._extras import require

require("jax", extra="jax", feature="ferrokern.jax")

from ferrokern.jax._buffer import Buffer  # noqa: E402
from ferrokern.jax._op import op  # noqa: E402

__all__ = ["Buffer", "op"]
