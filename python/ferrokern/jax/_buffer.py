"""Turns a kernel's call into a custom call of XLA. Its handler is in python/src/xla/.

A kernel writes its outputs, but a JAX array never changes. So an output is a `Buffer`, and a launch
replaces the array in it by one of the custom call's results.
"""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ferrokern import _native
from ferrokern.jax._meshes import varying_like

_TARGET = "ferrokern_launch"
jax.ffi.register_ffi_target(_TARGET, _native.xla_handler(is_on_gpu=False), platform="cpu")
jax.ffi.register_ffi_target(_TARGET, _native.xla_handler(is_on_gpu=True), platform="CUDA")

# ferrokern remembers the streams that it has launched on. A device keeps XLA's client alive, and
# the client its streams.
_DEVICES: set[Any] = set()


class Buffer(_native.Traced):
    """An array that kernels can write while JAX traces a function.

    `Buffer(array)` starts with that array's values, which stay as they are in the array itself.
    `Buffer(jax.ShapeDtypeStruct(shape, dtype))` starts with arbitrary ones, and costs no fill.
    A buffer has an array's `shape`, `ndim` and `dtype`.
    """

    def __init__(self, start: Any, /) -> None:
        if not isinstance(start, jax.ShapeDtypeStruct | jax.Array | np.ndarray):
            raise TypeError(
                f"expected an array or a jax.ShapeDtypeStruct, not {type(start).__name__}"
            )
        self._value = None if isinstance(start, jax.ShapeDtypeStruct) else jnp.asarray(start)
        like = start if self._value is None else self._value
        self.shape: tuple[int, ...] = like.shape
        self.ndim: int = len(like.shape)
        self.dtype: np.dtype[Any] = jax.dtypes.canonicalize_dtype(like.dtype)

    @property
    def value(self) -> jax.Array:
        """The array that it holds after the launches so far."""
        if self._value is None:
            raise ValueError(f"{self} is read, but no kernel has written it")
        return self._value

    def __repr__(self) -> str:
        return f"<ferrokern.jax.Buffer of {self.dtype} with shape {self.shape}>"

    def _trace_call(
        self,
        kernel: _native.Kernel,
        arguments: tuple[Any, ...],
        keywords: dict[str, Any] | None,
        options: tuple[Any, Any, Any, bool],
    ) -> None:
        """A kernel's call comes here if one of its arguments is a buffer."""
        *config, is_placed = options
        if is_placed:
            raise TypeError(
                f"kernel `{kernel.name}`: XLA chooses where a call on a Buffer runs, so it takes "
                "neither `stream` nor `device`"
            )
        call = _Call(kernel)
        call.emit(kernel.pack(arguments, keywords or {}, call.resolve, *config))


class _Call:
    """Collects the arrays of one call, in the order of the kernel's parameters."""

    def __init__(self, kernel: _native.Kernel) -> None:
        self.kernel = kernel
        self.reads: list[jax.Array] = []
        self.writes: dict[Buffer, str] = {}

    def resolve(self, argument: Any, parameter: _native.Parameter) -> Any:
        if argument is None:
            return None
        if parameter.is_by_value:
            return jax.tree.map(functools.partial(_static, parameter=parameter), argument)
        dtype = self.only_dtype(parameter)
        if dtype is not None and jax.dtypes.canonicalize_dtype(dtype) != dtype:
            raise TypeError(
                f"`{parameter.name}` takes {dtype}, which JAX has only with `jax_enable_x64`"
            )
        if not parameter.is_written:
            self.reads.append(_array(argument, parameter, dtype))
            return self.reads[-1]
        if not isinstance(argument, Buffer):
            raise TypeError(
                f"`{parameter.name}` is written, but a JAX array cannot change; name it in the "
                "operator's `mutates`, or pass a ferrokern.jax.Buffer"
            )
        if argument in self.writes:
            raise ValueError(
                f"`{self.writes[argument]}` and `{parameter.name}` are both written, so they must "
                "not be the same Buffer"
            )
        self.writes[argument] = parameter.name
        return argument

    def only_dtype(self, parameter: _native.Parameter) -> np.dtype[Any] | None:
        """The dtype that the parameter has in every instance, if there is one."""
        position = self.kernel.instances[0].index(parameter)
        names = {instance[position].dtype for instance in self.kernel.instances}
        return jnp.dtype(parameter.dtype) if len(names) == 1 and parameter.dtype else None

    def emit(self, packed: list[int]) -> None:
        _DEVICES.update(jax.local_devices())
        # XLA has a result start with an operand's values if the two are aliased.
        operands, aliases = list(self.reads), {}
        for position, buffer in enumerate(self.writes):
            if buffer._value is not None:
                aliases[len(operands)] = position
                operands.append(buffer._value)
        custom_call = jax.ffi.ffi_call(
            _TARGET,
            [jax.ShapeDtypeStruct(buffer.shape, buffer.dtype) for buffer in self.writes],
            vmap_method="sequential",
            input_output_aliases=aliases,
        )
        results = custom_call(*operands, kernel=_key(self.kernel), call=np.array(packed, np.uint64))
        for buffer, result in zip(self.writes, results, strict=True):
            buffer._value = varying_like(result, operands)


_key = functools.cache(_native.Kernel.register_with_xla)


def _static(value: Any, parameter: _native.Parameter) -> Any:
    """A part of an argument that is passed by value, and so becomes a constant of the program."""
    if isinstance(value, jax.core.Tracer | Buffer):
        raise TypeError(
            f"`{parameter.name}` is passed by value, so it must be known while JAX traces, but it "
            "is traced; make it a static argument of the transform, or declare it as "
            f"`&{parameter.type_name}`"
        )
    return np.asarray(value)[()] if isinstance(value, jax.Array) else value


def _array(argument: Any, parameter: _native.Parameter, dtype: np.dtype[Any] | None) -> jax.Array:
    if isinstance(argument, Buffer):
        return argument.value
    try:
        array = jnp.asarray(argument)
    except (TypeError, ValueError):
        found = type(argument).__name__
        raise TypeError(
            f"`{parameter.name}` must be an array that JAX can hold, not {found}"
        ) from None
    # As in JAX's own functions, a Python number takes the dtype of what it meets.
    is_adaptable = dtype is not None and array.weak_type and jnp.result_type(array, dtype) == dtype
    return jnp.asarray(argument, dtype) if is_adaptable else array
