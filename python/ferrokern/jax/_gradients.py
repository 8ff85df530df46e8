"""A `backward` and a `setup_context` in PyTorch's style, as a `jax.custom_vjp`."""

from collections.abc import Callable
from typing import Any

import jax


class Context:
    """What `setup_context` leaves for `backward`. It takes any attributes."""

    saved_tensors: tuple[Any, ...] = ()

    def save_for_backward(self, *arrays: Any) -> None:
        self.saved_tensors = arrays


def _split(tree: Any) -> tuple[list[Any], Callable[[list[Any]], Any]]:
    """The leaves of `tree`, with None for all but JAX's arrays, and a function that puts them back.

    JAX would make a tracer of each number that it sees, and a kernel needs the numbers themselves.
    """
    leaves, structure = jax.tree.flatten(tree)
    others = [None if isinstance(leaf, jax.Array) else leaf for leaf in leaves]

    def join(arrays: list[Any]) -> Any:
        pairs = zip(arrays, others, strict=True)
        return structure.unflatten(array if other is None else other for array, other in pairs)

    return [leaf if isinstance(leaf, jax.Array) else None for leaf in leaves], join


def differentiable(
    name: str,
    forward: Callable[..., Any],
    backward: Callable[..., Any] | None,
    setup_context: Callable[..., None] | None,
) -> Callable[..., Any]:
    """`forward`, whose gradients come from `backward`."""

    def call(*given: Any) -> Any:
        splits = [_split(argument) for argument in given]

        def joined(arrays: tuple[list[Any], ...]) -> tuple[Any, ...]:
            return tuple(join(each) for (_, join), each in zip(splits, arrays, strict=True))

        def forward_pass(*arrays: list[Any]) -> tuple[Any, Any]:
            # Going through `primal` again lets the forward pass be differentiated a second time.
            output, context = primal(*arrays), Context()
            if setup_context is not None:
                setup_context(context, joined(arrays), output)
            saved, join = _split(vars(context))
            return output, jax.tree_util.Partial(join, saved)

        def backward_pass(saved: Callable[[], Any], gradient: Any) -> tuple[Any, ...]:
            if backward is None:
                raise NotImplementedError(f"{name} has no `backward`, so it has no gradient")
            context = Context()
            vars(context).update(saved())
            found = backward(context, *_as_tuple(gradient))
            found = (found,) if len(given) == 1 and not isinstance(found, tuple | list) else found
            if not isinstance(found, tuple | list) or len(found) != len(given):
                raise TypeError(
                    f"{name}: `backward` must return a gradient or None for each of the "
                    f"{len(given)} argument(s)"
                )
            return tuple(_like(each, it) for each, it in zip(found, given, strict=True))

        primal = jax.custom_vjp(lambda *arrays: forward(*joined(arrays)))
        primal.defvjp(forward_pass, backward_pass)
        return primal(*(arrays for arrays, _ in splits))

    return call


def _as_tuple(value: Any) -> tuple[Any, ...]:
    return value if isinstance(value, tuple) else (value,)


def _like(gradient: Any, argument: Any) -> list[Any] | None:
    """The gradient of `argument`, in the form that `_split` gives the argument itself."""
    if gradient is None or argument is None:
        return None
    leaves, structure = jax.tree.flatten(argument)
    pairs = zip(leaves, structure.flatten_up_to(gradient), strict=True)
    return [part if isinstance(leaf, jax.Array) else None for leaf, part in pairs]
