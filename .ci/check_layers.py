"""Checks that imports go only one way, in host/ and in python/.

usage: check_layers.py [REPOSITORY]

- Each layer of host/ imports only from the layers below it, and never through the crate root.
- The Rust modules in one folder of host/ or python/src form no cycle. A module may use its own
  submodules, and they may use it.
- The Python package has no cycle, counting imports inside functions too.
- The native module imports nothing from the package.
"""

import ast
import graphlib
import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from importlib.util import resolve_name
from itertools import pairwise
from pathlib import Path

LAYERS = ["base", "driver", "runtime", "kernel", "ops", "typed"]
PACKAGE = "ferrokern"

# For each importer, what it imports, and the file and line where it first does.
Imports = defaultdict[str, dict[str, str]]
RustPath = tuple[str, ...]

RUST_COMMENT = r"//[^\n]*|/\*.*?\*/"
RUST_LITERAL = r'\br(#*)".*?"\1|"(?:\\.|[^"\\])*"' + r"|'(?:\\.|[^'\\])'"
NATIVE_IMPORT = re.compile(
    rf'\b(?:imported!|import)\s*\([^;"]*"({PACKAGE}\b[\w.]*)"|\bimport_exception!\s*\(\s*({PACKAGE})\b'
)


def cycle_in(imports: Imports) -> Iterator[str]:
    try:
        graphlib.TopologicalSorter(imports).prepare()
    except graphlib.CycleError as error:
        cycle = error.args[1][::-1]
        steps = [f"{imports[a][b]}: {a} imports {b}" for a, b in pairwise(cycle)]
        yield "\n    ".join(["import cycle:", *steps])


def blanked(pattern: str, text: str) -> str:
    """`text` without the matches of `pattern`, but with the same line numbers."""
    return re.sub(pattern, lambda match: "\n" * match[0].count("\n"), text, flags=re.DOTALL)


def line_at(text: str, position: int) -> int:
    return text.count("\n", 0, position) + 1


def end_of_block(code: str, opening_brace: int) -> int:
    depth = 0
    for brace in re.finditer("[{}]", code[opening_brace:]):
        depth += 1 if brace[0] == "{" else -1
        if depth == 0:
            return opening_brace + brace.end()
    return len(code)


def flatten(tree: str) -> Iterator[tuple[RustPath, str]]:
    """Each path in the tree of a `use`, with the name that it binds."""
    innermost = r"([\w:]*)\{([^{}]*)\}"

    def distribute(group: re.Match[str]) -> str:
        return ",".join(group[1] + item.strip() for item in group[2].split(",") if item.strip())

    while "{" in tree:
        tree = re.sub(innermost, distribute, tree)
    for item in tree.split(","):
        path, _, alias = item.strip().partition(" as ")
        segments = tuple(path.removesuffix("::self").split("::"))
        yield segments, alias or segments[-1]


@dataclass
class RustModule:
    file: str
    # Its source, without comments and literals.
    code: str
    # The absolute path of all that it mentions, each with a line number.
    mentions: list[tuple[RustPath, int]] = field(default_factory=list)
    # What each name that it imports stands for, and the modules of which it imports everything.
    bindings: dict[str, RustPath] = field(default_factory=dict)
    globs: list[RustPath] = field(default_factory=list)

    def defines(self, name: str) -> bool:
        kinds = "struct|enum|trait|type|fn|const|static"
        return bool(re.search(rf"(?m)^(?:pub\S* )?(?:unsafe )?(?:{kinds}) {name}\b", self.code))


class Crate:
    """The modules of a crate, by their paths. It reads rustfmt's output, and expands no macro."""

    def __init__(self, repository: Path, folder: str) -> None:
        self.modules: dict[RustPath, RustModule] = {}
        for file in sorted((repository / folder).rglob("*.rs")):
            *folders, stem = file.relative_to(repository / folder).with_suffix("").parts
            code = blanked(f"{RUST_COMMENT}|{RUST_LITERAL}", file.read_text())
            path = tuple(folders if stem in ("lib", "mod") else [*folders, stem])
            self.modules[path] = RustModule(str(file.relative_to(repository)), code)
        for path, module in self.modules.items():
            self._read_paths(path, module)
        self._read_method_calls()

    def _read_paths(self, own: RustPath, module: RustModule) -> None:
        code = module.code
        inline = [
            (found[1], range(found.end(), end_of_block(code, found.end() - 1)))
            for found in re.finditer(r"\bmod (\w+) \{", code)
        ]
        paths = r"\buse\s+([^;]+);|(?<![$\w])((?:crate|super|self)(?:::\w+)+)"
        for found in re.finditer(paths, code):
            scope = own + tuple(name for name, span in inline if found.start() in span)
            for segments, name in flatten(found[1] or found[2]):
                path = self._absolute(scope, segments)
                if path is None:
                    continue
                module.mentions.append((path, line_at(code, found.start())))
                if found[1] and name == "*":
                    module.globs.append(path[:-1])
                elif found[1] and scope == own:
                    module.bindings[name] = path

    def _absolute(self, scope: RustPath, segments: RustPath) -> RustPath | None:
        """The path from the crate root, or `None` if it leads to another crate."""
        match segments:
            case ("crate", *rest):
                return tuple(rest)
            case ("super", "super", *rest):
                return self._absolute(scope[:-1], ("super", *rest))
            case ("super", *rest):
                return (*scope[:-1], *rest)
            case ("self", *rest):
                return (*scope, *rest)
        return scope + segments if (*scope, segments[0]) in self.modules else None

    def _read_method_calls(self) -> None:
        """A module can add methods to a type of a lower one, and calling them needs no import.

        Such a call counts as one. Without types, a method is known only by a name that no other
        module defines.
        """
        definers: defaultdict[str, set[RustPath]] = defaultdict(set)
        for path, module in self.modules.items():
            for name in re.findall(r"\bfn (\w+)", module.code):
                definers[name].add(path)
        for path, module in self.modules.items():
            for block in re.finditer(r"(?m)^impl(?:<.*?>)? (\w+)(?:<.*>)? \{", module.code):
                if block[1] not in module.bindings:
                    continue
                # A layer below the type's own can only be calling some other type's method.
                layer = module.bindings[block[1]][0]
                lower_layers = LAYERS[: LAYERS.index(layer)] if layer in LAYERS else []
                callers = [
                    it for at, it in self.modules.items() if at and at[0] not in lower_layers
                ]
                body = module.code[block.end() : end_of_block(module.code, block.end() - 1)]
                functions = r"\bpub\S* (?:unsafe )?fn (\w+)[^(]*\(\s*(&?(?:mut )?self)?"
                for name, receiver in re.findall(functions, body):
                    pattern = rf"\b{block[1]}::{name}\b"
                    if receiver and definers[name] == {path}:
                        pattern += rf"|\.{name}\("
                    for caller in callers:
                        if call := re.search(pattern, caller.code):
                            caller.mentions.append((path, line_at(caller.code, call.start())))

    def definer(self, path: RustPath) -> RustPath:
        """The module that defines the item at `path`, behind any re-exports."""
        length = max(n for n in range(len(path) + 1) if path[:n] in self.modules)
        if length == len(path):
            return path
        module, (name, *rest) = self.modules[path[:length]], path[length:]
        if module.bindings.get(name, path[: length + 1]) != path[: length + 1]:
            return self.definer((*module.bindings[name], *rest))
        sources = [
            it for it in module.globs if it in self.modules and self.modules[it].defines(name)
        ]
        return sources[0] if sources else path[:length]

    def cycles(self) -> Iterator[str]:
        """A cycle among the modules of each folder that has one."""
        folders: defaultdict[RustPath, Imports] = defaultdict(lambda: defaultdict(dict))
        for own, module in self.modules.items():
            for path, line in module.mentions:
                other = self.definer(path)
                forks = (n for n, (a, b) in enumerate(zip(own, other, strict=False)) if a != b)
                if (depth := next(forks, None)) is not None:
                    importer, imported = ("::".join(it[: depth + 1]) for it in (own, other))
                    folders[own[:depth]][importer].setdefault(imported, f"{module.file}:{line}")
        for imports in folders.values():
            yield from cycle_in(imports)


def check_host(repository: Path) -> Iterator[str]:
    crate = Crate(repository, "host")
    for own, module in crate.modules.items():
        if own and own[0] not in LAYERS:
            yield f"{module.file}: it is in none of the layers, which are {', '.join(LAYERS)}"
        elif own:
            for path, line in module.mentions:
                place, name = f"{module.file}:{line}", "::".join(path)
                if not path or path[0] not in LAYERS:
                    yield f"{place}: `{name}` comes from the crate root; name its layer"
                elif LAYERS.index(path[0]) > LAYERS.index(own[0]):
                    yield f"{place}: {own[0]} imports {name}, which is in a higher layer"
    yield from crate.cycles()


def python_imports(tree: ast.AST, package: str) -> Iterator[tuple[str, int]]:
    """The dotted name of all that is imported anywhere in `tree`, with the line."""
    for node in ast.walk(tree):
        match node:
            case ast.Import(names=names, lineno=line):
                yield from ((alias.name, line) for alias in names)
            case ast.ImportFrom(module=module, names=names, level=level, lineno=line):
                source = resolve_name("." * level + (module or ""), package)
                yield from ((f"{source}.{alias.name}", line) for alias in names)
            case ast.Call(func=function, args=[ast.Constant(value=str(name)), *_], lineno=line):
                if ast.unparse(function).endswith(("import_module", "__import__")):
                    yield resolve_name(name, package), line


def check_package(repository: Path) -> Iterator[str]:
    root = repository / "python"
    files = {
        ".".join(file.relative_to(root).with_suffix("").parts).removesuffix(".__init__"): file
        for file in sorted((root / PACKAGE).rglob("*"))
        if file.suffix in (".py", ".pyi")
    }
    imports: Imports = defaultdict(dict)
    for own, file in files.items():
        package = ".".join(file.relative_to(root).parent.parts)
        for name, line in python_imports(ast.parse(file.read_text()), package):
            while name and name not in files:
                name = name.rpartition(".")[0]
            if name and name != own:
                imports[own].setdefault(name, f"{file.relative_to(repository)}:{line}")
    yield from cycle_in(imports)


def check_native_module(repository: Path) -> Iterator[str]:
    yield from Crate(repository, "python/src").cycles()
    for file in sorted((repository / "python/src").rglob("*.rs")):
        code = blanked(RUST_COMMENT, file.read_text())
        for found in NATIVE_IMPORT.finditer(code):
            yield (
                f"{file.relative_to(repository)}:{line_at(code, found.start())}: the native module "
                f"imports {found[1] or found[2]}; add a callback to callbacks.rs instead"
            )


def main() -> int:
    repository = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).resolve().parents[1]
    if not (repository / "host/lib.rs").is_file():
        sys.exit(f"{repository} is not ferrokern's repository: it has no host/lib.rs")
    checks = [check_host, check_package, check_native_module]
    problems = [problem for check in checks for problem in check(repository)]
    for problem in problems:
        print(problem, file=sys.stderr)
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main())
