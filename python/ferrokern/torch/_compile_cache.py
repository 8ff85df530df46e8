"""Keeps `torch.compile` from serving what it compiled for an earlier version of an operator.

PyTorch's caches know an operator only by its name, though what they keep holds its traced
`backward`, and the shapes and dtypes that its `outputs` gave. They do hash Inductor's settings, one
of which maps names to hashes for this purpose. So a hash of every operator's code goes there.
"""

import importlib
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch._guards import CompileContext, active_fake_mode
from torch.library import CustomOpDef

from ferrokern import _native
from ferrokern.torch._fingerprint import fingerprint

# This covers the built-in operators, and how every operator is registered.
OWN_CODE = [path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py"))]

_operators: dict[str, CustomOpDef] = {}
# The compilation that the hash was last computed for, if there has been one.
_hashed_for: weakref.ref[object] | None = None


def add(name: str, operator: CustomOpDef) -> None:
    """Has the operator's code count from now on, in place of any earlier one of that name."""
    if name in _operators and _hashed_for is not None:
        # What was compiled in this process has the old definition built in.
        torch.compiler.reset()
    _operators[name] = operator


def hashing(allocate: Callable[..., Any]) -> Callable[..., Any]:
    """`allocate` as a fake kernel, which PyTorch calls when it traces and before it asks a cache.

    The hash is computed then, since `backward` may call functions that are defined after it.
    """

    def fake_kernel(*arguments: Any) -> Any:
        _update_hash()
        return allocate(*arguments)

    return fake_kernel


def _update_hash() -> None:
    global _hashed_for
    compilation = CompileContext.try_get() or active_fake_mode()
    if compilation is None or (_hashed_for is not None and _hashed_for() is compilation):
        return
    # One hash serves for all, since one operator's `backward` can call any other by its name.
    code = [_native.__version__, OWN_CODE, sorted(_operators.items())]
    digest = fingerprint(code, {CustomOpDef: _traced_parts})
    settings = importlib.import_module("torch._inductor.config")
    # PyTorch keeps a copy of its settings for the keys, and only an assignment refreshes that.
    hashes = {**settings.unsafe_marked_cacheable_functions, "ferrokern.torch": digest}
    settings.unsafe_marked_cacheable_functions = hashes  # type: ignore[attr-defined]
    _hashed_for = weakref.ref(compilation)


def _traced_parts(operator: CustomOpDef) -> list[object]:
    return [
        operator._qualname,
        operator._schema,
        operator._abstract_fn,
        operator._backward_fn,
        operator._setup_context_fn,
        operator._vmap_fn,
        # Releases of PyTorch keep what `register_autocast` was given under different names.
        {name: value for name, value in vars(operator).items() if "autocast" in name},
    ]
