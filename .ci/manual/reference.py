"""An MkDocs hook that writes the reference, from docstrings and from rustdoc's pages.

It replaces two kinds of line in the pages under docs/reference:

    ::: ferrokern.random default_rng Generator    an entry for each of these names in that module
    ::: rustdoc ferrokern_std                     links to that crate's pages, and to all its items

It imports the package, since only the built module has the native functions' docstrings.
"""

import importlib
import inspect
import os
import re
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

DIRECTIVE = re.compile(r"^::: (\S+) (.+)$", re.MULTILINE)
EXAMPLE = re.compile(r"^>>> .*(?:\n.+)*", re.MULTILINE)
RUSTDOC = Path(os.environ.get("RUSTDOC_PAGES", "target/doc"))
# Users get these from functions, and never call their constructors.
NOT_CONSTRUCTED = {"Array", "Kernel", "MemoryInfo", "Module", "Result", "StructArray"}


def members(cls: type) -> list[str]:
    """The public attributes and methods that the class itself defines."""
    return sorted((name for name in vars(cls) if not name.startswith("_")), key=str.lower)


def description(value: object) -> str:
    """Its own docstring as Markdown. An inherited one would describe something else."""
    return EXAMPLE.sub(r"```pycon\n\g<0>\n```", inspect.cleandoc(value.__doc__ or ""))


def parameters(function: Any) -> str:
    """The signature without annotations, which native functions lack, and without `self`."""
    listed = inspect.signature(function).parameters.values()
    plain = [it.replace(annotation=it.empty) for it in listed if it.name != "self"]
    return str(inspect.Signature(plain))


def entry(owner: str, name: str, value: Any) -> Iterator[str]:
    text, declared = description(value), f"{owner}.{name}"
    if stated := re.match(rf"{name}(\(.*?\)): ", text):  # An operator of PyTorch has no signature.
        text, declared = text[stated.end() :], declared + stated[1]
    elif inspect.isclass(value) and issubclass(value, Exception):
        declared = f"class {declared}({value.__bases__[0].__name__})"
    elif inspect.isclass(value):
        declared = f"class {declared}{'' if name in NOT_CONSTRUCTED else parameters(value)}"
    elif callable(value):
        declared += parameters(value)
    title = f"{owner}.{name}".removeprefix("ferrokern.")
    yield f"### `{title}` {{#{title}}}"
    yield f"```{{.python .signature}}\n{declared}\n```"
    yield text
    for member in members(value) if inspect.isclass(value) else []:
        yield from entry(name, member, getattr(value, member))


def crate(name: str) -> Iterator[str]:
    """Lists the items by module, so that the site's search finds them."""
    modules: dict[str, list[str]] = {}
    listing = (RUSTDOC / name / "all.html").read_text(encoding="utf-8")
    for page, path in re.findall(r'<li><a href="([^"#]+)">([\w:]+)</a>', listing):
        module, _, item = f"{name}::{path}".rpartition("::")
        modules.setdefault(module, []).append(rustdoc_link(f"{name}/{page}", item))
    for module, links in sorted(modules.items()):
        yield f"### {rustdoc_link(module.replace('::', '/') + '/index.html', module)}"
        yield " ".join(links)


def rustdoc_link(page: str, text: str) -> str:
    """This is HTML, because MkDocs refuses a Markdown link to a file that it has not made."""
    if not (RUSTDOC / page).exists():
        raise FileNotFoundError(RUSTDOC / page)
    return f'<a href="../rustdoc/{page}"><code>{text}</code></a>'


def expand(directive: re.Match[str]) -> str:
    source, names = directive.groups()
    if source == "rustdoc":
        parts = list(crate(names))
    else:
        module = importlib.import_module(source)
        parts = [it for name in names.split() for it in entry(source, name, getattr(module, name))]
    return "\n\n".join(parts) + "\n"


def on_page_markdown(markdown: str, **_: object) -> str:
    return DIRECTIVE.sub(expand, markdown)


def on_post_build(config: Any) -> None:
    shutil.copytree(RUSTDOC, Path(config.site_dir, "rustdoc"))
