"""Makes a folder hold the files of an sdist, so that it can be built there again and again.

Cargo decides what to rebuild by the times of files, and an sdist gives all of its files one fixed
time. So a file is written only if its contents have changed, and then gets the current time.

usage: unpack_sdist.py SDIST FOLDER
"""

import sys
import tarfile
from pathlib import Path


def read(sdist: Path) -> dict[Path, bytes]:
    """The contents of each file, by its path below the archive's one top folder."""
    with tarfile.open(sdist) as archive:
        files = {Path(*Path(it.name).parts[1:]): archive.extractfile(it) for it in archive}
        return {path: file.read() for path, file in files.items() if file is not None}


def unpack(sdist: Path, folder: Path) -> None:
    files = {folder / path: contents for path, contents in read(sdist).items()}
    # Only Cargo's own folder stays. Any other leftover could hide that the sdist lacks a file.
    for top in set(folder.glob("*")) - {folder / "target"}:
        for path in [top, *top.rglob("*")]:
            if path.is_file() and path not in files:
                path.unlink()
    for path, contents in files.items():
        if not path.is_file() or path.read_bytes() != contents:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(contents)


if __name__ == "__main__":
    sdist, folder = map(Path, sys.argv[1:])
    unpack(sdist, folder)
