"""A hash of Python code and of all that it can reach, which is the same in every process.

A function counts with its bytecode, its defaults, its closure and the globals that it names, and
those count in the same way. File names, line numbers and comments do not count.
"""

import contextlib
import dis
import hashlib
import os
import sys
import types
import weakref
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import torch

# Their code counts by name alone, like the standard library, as it changes only with a release.
_LIBRARIES = {"ferrokern", "numpy", "torch"}
_PLAIN: tuple[type, ...]
_PLAIN = (types.NoneType, bool, int, float, complex, str, bytes, types.EllipsisType, torch.dtype)
# These change with the place of a class in its file, or as the class is used.
_BOOKKEEPING = {"__dict__", "__weakref__", "__firstlineno__", "__slotnames__", "_abc_impl"}

Parts = Callable[[Any], list[object]]


def fingerprint(root: object, parts_by_type: Mapping[type, Parts]) -> str:
    """`parts_by_type` says what counts of certain objects, in place of their whole state."""
    return _Walk(parts_by_type).hash(root)


class _Walk:
    def __init__(self, parts_by_type: Mapping[type, Parts]) -> None:
        self.parts_by_type = parts_by_type
        # Each object stays here with its number, so that no later one can have its id.
        self.seen: dict[int, tuple[int, object]] = {}
        # Of a module, only those attributes count whose names occur in the code.
        self.names: set[str] = set()
        self.unread: list[dict[str, object]] = []

    def hash(self, root: object) -> str:
        digest, queue = hashlib.sha256(), deque([root])
        while queue:
            value = queue.popleft()
            if type(value) in _PLAIN:
                digest.update(_encoded(value))
            elif id(value) in self.seen:
                digest.update(f"again {self.seen[id(value)][0]};".encode())
            else:
                self.seen[id(value)] = len(self.seen), value
                parts = self.parts(value)
                digest.update(f"{type(value).__qualname__} of {len(parts)};".encode())
                queue.extend(parts)
            if not queue:
                queue.extend(self.named_attributes())
        return digest.hexdigest()

    def named_attributes(self) -> Iterator[object]:
        for attributes in self.unread:
            for name in sorted(self.names & attributes.keys()):
                yield from (name, attributes.pop(name))

    def parts(self, value: Any) -> list[object]:
        kind = type(value)
        for special, parts in self.parts_by_type.items():
            if issubclass(kind, special):
                return parts(value)
        if kind in (tuple, list):
            return [*value]
        if kind in (set, frozenset):
            return [*sorted(value, key=repr)]
        if kind in (dict, types.MappingProxyType):
            return [part for item in list(value.items()) for part in item]
        if kind is types.FunctionType:
            return self.function_parts(value)
        if kind is types.CodeType:
            shape = value.co_argcount, value.co_kwonlyargcount, value.co_flags, value.co_varnames
            return [value.co_code, value.co_exceptiontable, value.co_names, value.co_consts, *shape]
        if kind in (types.MethodType, staticmethod, classmethod):
            return [value.__func__, getattr(value, "__self__", None)]
        if kind is property:
            return [value.fget]
        if kind is weakref.ref:
            return [value()]
        if issubclass(kind, types.ModuleType):
            if not _is_library(value.__name__):
                self.unread.append(dict(vars(value)))
            return [value.__name__]
        if issubclass(kind, type):
            if _is_library(value.__module__):
                return [value.__module__, value.__qualname__]
            members = {name: it for name, it in vars(value).items() if name not in _BOOKKEEPING}
            return [value.__qualname__, value.__bases__, members]
        if issubclass(kind, torch.Tensor):
            return _tensor_parts(value)
        return _state(value)

    def function_parts(self, function: types.FunctionType) -> list[object]:
        # Even a library's function may hold the user's, as a decorator's wrapper does.
        parts: list[object] = [function.__qualname__, function.__dict__.get("__wrapped__")]
        for cell in function.__closure__ or ():
            with contextlib.suppress(ValueError):  # The variable has no value yet.
                parts.append(cell.cell_contents)
        namespace = function.__globals__
        if _is_library(namespace.get("__name__")):
            return [*parts, namespace["__name__"]]
        parts += [function.__code__, function.__defaults__, function.__kwdefaults__, vars(function)]
        for code in _nested(function.__code__):
            # A string may name an attribute for `getattr`, or an environment variable.
            strings = [constant for constant in code.co_consts if isinstance(constant, str)]
            self.names.update(code.co_names, strings)
            parts += [os.environ.get(string) for string in strings if string.isidentifier()]
            parts += _named_globals(code, namespace)
        return parts


def _is_library(module: object) -> bool:
    if not isinstance(module, str):
        return False
    package = module.partition(".")[0]
    if package not in sys.stdlib_module_names:
        return package in _LIBRARIES
    # The user's own module may have the name of a standard one, such as `statistics`.
    file = getattr(sys.modules.get(package), "__file__", None)
    return file is None or file.startswith(os.path.dirname(os.__file__))


def _encoded(value: object) -> bytes:
    text = value if isinstance(value, bytes) else ascii(value).encode()
    return f"{type(value).__name__} {len(text)};".encode() + text


def _nested(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _nested(constant)


def _named_globals(code: types.CodeType, namespace: dict[str, Any]) -> Iterator[object]:
    """The global variables that `code` reads, and the modules that it imports."""
    steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
    for position, step in enumerate(steps):
        if step.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
            yield namespace.get(step.argval)
        elif step.opname == "IMPORT_NAME":
            # An installed package may have many optional imports, such as whole frameworks.
            if "site-packages" in code.co_filename or "dist-packages" in code.co_filename:
                yield sys.modules.get(step.argval)
                continue
            level, names = (earlier.argval for earlier in steps[position - 2 : position])
            with contextlib.suppress(ImportError):
                yield __import__(step.argval, namespace, None, names, level)


def _tensor_parts(tensor: torch.Tensor) -> list[object]:
    parts: list[object] = [tensor.dtype, str(tensor.shape), str(tensor.device)]
    is_plain = type(tensor).__torch_dispatch__ is torch.Tensor.__torch_dispatch__
    if is_plain and tensor.layout == torch.strided and not tensor.is_meta:
        # The compiler's modes would give fake copies, and record the making of them.
        with torch.utils._python_dispatch._disable_current_modes():
            values = tensor.detach().cpu().resolve_conj().resolve_neg().flatten().contiguous()
            parts.append(hashlib.sha256(values.view(torch.uint8).numpy()).digest())
    return parts


def _state(value: Any) -> list[object]:
    """What `pickle` would save of it, or else its attributes."""
    try:
        saved = value.__reduce_ex__(4)
    except Exception:  # An object may refuse to be pickled with any error that it likes.
        return [type(value), getattr(value, "__dict__", None)]
    if isinstance(saved, str):  # It is pickled by its name, like a function with `functools.cache`.
        return [saved, type(value), getattr(value, "__dict__", None)]
    return [type(value), *([*part] if isinstance(part, Iterator) else part for part in saved)]
