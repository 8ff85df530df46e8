"""`add`, `sum` and `matmul`, with PyTorch's shapes and dtypes. Each backward calls these again."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.fx.experimental.symbolic_shapes import guard_or_false

from ferrokern import _native
from ferrokern.torch._operator import DEVICES, Definition, Parameter, register

_A, _B = Parameter("a", "Tensor"), Parameter("b", "Tensor")


def converted(x: Tensor, dtype: torch.dtype) -> Tensor:
    """Operands get the result's dtype first, since PyTorch and NumPy promote differently."""
    if x.dtype == dtype:
        return x
    result = torch.empty_like(x, dtype=dtype)
    _native.assign(result, x)
    return result


def _broadcast(name: str, a: Tensor, b: Tensor, own_axes: int = 0) -> tuple[int, ...]:
    try:
        return tuple(
            torch.broadcast_shapes(*(x.shape[: max(x.ndim - own_axes, 0)] for x in (a, b)))
        )
    except RuntimeError:
        raise ValueError(
            f"ferrokern::{name}: `a` has shape {tuple(a.shape)} and `b` has shape "
            f"{tuple(b.shape)}, which could not be broadcast together"
        ) from None


def _is_one(size: int) -> bool:
    """`torch.compile` cannot ask this of a size that depends on data, and never broadcasts one."""
    return bool(guard_or_false(size == 1))


def unbroadcast(gradient: Tensor, shape: Sequence[int]) -> Tensor:
    """Sums over the axes along which an operand of `shape` was repeated."""
    new = gradient.ndim - len(shape)
    repeated = [
        i for i, n in enumerate(shape, new) if _is_one(n) and not _is_one(gradient.shape[i])
    ]
    axes = [*range(new), *repeated]
    return sum(gradient, axes, True).view(shape) if axes else gradient


def _add_outputs(a: Tensor, b: Tensor) -> Tensor:
    return a.new_empty(_broadcast("add", a, b), dtype=torch.result_type(a, b))


def _add_launch(a: Tensor, b: Tensor, out: Tensor) -> None:
    _native.add(converted(a, out.dtype), converted(b, out.dtype), out=out)


def _add_setup(ctx: Any, inputs: tuple[Tensor, Tensor], output: Tensor) -> None:
    ctx.shapes = [x.shape for x in inputs]


def _add_backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
    pairs = zip(ctx.shapes, ctx.needs_input_grad, strict=True)
    return tuple(unbroadcast(gradient, shape) if is_needed else None for shape, is_needed in pairs)


add = register(
    Definition("ferrokern::add", [_A, _B], 1, _add_outputs, _add_launch, takes_any_dtype=False),
    _add_backward,
    _add_setup,
)
add.__doc__ = "add(a, b): `torch.add` of two tensors."


def _axes(x: Tensor, dim: Sequence[int] | None) -> tuple[int, ...]:
    """As in PyTorch, an empty list is every axis, and a scalar counts as a vector."""
    rank = max(x.ndim, 1)
    if not all(-rank <= axis < rank for axis in dim or ()):
        raise IndexError(f"ferrokern::sum: `dim` is {dim}, but `x` has {x.ndim} axes")
    axes = [axis % rank for axis in dim or range(rank)]
    if len(set(axes)) < len(axes):
        raise ValueError(f"ferrokern::sum: `dim` is {dim}, which names an axis twice")
    return tuple(axes) if x.ndim else ()


def _reduced(x: Tensor, dim: Sequence[int] | None, keepdim: bool) -> list[int]:
    axes = _axes(x, dim)
    return [1 if i in axes else n for i, n in enumerate(x.shape) if keepdim or i not in axes]


def _sum_outputs(x: Tensor, dim: Sequence[int] | None, keepdim: bool) -> Tensor:
    dtype = x.dtype if x.is_floating_point() else torch.int64
    return x.new_empty(_reduced(x, dim, keepdim), dtype=dtype)


def _sum_launch(x: Tensor, dim: Sequence[int] | None, keepdim: bool, out: Tensor) -> None:
    _native.sum(x, _axes(x, dim), keepdims=keepdim, out=out)


def _sum_setup(ctx: Any, inputs: tuple[Tensor, Sequence[int] | None, bool], output: Tensor) -> None:
    x, dim, _ = inputs
    ctx.shape, ctx.kept_shape = x.shape, _reduced(x, dim, keepdim=True)


def _sum_backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
    return gradient.view(ctx.kept_shape).expand(ctx.shape), None, None


_SUM_PARAMETERS = [
    Parameter("x", "Tensor"),
    Parameter("dim", "int[1]?", None),
    Parameter("keepdim", "bool", False),
]
sum = register(
    Definition(
        "ferrokern::sum", _SUM_PARAMETERS, 1, _sum_outputs, _sum_launch, takes_any_dtype=False
    ),
    _sum_backward,
    _sum_setup,
)
sum.__doc__ = "sum(x, dim=None, keepdim=False): `torch.sum`."


def product_shape(name: str, a: Tensor, b: Tensor) -> tuple[int, ...]:
    if a.ndim == 0 or b.ndim == 0 or a.shape[-1] != b.shape[-min(b.ndim, 2)]:
        raise ValueError(
            f"ferrokern::{name}: `a` has shape {tuple(a.shape)} and `b` has shape "
            f"{tuple(b.shape)}, which cannot be multiplied"
        )
    rows, columns = a.shape[-2:-1], b.shape[-1:] if b.ndim > 1 else ()
    return (*_broadcast(name, a, b, own_axes=2), *rows, *columns)


def _matmul_outputs(a: Tensor, b: Tensor, precision: str | None) -> Tensor:
    return a.new_empty(product_shape("matmul", a, b), dtype=torch.promote_types(a.dtype, b.dtype))


def _matmul_launch(a: Tensor, b: Tensor, precision: Any, out: Tensor) -> None:
    _native.matmul(converted(a, out.dtype), converted(b, out.dtype), out=out, precision=precision)


def matmul_setup(ctx: Any, inputs: tuple[Tensor, Tensor, str | None], output: Tensor) -> None:
    a, b, ctx.precision = inputs
    ctx.shapes = [a.shape, b.shape]
    ctx.by_columns = [
        x.ndim == 2 and _is_one(x.stride(0)) and not _is_one(x.stride(1)) for x in (a, b)
    ]
    # Each gradient needs only the other operand.
    ctx.save_for_backward(a if b.requires_grad else None, b if a.requires_grad else None)


def matmul_backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, Tensor | None, None]:
    (a, b), (a_shape, b_shape) = ctx.saved_tensors, ctx.shapes
    # A vector on the left is one row, and on the right one column.
    if len(b_shape) == 1:
        b_shape, gradient = (*b_shape, 1), gradient.unsqueeze(-1)
    if len(a_shape) == 1:
        a_shape, gradient = (1, *a_shape), gradient.unsqueeze(-2)

    def product(left: Tensor, right: Tensor, operand: int, shape: Sequence[int]) -> Tensor:
        # Autograd would copy a gradient whose layout is not its weight's.
        if ctx.by_columns[operand]:
            result = matmul(right.mT, left.mT, ctx.precision).mT
        else:
            result = matmul(left, right, ctx.precision)
        return unbroadcast(result, shape).view(ctx.shapes[operand])

    for_a = for_b = None
    if ctx.needs_input_grad[0]:
        for_a = product(gradient, b.view(b_shape).mT, 0, a_shape)
    if ctx.needs_input_grad[1]:
        a = a.view(a_shape)
        if len(b_shape) == 2:  # One long product, where a stack would give a matrix for each.
            rows = math.prod(a_shape[:-1])
            a, gradient = a.reshape(rows, a_shape[-1]), gradient.reshape(rows, b_shape[-1])
        for_b = product(a.mT, gradient, 1, b_shape)
    return for_a, for_b, None


_MATMUL_PARAMETERS = [_A, _B, Parameter("precision", "str?", None)]
matmul = register(
    Definition(
        "ferrokern::matmul",
        _MATMUL_PARAMETERS,
        1,
        _matmul_outputs,
        _matmul_launch,
        takes_any_dtype=False,
    ),
    matmul_backward,
    matmul_setup,
)
matmul.__doc__ = "matmul(a, b, precision=None): `torch.matmul`, with `fk.matmul`'s `precision`."


def _autocast(x: Any, dtype: torch.dtype) -> Any:
    """`x` as autocast gives it to an operator that runs in `dtype`."""
    is_eligible = torch.is_tensor(x) and x.is_floating_point() and x.dtype != torch.float64
    return x.to(dtype) if is_eligible else x


def _casting(operator: Any, device: str, dtype: torch.dtype | None) -> Callable[..., Any]:
    """`register_autocast` takes a fixed dtype. Without one, this takes that of the region."""

    def run(*arguments: Any) -> Any:
        chosen = dtype or torch.get_autocast_dtype(device)
        with torch.autocast(device, enabled=False):
            return operator(*(_autocast(argument, chosen) for argument in arguments))

    return run


def autocast_like_matmul(name: str, operator: Any) -> None:
    """Under autocast, the operator then gets its tensors in the region's dtype."""
    for device, key in DEVICES.items():
        _AUTOCAST.impl(name, _casting(operator, device, None), f"Autocast{key}")


# The rules are those of PyTorch's own operators.
_AUTOCAST = torch.library.Library("ferrokern", "FRAGMENT")
_AUTOCAST.impl("sum", _casting(sum, "cuda", torch.float32), "AutocastCUDA")
autocast_like_matmul("matmul", matmul)
