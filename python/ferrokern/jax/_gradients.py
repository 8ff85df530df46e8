"""A `backward` and a `setup_context` in PyTorch's style, as a `jax.custom_vjp`."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import jax

from ferrokern.jax._meshes import alike


class Context:
    """What `setup_context` leaves for `backward`. It takes any attributes."""

    saved_tensors: tuple[Any, ...] = ()

    def save_for_backward(self, *arrays: Any) -> None:
        self.saved_tensors = arrays


@dataclass(frozen=True, eq=False)
class _Untraced:
    """A pytree without its tracers.

    JAX would make a tracer of every leaf that it sees, and a kernel needs its numbers themselves.
    """

    structure: Any
    leaves: list[Any]  # It has None in the place of each tracer.

    @classmethod
    def split(cls, tree: Any) -> tuple[Self, list[Any]]:
        leaves, structure = jax.tree.flatten(tree)
        tracers = [leaf for leaf in leaves if isinstance(leaf, jax.core.Tracer)]
        rest = [None if isinstance(leaf, jax.core.Tracer) else leaf for leaf in leaves]
        return cls(structure, rest), tracers

    def join(self, tracers: list[Any]) -> Any:
        left = iter(tracers)
        return self.structure.unflatten(next(left) if it is None else it for it in self.leaves)

    def of_tracers(self, gradients: tuple[Any, ...]) -> list[Any]:
        """Of a tuple's gradients, those that belong to tracers. None stands for a whole item."""
        each: list[Any] = []
        for item, gradient in zip(self.structure.children(), gradients, strict=True):
            is_given = gradient is not None and item.num_leaves
            each += item.flatten_up_to(gradient) if is_given else [None] * item.num_leaves
        return [part for part, leaf in zip(each, self.leaves, strict=True) if leaf is None]


def differentiable(
    name: str,
    forward: Callable[..., Any],
    backward: Callable[..., Any] | None,
    setup_context: Callable[..., None] | None,
) -> Callable[..., Any]:
    """`forward`, whose gradients come from `backward`."""

    @functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
    def primal(untraced: _Untraced, tracers: list[Any]) -> Any:
        return forward(*untraced.join(tracers))

    def forward_pass(untraced: _Untraced, tracers: list[Any]) -> tuple[Any, Any]:
        # Going through `primal` again lets the forward pass be differentiated a second time.
        output, context = primal(untraced, tracers), Context()
        if setup_context is not None:
            setup_context(context, untraced.join(tracers), output)
        rest, saved = _Untraced.split(vars(context))
        return output, jax.tree_util.Partial(rest.join, saved)

    def backward_pass(untraced: _Untraced, saved: Callable[[], Any], gradient: Any) -> Any:
        if backward is None:
            raise NotImplementedError(f"{name} has no `backward`, so it has no gradient")
        context, count = Context(), len(untraced.structure.children())
        vars(context).update(saved())
        found = backward(context, *(gradient if isinstance(gradient, tuple) else [gradient]))
        found = tuple(found) if isinstance(found, tuple | list) else (found,)
        if len(found) != count:
            raise TypeError(
                f"{name}: `backward` must return a gradient or None for each of the {count} "
                f"argument(s), but returned {len(found)}"
            )
        return (untraced.of_tracers(found),)

    primal.defvjp(forward_pass, backward_pass)

    def call(*given: Any) -> Any:
        untraced, tracers = _Untraced.split(given)
        return primal(untraced, alike(tracers))

    return call
