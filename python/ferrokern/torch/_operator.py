"""Registers an operator with PyTorch. The built-in ones and users' all come through here."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import torch
from torch.autograd import forward_ad
from torch.library import CustomOpDef

from ferrokern._native import Array
from ferrokern.torch import _compile_cache

DTYPES = {
    *(torch.bool, torch.int8, torch.int16, torch.int32, torch.int64),
    *(torch.uint8, torch.uint16, torch.uint32, torch.uint64),
    *(torch.float16, torch.bfloat16, torch.float32, torch.float64),
}
DEVICES = {"cpu": "CPU", "cuda": "CUDA"}  # With their names in dispatch keys.

Results: TypeAlias = torch.Tensor | tuple[torch.Tensor, ...]


@dataclass(frozen=True)
class Parameter:
    name: str
    type: str  # As a schema writes it.
    default: Any = ...

    def __str__(self) -> str:
        return f"{self.type} {self.name}" + ("" if self.default is ... else f"={self.default!r}")


@dataclass(frozen=True)
class Definition:
    """`outputs` serves both real and fake tensors, so the two cannot disagree."""

    name: str
    parameters: Sequence[Parameter]
    result_count: int
    outputs: Callable[..., Any]
    launch: Callable[..., object]

    @property
    def schema(self) -> str:
        results = ", ".join(["Tensor"] * self.result_count)
        return f"({', '.join(map(str, self.parameters))}) -> ({results})"

    def complete(self, given: Sequence[Any]) -> list[Any]:
        """The dispatcher leaves off the last arguments, if they have their default values."""
        return [*given, *(parameter.default for parameter in self.parameters[len(given) :])]

    def tensors(self, arguments: Sequence[Any]) -> dict[str, torch.Tensor]:
        pairs = zip(self.parameters, arguments, strict=False)
        return {f"`{p.name}`": value for p, value in pairs if isinstance(value, torch.Tensor)}

    def allocate(self, *given: Any) -> Results:
        for parameter, value in zip(self.parameters, given, strict=False):
            if value is None and parameter.type == "Tensor":  # The dispatcher lets this through.
                raise TypeError(f"{self.name}: `{parameter.name}` must be a tensor, not None")
        inputs = self.tensors(given)
        self.check(inputs.items())
        with torch._C._DisableAutocast():
            made = self.outputs(*self.complete(given))
        results = _as_tuple(made)
        if len(results) != self.result_count or not all(map(torch.is_tensor, results)):
            found = ", ".join(type(result).__name__ for result in results)
            raise TypeError(
                f"{self.name}: `outputs` must return {self.result_count} tensor(s), not ({found})"
            )
        earlier, first_input = dict(inputs), list(inputs.items())[:1]
        for i, result in enumerate(results):
            self.check([*first_input, (f"result {i}", result)])
            # PyTorch refuses this too, but only after the launch has overwritten the other.
            for name, other in earlier.items():
                if torch._C._is_alias_of(result, other):
                    raise ValueError(f"{self.name}: result {i} shares its memory with {name}")
            earlier[f"result {i}"] = result
        return results[0] if self.result_count == 1 else results

    def run(self, *given: Any) -> Results:
        # PyTorch has recorded the call by now, but the tensors still say that they need gradients.
        arguments = [x.detach() if torch.is_tensor(x) else x for x in self.complete(given)]
        results = self.allocate(*arguments)
        outs = _as_tuple(results)
        # A compiled graph runs without autocast, and an eager call must do the same.
        with torch._C._DisableAutocast():
            returned = _as_tuple(self.launch(*arguments, *outs))
        # PyTorch's own custom operators return their results, and here that would leave ours unset.
        arrays = [x for x in returned if isinstance(x, torch.Tensor | Array) and 0 not in x.shape]
        if arrays and not any(_lies_in(array, out) for array in arrays for out in outs):
            raise TypeError(
                f"{self.name}: `fn` returned an array of its own, but must write into the results "
                "that it is given, as with `out=`"
            )
        return results

    def check(self, tensors: Iterable[tuple[str, torch.Tensor]]) -> None:
        first = None
        for name, tensor in tensors:
            if tensor.layout != torch.strided:
                raise TypeError(
                    f"{self.name}: {name} is sparse ({tensor.layout}), and only dense tensors are "
                    "supported; use `.to_dense()`"
                )
            if tensor.dtype not in DTYPES:
                raise TypeError(f"{self.name}: {name} is {tensor.dtype}, which is not supported")
            first = first or (name, tensor.device)
            if tensor.device != first[1]:
                raise ValueError(
                    f"{self.name}: {name} is on {tensor.device}, but {first[0]} is on {first[1]}"
                )


def _as_tuple(values: Any) -> tuple[Any, ...]:
    return tuple(values) if isinstance(values, tuple | list) else (values,)


def _lies_in(array: torch.Tensor | Array, tensor: torch.Tensor) -> bool:
    address = array._address if isinstance(array, Array) else array.data_ptr()
    storage = tensor.untyped_storage()
    return bool(0 <= address - storage.data_ptr() < storage.nbytes())


# A library's registrations last as long as it does.
_guards: dict[str, torch.library.Library] = {}


def register(
    definition: Definition,
    backward: Callable[..., Any] | None,
    setup_context: Callable[..., None] | None,
) -> CustomOpDef:
    name = definition.name
    _guards.pop(name, None)  # A notebook defines an operator again each time that its cell runs.
    operator = torch.library.custom_op(
        name, definition.run, mutates_args=(), schema=definition.schema
    )
    # A compiled graph calls `launch` as it is then, so that is left out of what is hashed.
    without_launch = replace(definition, launch=lambda *arguments: None)
    operator.register_fake(_compile_cache.hashing(without_launch.allocate))
    operator.register_autograd(backward or _no_backward(name), setup_context=setup_context)
    _guards[name] = torch.library.Library(name.partition("::")[0], "FRAGMENT")
    for device in DEVICES.values():
        key = f"Autograd{device}"
        guard = _guarded(definition, torch.library.get_kernel(name, key))
        _guards[name].impl(name, guard, key, with_keyset=True)
    # Like a function, it is not copied with a module that holds it.
    operator.__deepcopy__ = lambda memo: operator
    _compile_cache.add(name, operator)
    return operator


def _no_backward(name: str) -> Callable[..., Any]:
    def refuse(context: object, *gradients: torch.Tensor) -> None:
        raise NotImplementedError(
            f"{name} has no gradient: give ferrokern.torch.op a `backward` for it"
        )

    return refuse


def _guarded(definition: Definition, autograd_kernel: Any) -> Callable[..., Any]:
    """PyTorch's own autograd kernel drops forward-mode tangents, which then read as zeros."""

    def guard(keys: object, *arguments: Any) -> Any:
        for name, tensor in definition.tensors(arguments).items():
            if forward_ad.unpack_dual(tensor).tangent is not None:
                raise NotImplementedError(
                    f"{definition.name}: {name} has a tangent, and forward-mode differentiation "
                    "(jvp, jacfwd) is not supported; use reverse mode"
                )
            if tensor.requires_grad and torch._C._functorch.is_gradtrackingtensor(tensor):
                raise NotImplementedError(
                    f"{definition.name}: {name} is being differentiated by torch.func (grad, vjp, "
                    "jacrev), which is not supported; use torch.autograd"
                )
        return autograd_kernel.call_boxed(keys, *arguments)

    return guard
