"""A user's kernels as a JAX function, with the arguments of `ferrokern.torch.op`."""

from collections.abc import Callable, Sequence
from typing import Any

import jax

from ferrokern._operators import Functions
from ferrokern.jax._buffer import Buffer
from ferrokern.jax._gradients import differentiable


def op(
    name: str,
    fn: Callable[..., object],
    *,
    outputs: Callable[..., Any] | None = None,
    mutates: Sequence[str] = (),
    backward: Callable[..., Any] | None = None,
    setup_context: Callable[..., None] | None = None,
) -> Callable[..., Any]:
    """Make kernels into a function of JAX arrays, which errors and profiles call `name`.

    `outputs(*args)` describes each result by a `jax.ShapeDtypeStruct`, or by an array of its first
    values. `fn(*args, *outs)` fills them; it may be a kernel itself. It may also write the
    arguments that `mutates` names, whose new values are returned after the results.

    `backward(ctx, *gradients)` returns a gradient or None for each argument. It gets the `ctx` that
    `setup_context(ctx, inputs, output)` has filled. The function has the parameters of `outputs`,
    or else of `fn`.
    """
    if setup_context is not None and backward is None:
        raise ValueError(f"{name}: there is a `setup_context`, but no `backward`")
    functions = Functions.of_fn(name, fn) if outputs is None else Functions.of(name, fn, outputs)
    signature = functions.allocating
    mutated = functions.positions_of(mutates)

    def forward(*given: Any) -> Any:
        described = None if outputs is None else outputs(*given)
        starts = described if isinstance(described, tuple | list) else [described]
        starts = [] if described is None else starts
        if not (starts or mutated):
            raise TypeError(f"{name}: it needs a result from `outputs`, or a name in `mutates`")
        outs = [_buffer(name, "each result of `outputs`", start) for start in starts]
        arguments = list(given)
        for i in (i for i in mutated if given[i] is not None):
            arguments[i] = _buffer(name, f"`{[*signature.parameters][i]}`", given[i])
        with jax.named_scope(name):
            returned = functions.launch(*arguments, *outs)
        if any(isinstance(it, jax.Array) for it in jax.tree.leaves(returned)):
            raise TypeError(f"{name}: `fn` must fill the results that it gets, not return new ones")
        try:
            results = [it and it.value for it in (*outs, *(arguments[i] for i in mutated))]
        except ValueError as error:
            raise ValueError(f"{name}: {error}") from None
        return results[0] if len(results) == 1 else tuple(results)

    run = differentiable(name, forward, backward, setup_context)

    def call(*arguments: Any, **keywords: Any) -> Any:
        try:
            bound = signature.bind(*arguments, **keywords)
        except TypeError as error:
            raise TypeError(f"{name}: {error}") from None
        bound.apply_defaults()
        return run(*bound.args)

    vars(call)["__signature__"] = signature
    call.__name__ = call.__qualname__ = name
    return call


def _buffer(name: str, role: str, start: Any) -> Buffer:
    try:
        return Buffer(start)
    except TypeError as error:
        raise TypeError(f"{name}: for {role}, {error}") from None
