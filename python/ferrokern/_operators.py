"""The two functions that define an operator, for both `ferrokern.torch` and `ferrokern.jax`."""

import functools
import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self


@dataclass(frozen=True)
class Functions:
    """An operator's `outputs` and `fn`, whose parameters have been found to agree."""

    name: str
    allocating: inspect.Signature  # That of `outputs`, and so of the operator.
    launch: Callable[..., object]  # `fn`, with all of its arguments by position.
    launching: inspect.Signature

    @classmethod
    def of(cls, name: str, fn: Callable[..., object], outputs: Callable[..., object]) -> Self:
        allocating = _signature(name, "outputs", outputs)
        fn, launching = _by_position(name, fn)
        names = list(allocating.parameters)
        if not names or positional(allocating) != [*allocating.parameters.values()]:
            raise TypeError(
                f"{name}: `outputs` must name each parameter of the operator, with no `*` or `**`"
            )
        names_of_fn = [parameter.name for parameter in positional(launching)[: len(names)]]
        if names != names_of_fn and set(names) == set(names_of_fn):
            raise TypeError(
                f"{name}: `outputs` takes ({', '.join(names)}) and `fn` takes "
                f"({', '.join(names_of_fn)}), but both get the arguments in the same order"
            )
        return cls(name, allocating, fn, launching)

    @classmethod
    def of_fn(cls, name: str, fn: Callable[..., object]) -> Self:
        """Those of an operator that has no `outputs`, and so has the parameters of `fn`."""
        fn, launching = _by_position(name, fn)
        if any(it.kind == it.VAR_POSITIONAL for it in launching.parameters.values()):
            raise TypeError(f"{name}: `fn` has a `*`, so `outputs` must name the parameters")
        return cls(name, inspect.Signature(positional(launching)), fn, launching)

    def positions_of(self, mutates: Sequence[str]) -> list[int]:
        """The positions of the parameters that `mutates` names, in that order."""
        if isinstance(mutates, str):
            raise TypeError(f"{self.name}: `mutates` takes a list of names, such as [{mutates!r}]")
        names = list(self.allocating.parameters)
        for unknown in (name for name in mutates if name not in names):
            raise ValueError(
                f"{self.name}: `mutates` has {unknown!r}, but the call takes ({', '.join(names)})"
            )
        return [names.index(name) for name in dict.fromkeys(mutates)]


def _signature(name: str, role: str, function: Callable[..., object]) -> inspect.Signature:
    if not callable(function):
        raise TypeError(f"{name}: `{role}` must be a function, not {type(function).__name__}")
    try:
        return inspect.signature(function, eval_str=True)
    except (NameError, ValueError) as error:
        raise TypeError(
            f"{name}: the signature of `{role}` cannot be read ({error}); wrap it in a function"
        ) from None


def _by_position(
    name: str, fn: Callable[..., object]
) -> tuple[Callable[..., object], inspect.Signature]:
    """`fn` as a function that takes its remaining arguments by position, with its signature.

    Once a `partial` binds a parameter by name, all later ones can go only by name.
    """
    if not isinstance(fn, functools.partial) or not fn.keywords:
        return fn, _signature(name, "fn", fn)
    whole = _signature(name, "fn", functools.partial(fn.func, *fn.args))
    parameters = whole.parameters.values()
    keywords = [p.name for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)]
    unknown = [keyword for keyword in fn.keywords if keyword not in keywords]
    if unknown and not any(p.kind == p.VAR_KEYWORD for p in parameters):
        raise TypeError(
            f"{name}: the partial gives `{unknown[0]}`, but `fn` has no such keyword, only: "
            f"{', '.join(keywords)}"
        )
    remaining = whole.replace(parameters=[p for p in parameters if p.name not in fn.keywords])
    count = len(positional(_signature(name, "fn", fn)))
    later = [parameter.name for parameter in positional(remaining)[count:]]

    def launch(*arguments: object) -> object:
        rest = arguments[count:]
        return fn(*arguments[:count], **dict(zip(later[: len(rest)], rest, strict=True)))

    return launch if later else fn, remaining


def positional(signature: inspect.Signature) -> list[inspect.Parameter]:
    return [p for p in signature.parameters.values() if p.kind <= p.POSITIONAL_OR_KEYWORD]
