"""Loads users' kernels, and presents each as a Python function."""

import inspect
import itertools
import json
import keyword
import os
import types
import warnings
import weakref
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Self, TypeAlias

from ferrokern import _native
from ferrokern._pickle_format import FORMAT, check_format, restorer

Dependencies: TypeAlias = Mapping[str, str | Mapping[str, Any]]


class RustType(str):
    """An annotation that prints without quotes. That of a parameter also says what it takes."""

    parameter: _native.Parameter | None = None

    def __repr__(self) -> str:
        return str(self)


class Kernel(_native.Launcher):
    """A Rust kernel. Calling it checks the arguments and queues it; see `fk.load`.

    A call takes the Rust function's parameters by position or by name, and its generic constants as
    keywords. The keywords `grid`, `block`, `shared_bytes`, `stream` and `device` set up the launch.
    `help(kernel)` shows the kernel's own signature.
    """

    def __new__(cls, module: "Module", native: _native.Kernel) -> Self:
        return super().__new__(cls, native)

    def __init__(self, module: "Module", native: _native.Kernel) -> None:
        self._module, self._native = module, native
        self.__name__ = self.__qualname__ = native.name
        self.__module__ = module.__name__
        self._key = f"{native.name} {next(_numbers)}"
        BY_KEY[self._key] = self
        self.__signature__ = _signature(native)
        declarations = dict.fromkeys(
            f"fn {native.name}({', '.join(f'{it.name}: {it.type_name}' for it in parameters)})"
            for parameters in native.instances
        )
        self.__doc__ = f"{native.doc}\n".lstrip() + "\n".join([*declarations, *_notes(native)])

    @property
    def ptx(self) -> str:
        """The PTX of all kernels of its module, as `ferrokern build` writes it."""
        try:
            return self._module.__native__.ptx
        except _native.CompileError:
            # Merging the instances' modules needs Rust, but the cache may have each of them.
            return self._module.__native__.split_ptx

    @property
    def registers(self) -> int | None:
        """The registers of each thread on the default device, or None if that is not a GPU.

        Of a generic kernel, it is the most that any instance takes.
        """
        return max((registers for registers, _ in self._native.resources()), default=None)

    @property
    def shared_bytes(self) -> int | None:
        """As `registers`, for a block's shared statics. A launch's `shared_bytes` come on top."""
        return max((size for _, size in self._native.resources()), default=None)

    def report(self, /, *arguments: Any, **keywords: Any) -> None:
        """Print its registers, memory and occupancy, its access widths, and the checks that remain.

        It takes what a call takes, and describes the instance that the call would launch, without
        launching it. With no arguments, it describes each instance that has the given constants.
        """
        options = {name: keywords.pop(name) for name in LAUNCH_OPTIONS if name in keywords}
        print(*self._native.reports(arguments, keywords, **options), sep="\n\n\n")

    def __reduce__(self) -> tuple[Any, ...]:
        return getattr, (self._module, self.__name__)

    def __repr__(self) -> str:
        return f"<ferrokern.Kernel {self.__name__}>"


# While `torch.compile` traces a call, it can pass on a kernel's key, but not the kernel itself.
BY_KEY: weakref.WeakValueDictionary[str, Kernel] = weakref.WeakValueDictionary()
_numbers = itertools.count()

# The keywords of a call that belong to the launch rather than to the kernel.
LAUNCH_OPTIONS = {
    name: inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None)
    for name in ("grid", "block", "shared_bytes", "stream", "device")
}


def _is_free(name: str) -> bool:
    """Whether a call can have the keyword `name` for something of the kernel's own."""
    return name.isidentifier() and not keyword.iskeyword(name) and name not in LAUNCH_OPTIONS


def _notes(native: _native.Kernel) -> Iterator[str]:
    """Lines for `help`, about the generic constants and the launch that the kernel states."""
    for name, values in native.constants:
        tuned = " It is tuned, unless the call gives it." if name in native.tuned else ""
        yield f"The constant {name} is one of {', '.join(map(repr, values))}.{tuned}"
    instances: dict[str, list[str]] = {}
    for generics, block, shared_bytes in native.launches:
        options = {"block": block, "shared_bytes": shared_bytes}
        stated = " and ".join(f"{name}={it}" for name, it in options.items() if it is not None)
        instances.setdefault(stated, []).append(generics)
    for stated, each in instances.items():
        if stated:
            which = f" for {' or '.join(each)}" if len(instances) > 1 else ""
            yield f"It runs with {stated}{which}."


def _signature(native: _native.Kernel) -> inspect.Signature:
    parameters: dict[str, inspect.Parameter] = {}
    for choices in zip(*native.instances, strict=True):
        name = choices[0].name if choices[0].name.isidentifier() else f"argument_{len(parameters)}"
        while not _is_free(name) or name in parameters:
            name += "_"
        annotation = RustType(" | ".join(dict.fromkeys(it.type_name for it in choices)))
        annotation.parameter = choices[0]
        parameters[name] = inspect.Parameter(
            name, inspect.Parameter.POSITIONAL_OR_KEYWORD, annotation=annotation
        )
        if name != choices[0].name:
            # Python cannot pass it by its Rust name, so it and all before it are positional-only.
            parameters = {n: p.replace(kind=p.POSITIONAL_ONLY) for n, p in parameters.items()}
    for name, values in native.constants:
        if _is_free(name) and name not in parameters:
            # The default is `...`, since a constant is left out where the arguments settle it.
            listed = RustType(" | ".join(map(repr, values)))
            parameters[name] = inspect.Parameter(
                name, inspect.Parameter.KEYWORD_ONLY, default=..., annotation=listed
            )
    return inspect.Signature([*parameters.values(), *LAUNCH_OPTIONS.values()])


class Module(types.ModuleType):
    """What `fk.load` returns. Its attributes are the kernels."""

    def __init__(self, name: str, native: _native.Module) -> None:
        super().__init__(name, "Rust kernels, loaded by ferrokern.")
        kernels = {kernel.name: Kernel(self, kernel) for kernel in native.kernels()}
        self.__all__, self.__native__ = list(kernels), native
        for taken in filter(lambda kernel: hasattr(self, kernel), kernels):
            raise ValueError(f"a Python module needs the name `{taken}` itself; rename the kernel")
        vars(self).update(kernels)

    def __getattr__(self, name: str) -> Kernel:
        kernels = ", ".join(vars(self).get("__all__", ()))
        raise AttributeError(f"there is no kernel `{name}` in this module, only: {kernels}")

    def __reduce__(self) -> tuple[Any, ...]:
        fields = (self.__name__, self.__native__.split_ptx, self.__native__.files)
        return restore_module, (FORMAT, *fields)

    def __repr__(self) -> str:
        return f"<ferrokern.Module {self.__name__}: {', '.join(vars(self)['__all__'])}>"


def load(
    path: str | os.PathLike[str] | None = None,
    *,
    source: str | None = None,
    dependencies: Dependencies | None = None,
    min_arch: str | None = None,
    signatures: Mapping[str, str] | None = None,
    tuning: str | os.PathLike[str] | None = None,
) -> Module:
    """Load Rust kernels, as the attributes of a module.

    `path` is a .rs file, a crate's folder or a .ptx file; or give the Rust as `source`, and the
    crates that it uses as `dependencies`, such as `{"glam": "0.30"}`. What was compiled before
    comes from the cache. Where there is a GPU, each instance's PTX is generated at its first
    launch. `min_arch`, such as "sm_80", raises the target of every kernel. `signatures` is for PTX
    that ferrokern did not build: for each kernel, its parameters in Rust's syntax. `tuning` is a
    file from `fk.tuning.export`. A kernel that will be slow gives a `SlowKernelWarning`, and one
    that may hang at a barrier a `RuntimeWarning`.
    """
    module = load_silently(path, source, min_arch, signatures, dependencies)
    if tuning is not None:
        native, stale = module.__native__.with_tuning(os.fspath(tuning))
        module = Module(module.__name__, native)
        if stale:
            warnings.warn(stale, _native.SlowKernelWarning, stacklevel=2)
    warn_about(module)
    return module


def warn_about(module: Module) -> None:
    """Raises the warnings about a module that the caller's caller has just loaded."""
    for category, message in module.__native__.warnings():
        warnings.warn(message, category, stacklevel=3)


def load_text(
    file_name: str, text: str, min_arch: str | None, dependencies: Dependencies | None
) -> Module:
    """Compiles `text`, which errors and panics call `file_name`."""
    if not isinstance(dependencies, Mapping | None):
        raise TypeError('`dependencies` must map each crate to its version: {"glam": "0.30"}')
    table = json.dumps(dict(dependencies), sort_keys=True) if dependencies else None
    native = _native.Module.compile_text(file_name, text, table, min_arch)
    return Module(Path(file_name).stem, native)


def load_silently(
    path: str | os.PathLike[str] | None,
    source: str | None = None,
    min_arch: str | None = None,
    signatures: Mapping[str, str] | None = None,
    dependencies: Dependencies | None = None,
) -> Module:
    """`load`, without its warnings."""
    if (path is None) == (source is None):
        raise TypeError("load takes either `path` or `source`")
    if path is None:
        _refuse_signatures(signatures)
        if not isinstance(source, str):
            raise TypeError(f"`source` must be a str, not {type(source).__name__}")
        return load_text("source.rs", source, min_arch, dependencies)

    if dependencies is not None:
        raise ValueError(
            "`dependencies` is only for `source`; pass the file's text as that, or list them in a "
            "crate's Cargo.toml and load its folder"
        )
    if isinstance(path, str) and ("\n" in path or "#[" in path) and not os.path.exists(path):
        raise ValueError("`path` looks like Rust; pass it as `source=`")
    file = Path(path)
    # This raises FileNotFoundError and its kin, with the path.
    (file / "Cargo.toml" if file.is_dir() else file).open("rb").close()
    name = file.resolve().stem
    if file.is_dir() or file.suffix.lower() == ".rs":
        _refuse_signatures(signatures)
        return Module(name, _native.Module.compile(str(file), min_arch))
    if file.suffix.lower() != ".ptx":
        raise ValueError(f"{file} is neither a .rs file, a crate's folder nor a .ptx file")
    if min_arch is not None:
        raise ValueError(f"{file} is built already, so `min_arch` cannot change it")
    return Module(name, _load_ptx(file, signatures))


def _refuse_signatures(signatures: object) -> None:
    if signatures is not None:
        raise ValueError("`signatures` is only for a .ptx file; Rust source has its own")


def _load_ptx(file: Path, signatures: Mapping[str, str] | None) -> _native.Module:
    # Some tools end their PTX with a NUL, for C.
    ptx = file.read_text(encoding="utf-8-sig", errors="replace").rstrip("\0\n") + "\n"
    if signatures is not None and not (
        isinstance(signatures, Mapping) and all(isinstance(v, str) for v in signatures.values())
    ):
        raise TypeError("`signatures` must map each kernel's name to its parameters, as a str")
    try:
        if signatures is None:
            return _native.Module.from_ptx(ptx, None)
        return _native.Module.from_foreign_ptx(ptx, list(signatures.items()))
    except ValueError as error:
        raise ValueError(f"{file}: {error}") from None


@restorer
def restore_module(version: int, *fields: Any) -> Module:
    check_format(version)
    name, ptx, files = fields
    return Module(name, _native.Module.from_ptx(ptx, files))
