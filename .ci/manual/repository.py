"""An MkDocs hook that lets the manual link to any file of the repository.

The pages are written to be read in the repository, with links such as `../examples/add.rs`. In the
site, the README becomes the home page, and each other linked file or folder outside docs/ gets a
page under source/. A link to a missing file is left as it is, so the strict build reports it.
"""

import os
import re
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from mkdocs.structure.files import File, InclusionLevel

ROOT = Path(__file__).resolve().parents[2]
DOCS = ROOT / "docs"
LINK = re.compile(r"(?<=\]\()[^)#:\s]+(?=[)#])")
UNSEARCHED = "---\nsearch:\n  exclude: true\nhide: [navigation, toc]\n---\n"

# For each page in the site, the file or folder that it shows.
origins: dict[str, Path] = {}


def address(path: Path) -> str:
    """Where a file or folder of the repository is in the site."""
    if path == ROOT / "README.md":
        return "index.md"
    if path.is_relative_to(DOCS):
        return str((path / "index.md" if path.is_dir() else path).relative_to(DOCS))
    # MkDocs would give a README the address of its folder's page, and leaves out hidden names.
    name = str(path.relative_to(ROOT)).replace("README", "readme")
    return f"source/{name.removesuffix('.md')}.md".replace("/.", "/dot-")


def folder_of(origin: Path) -> Path:
    """The folder from which the links on that page start."""
    return origin if origin.is_dir() else origin.parent


def linked(origin: Path, markdown: str) -> Iterator[Path]:
    paths = ((folder_of(origin) / link).resolve() for link in LINK.findall(markdown))
    return (path for path in paths if path.exists() and path.is_relative_to(ROOT))


def as_markdown(path: Path) -> str:
    """The page for a file or a folder."""
    title = f"{UNSEARCHED}# {path.relative_to(ROOT)}\n\n"
    if path.is_dir():
        names = subprocess.check_output(["git", "ls-files"], cwd=path, text=True).splitlines()
        return title + "".join(f"- [`{it}`]({it})\n" for it in names if (path / it).exists())
    text = path.read_text(encoding="utf-8")
    if path.suffix == ".md":
        return text
    language = path.suffix.removeprefix(".") or path.name.lower()
    return f'{title}`````{language} linenums="1"\n{text}\n`````\n'


def anchor(heading: str, separator: str) -> str:
    """The anchor that a heading has in the repository."""
    return re.sub(r"[^\w -]", "", heading).lower().replace(" ", separator)


def on_config(config: Any) -> None:
    config.mdx_configs["toc"]["slugify"] = anchor
    # A folder in the navigation stands for its pages.
    for section in config.nav:
        for title, entry in section.items():
            if isinstance(entry, str) and entry.endswith("/"):
                pages = sorted((DOCS / entry).glob("*.md"), key=lambda p: (p.stem != "index", p))
                section[title] = [address(page) for page in pages]


def on_files(files: Any, config: Any) -> None:
    origins.clear()
    origins.update({page.src_uri: DOCS / page.src_uri for page in files.documentation_pages()})
    waiting = [ROOT / "README.md"]
    for page in origins.values():
        waiting += linked(page, page.read_text(encoding="utf-8"))
    while waiting:
        path = waiting.pop()
        uri = address(path)
        if uri in origins or path.is_relative_to(DOCS):
            continue
        origins[uri] = path
        content = as_markdown(path)
        files.append(
            File.generated(config, uri, content=content, inclusion=InclusionLevel.NOT_IN_NAV)
        )
        if is_prose(path):
            waiting += linked(path, content)


def is_prose(origin: Path) -> bool:
    return origin.is_dir() or origin.suffix == ".md"


def on_page_markdown(markdown: str, page: Any, **_: object) -> str:
    origin = origins[page.file.src_uri]
    if not is_prose(origin):
        return markdown

    def moved(link: re.Match[str]) -> str:
        path = next(linked(origin, f"]({link[0]})"), None)
        return os.path.relpath(address(path), Path(page.file.src_uri).parent) if path else link[0]

    # In a table's code spans, the repository's Markdown needs `\|` where MkDocs's takes `|`.
    markdown = re.sub(r"(?m)^\|.*", lambda row: re.sub(r"`.*?`", unescaped, row[0]), markdown)
    # It also knows nothing of rustdoc's attributes, as in `rust,no_run`.
    markdown = re.sub(r"(?m)^```rust,.*", "```rust", markdown)
    return LINK.sub(moved, markdown)


def unescaped(code: re.Match[str]) -> str:
    return code[0].replace("\\|", "|")
