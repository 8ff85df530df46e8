"""A user's kernels as an operator, whose schema comes from the user's functions."""

import dataclasses
import functools
import inspect
import math
import re
import types
import typing
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.library import CustomOpDef

from ferrokern._kernels import RustType
from ferrokern._operators import Functions, positional
from ferrokern._structs import number_type
from ferrokern.torch._operator import Definition, Parameter, no_outputs, register

_EMPTY = inspect.Parameter.empty
_TYPES = {
    torch.Tensor: "Tensor",
    bool: "bool",
    int: "SymInt",
    float: "float",
    str: "str",
    torch.dtype: "ScalarType",
}


def op(
    name: str,
    fn: Callable[..., object],
    *,
    outputs: Callable[..., torch.Tensor | Sequence[torch.Tensor] | None] | None = None,
    mutates: Sequence[str] = (),
    backward: Callable[..., Any] | None = None,
    setup_context: Callable[..., None] | None = None,
) -> CustomOpDef:
    """Register kernels as the PyTorch operator `name`, which is "namespace::name".

    `outputs(*args)` allocates the results, and is also what `torch.compile` traces.
    `fn(*args, *outs)` fills them, and may be a kernel itself. It leaves the arguments as they are,
    except those that `mutates` names. An operator that has some needs no `outputs`, and cannot have
    a `backward`.
    `backward(ctx, *gradients)` and `setup_context(ctx, inputs, output)` are as for
    `torch.library.register_autograd`, so a backward kernel is an operator of its own.

    The operator has the parameters of `outputs`, or else of `fn`. Each is a tensor, unless an
    annotation on either function, a default value or the kernel's signature says otherwise.
    """
    if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z_]\w*::[A-Za-z_]\w*", name, re.ASCII):
        raise ValueError(f"`name` must have the form 'namespace::name', and is {name!r}")
    if name.startswith("ferrokern::"):
        raise ValueError(f"`name` is {name!r}, but the namespace 'ferrokern' is ferrokern's own")
    if setup_context is not None and backward is None:
        raise ValueError(f"{name}: there is a `setup_context`, but no `backward`")
    if mutates and backward is not None:
        raise ValueError(
            f"{name}: PyTorch allows no `backward` for an operator that changes its arguments; "
            "call the operator in a torch.autograd.Function"
        )
    if outputs is None and not mutates:
        raise TypeError(f"{name}: give `outputs`, or `mutates` for an operator without results")
    functions = Functions.of_fn(name, fn) if outputs is None else Functions.of(name, fn, outputs)
    allocating, launching = functions.allocating, functions.launching
    inputs_of_fn = positional(launching)[: len(allocating.parameters)]
    hints = [_hint(parameter) for parameter in inputs_of_fn]
    parameters = [
        _parameter(name, parameter, hints[i] if i < len(hints) else _EMPTY)
        for i, parameter in enumerate(allocating.parameters.values())
    ]
    if mutates:
        parameters = _with_mutations(
            name, parameters, functions.positions_of(mutates), inputs_of_fn
        )
    count = _result_count(name, allocating, launching, least=0 if mutates else 1) if outputs else 0
    definition = Definition(name, parameters, count, outputs or no_outputs, functions.launch)
    gradient = {"backward": backward, "setup_context": setup_context}
    again = functools.partial(op, name, fn, outputs=outputs, mutates=mutates, **gradient)
    return register(definition, backward, setup_context, again)


op.__module__ = "ferrokern.torch"  # Pickles store this name, so it must be the public one.


def _with_mutations(
    name: str,
    parameters: Sequence[Parameter],
    mutated: Sequence[int],
    inputs_of_fn: Sequence[inspect.Parameter],
) -> list[Parameter]:
    for parameter in (parameters[i] for i in mutated):
        if not parameter.type.startswith("Tensor"):
            raise TypeError(f"{name}: `{parameter.name}` is in `mutates`, but is not a tensor")
        # PyTorch 2.11 raises an IndexError where it looks for such an argument that was left out.
        if parameter.default is not ...:
            raise TypeError(f"{name}: `{parameter.name}` is in `mutates`, so it takes no default")
    for i, of_fn in enumerate(inputs_of_fn):
        of_kernel = of_fn.annotation.parameter if isinstance(of_fn.annotation, RustType) else None
        if of_kernel and of_kernel.is_written and i not in mutated:
            raise ValueError(
                f"{name}: the kernel may write `{parameters[i].name}`, so `mutates` must name it"
            )
    return [dataclasses.replace(it, is_mutated=i in mutated) for i, it in enumerate(parameters)]


def _hint(parameter: inspect.Parameter) -> object:
    if not isinstance(parameter.annotation, RustType):
        return parameter.annotation
    of_kernel = parameter.annotation.parameter
    if of_kernel is None:
        return _EMPTY
    if of_kernel.is_optional:
        return torch.Tensor | None
    if of_kernel.layout and of_kernel.is_by_value and not of_kernel.lengths:
        return number_type(of_kernel.layout) or _EMPTY
    return of_kernel.number_type or _EMPTY


def _parameter(name: str, parameter: inspect.Parameter, hint_of_fn: object) -> Parameter:
    default = parameter.default
    hint = _hint(parameter) if parameter.annotation is not _EMPTY else hint_of_fn
    if hint is _EMPTY:
        hint = torch.Tensor if default is _EMPTY or default is None else type(default)
    kind = _schema_type(hint)
    if kind is None:
        raise TypeError(
            f"{name}: `{parameter.name}` is {hint}, but an operator takes only tensors, bool, int, "
            "float, str, dtypes and lists of numbers, or None for any of them"
        )
    is_finite = isinstance(default, float) and math.isfinite(default)
    if not (is_finite or isinstance(default, int | str | None) or default is _EMPTY):
        raise TypeError(
            f"{name}: the default of `{parameter.name}` must be a finite number, a str or None"
        )
    if default is None and not kind.endswith("?"):
        kind += "?"
    return Parameter(parameter.name, kind, ... if default is _EMPTY else default)


def _schema_type(hint: Any) -> str | None:
    origin = typing.get_origin(hint)
    if origin is None:
        return _TYPES.get(hint)
    inner = {part for part in typing.get_args(hint) if part not in (types.NoneType, ...)}
    if len(inner) != 1 or (kind := _schema_type(*inner)) is None:
        return None
    if origin in (typing.Union, types.UnionType):
        return f"{kind}?"
    return f"{kind}[]" if origin in (list, tuple, Sequence) and inner <= {int, float} else None


def _result_count(
    name: str, allocating: inspect.Signature, launching: inspect.Signature, least: int
) -> int:
    returned = allocating.return_annotation
    if returned is None and least == 0:
        return 0
    if returned is torch.Tensor:
        return 1
    if typing.get_origin(returned) is tuple and ... not in typing.get_args(returned):
        return len(typing.get_args(returned))
    further = positional(launching)[len(allocating.parameters) :]
    count = sum(parameter.default is _EMPTY for parameter in further)
    if count < least or any(p.kind == p.VAR_POSITIONAL for p in launching.parameters.values()):
        raise TypeError(
            f"{name}: `fn` must take the {len(allocating.parameters)} argument(s) of `outputs` and "
            "then each result; or annotate `outputs` as returning a Tensor or a tuple of them"
        )
    return count
