"""What `torch.compile` traces in place of a call of a kernel.

The call is split into its tensors, its numbers, and its form, which is all the rest. Each form of
call gets an operator, which mutates the tensors that the kernel's signature says it may write.
Dynamo interprets `trace` and `_split`, so they keep to the Python that it understands.
"""

import collections
import dataclasses
import functools
import hashlib
from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

import torch
from torch.fx.experimental.symbolic_shapes import guard_or_true, guard_scalar

from ferrokern import _kernels, _native
from ferrokern.torch._compile_cache import OWN_CODE
from ferrokern.torch._operator import Definition, Parameter, no_outputs, register_kernels

# A kind of value, and what `_join` needs to make it again. Dynamo holds such tuples as constants.
Form: TypeAlias = tuple[Any, ...]


def _graph_break(reason: str) -> Any:
    """A function that ends the graph and makes the call eagerly. `fullgraph` shows the reason."""

    def launch(kernel: _kernels.Kernel, arguments: Any, keywords: Any) -> None:
        _native.Launcher.__call__(kernel, *arguments, **keywords)

    return torch.compiler.disable(launch, reason=reason)


_OTHER_ARGUMENT = _graph_break(
    "in a graph, a ferrokern kernel takes only Python's values and tensors on one device, and no "
    "NumPy array, fk.Array or stream"
)
_GRADIENT = _graph_break(
    "a ferrokern kernel got a tensor that requires gradients, and they would not flow through it; "
    "use ferrokern.torch.op or a torch.autograd.Function, or make the call under torch.no_grad()"
)
_NO_WRITE = _graph_break("a ferrokern kernel that writes no tensor would be dropped from a graph")
_EXPORT = _graph_break("an exported program needs a kernel as an operator; use ferrokern.torch.op")


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _is_exporting() -> bool:
    """Where the Dynamo of PyTorch 2.11 traces this question, it always answers yes."""
    return bool(torch.compiler.is_exporting())


def trace(kernel: _kernels.Kernel, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    if _is_exporting():
        return _EXPORT(kernel, arguments, keywords)
    tensors, forms = [], []
    numbers: list[float] = []
    # Each argument goes with its position or its keyword.
    for place, value in [*enumerate(arguments), *keywords.items()]:
        if isinstance(value, torch.Tensor):
            if value.requires_grad and torch.is_grad_enabled():
                return _GRADIENT(kernel, arguments, keywords)
            tensors.append(value)
            forms.append((place, ("tensor",)))
        elif (form := _split(value, numbers)) is not None:
            forms.append((place, form))
        else:
            return _OTHER_ARGUMENT(kernel, arguments, keywords)
    # With `device=`, an eager call copies CPU tensors to the GPU that the others are on.
    if any(tensor.device != tensors[0].device for tensor in tensors):
        return _OTHER_ARGUMENT(kernel, arguments, keywords)
    name = _operator_name(kernel._key, tuple(forms))
    if not name:
        return _NO_WRITE(kernel, arguments, keywords)
    return getattr(torch.ops.ferrokern, name)(numbers, *tensors)


def _split(value: Any, numbers: list[float]) -> Form | None:
    """The form of a value, if it has one. Its numbers, which may be symbolic, go to `numbers`."""
    if value is None or isinstance(value, (str, bytes, complex)):
        return "constant", value
    if isinstance(value, bool):
        return "constant", True if value else False  # noqa: SIM210, for `bool` stays symbolic.
    if isinstance(value, int):
        value = int(value)  # Dynamo cannot compare an `IntEnum`.
        # An operator's integers have 64 bits and a sign.
        if not (guard_or_true(value >= -(2**63)) and guard_or_true(value < 2**63)):
            return "constant", guard_scalar(value)
    if isinstance(value, (int, float)):
        numbers.append(value)
        return ("number",)
    if isinstance(value, dict):
        kind, names, items = "dict", tuple(value), list(value.values())
    elif isinstance(value, (tuple, list)):
        kind = "tuple" if isinstance(value, tuple) else "list"
        names, items = getattr(value, "_fields", ()), list(value)
    elif dataclasses.is_dataclass(value):
        kind, names = "dict", tuple(field.name for field in dataclasses.fields(value))
        items = [getattr(value, name) for name in names]
    else:
        return None
    parts = tuple(_split(item, numbers) for item in items)
    return None if any(part is None for part in parts) else (kind, names, parts)


def _join(form: Form, sources: dict[str, Iterator[Any]]) -> Any:
    """The value that had this form. Its tensors and numbers come from `sources`."""
    kind = form[0]
    if kind in sources:
        return next(sources[kind])
    if kind == "constant":
        return form[1]
    names, items = form[1], [_join(part, sources) for part in form[2]]
    if kind == "dict":
        return dict(zip(names, items, strict=True))
    if kind == "list":
        return items
    return _named_tuple(names)(*items) if names else tuple(items)


@functools.cache
def _named_tuple(names: tuple[str, ...]) -> Any:
    return collections.namedtuple("tuple", names)


_defined: set[str] = set()


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _operator_name(key: str, forms: tuple[tuple[int | str, Form], ...]) -> str:
    """Defines the operator for calls of this form. The name is empty if they write no tensor."""
    kernel = _kernels.BY_KEY[key]
    parameters = [Parameter("numbers", "Scalar[]")]
    written = [(i, it.name) for i, it in enumerate(kernel._native.instances[0]) if it.is_written]
    for place in (place for place, form in forms if form == ("tensor",)):
        is_written = any(place in places for places in written)
        parameters.append(Parameter(f"tensor_{len(parameters)}", "Tensor", is_mutated=is_written))
    if not any(parameter.is_mutated for parameter in parameters):
        return ""
    # PyTorch's caches know an operator only by its name, so that must settle how it is traced.
    digest = hashlib.sha256(b"".join([*OWN_CODE, repr((key, forms, parameters)).encode()]))
    name = f"kernel_{kernel.__name__}_{digest.hexdigest()[:16]}"
    if name not in _defined:
        launch = functools.partial(_launch, kernel, forms)
        register_kernels(Definition(f"ferrokern::{name}", parameters, 0, no_outputs, launch))
        _defined.add(name)
    return name


def _launch(
    kernel: _kernels.Kernel,
    forms: Sequence[tuple[int | str, Form]],
    numbers: Sequence[float],
    *tensors: torch.Tensor,
) -> None:
    sources = {"number": iter(numbers), "tensor": iter(tensors)}
    values = [(place, _join(form, sources)) for place, form in forms]
    keywords = {place: value for place, value in values if isinstance(place, str)}
    kernel(*(value for place, value in values if isinstance(place, int)), **keywords)
