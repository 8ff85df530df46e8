"""Unpacking an sdist again lets Cargo rebuild what has changed, and nothing else."""

import io
import os
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[3] / ".ci/unpack_sdist.py"

pytestmark = pytest.mark.skipif(not SCRIPT.exists(), reason="needs a checkout of the repository")


def unpack(files: dict[str, bytes], folder: Path) -> None:
    sdist = folder.with_suffix(".tar.gz")
    with tarfile.open(sdist, "w:gz") as archive:
        for name, contents in files.items():
            member = tarfile.TarInfo(f"project-1.0/{name}")
            member.size = len(contents)
            archive.addfile(member, io.BytesIO(contents))
    subprocess.run([sys.executable, SCRIPT, sdist, folder], check=True)


def test_only_changed_files_get_a_new_time_and_only_cargos_folder_is_kept(tmp_path):
    folder = tmp_path / "unpacked"
    unpack({"src/same.rs": b"1", "src/edited.rs": b"2", "src/removed.rs": b"3"}, folder)
    (folder / "target").mkdir()
    (folder / "target/built").touch()
    for path in folder.rglob("*"):
        os.utime(path, (1e9, 1e9))

    unpack({"src/same.rs": b"1", "src/edited.rs": b"4"}, folder)
    is_new = {it.name: it.stat().st_mtime > 1e9 for it in folder.rglob("*") if it.is_file()}
    assert is_new == {"same.rs": False, "edited.rs": True, "built": False}
    assert (folder / "src/edited.rs").read_bytes() == b"4"
