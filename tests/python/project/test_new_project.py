"""`ferrokern new` writes a project that works as it is."""

import os
import shutil
import subprocess
import sys
import zipfile

import pytest

from ferrokern._cli import main

PYTHON = [sys.executable, "-m"]


def run(*command, cwd, **env):
    done = subprocess.run(command, cwd=cwd, env=os.environ | env, capture_output=True, text=True)
    assert done.returncode == 0, f"{done.stdout}\n{done.stderr}"
    return done.stdout


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    parent = tmp_path_factory.mktemp("new") / "my kernels" / "é (v2)"
    parent.mkdir(parents=True)
    run(*PYTHON, "ferrokern", "new", "fast-things", cwd=parent)
    return parent / "fast-things"


def test_it_has_a_readme_under_its_own_name(project):
    assert "fast-things" in (project / "README.md").read_text("utf-8")


def test_its_kernel_crate_passes_cargo_test(project):
    # Only a debugger or a later edit would use what these leave out.
    quick = {"CARGO_PROFILE_DEV_DEBUG": "false", "CARGO_INCREMENTAL": "0"}
    assert "1 passed" in run("cargo", "test", cwd=project / "kernels", **quick)


def test_its_wheel_passes_its_test(project, tmp_path):
    pip = [*PYTHON, "pip", "--disable-pip-version-check"]
    offline = ["--no-index", "--no-deps"]
    run(*pip, "wheel", *offline, "--no-build-isolation", "-w", tmp_path, ".", cwd=project)
    (wheel,) = tmp_path.glob("fast_things-*.whl")
    with zipfile.ZipFile(wheel) as archive:
        assert not [name for name in archive.namelist() if "/target/" in name]

    run(*pip, "install", *offline, "--target", "installed", wheel, cwd=tmp_path)
    # Away from the project, the test can find only the installed package.
    shutil.copytree(project / "tests", tmp_path / "tests")
    output = run(*PYTHON, "pytest", "tests", cwd=tmp_path, PYTHONPATH=str(tmp_path / "installed"))
    assert " passed" in output


@pytest.mark.parametrize(
    "name", ["", ".", "2fast", "two words", "é", "a.b", "trailing-", "class", "ferrokern", 'a"b']
)
def test_a_name_that_no_package_can_have_is_refused(name, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(["new", name]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert name in line
    assert os.listdir() == []


@pytest.mark.parametrize("existing", ["taken", "taken/README.md"], ids=["file", "folder"])
def test_nothing_is_overwritten(existing, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / existing).parent.mkdir(exist_ok=True)
    (tmp_path / existing).write_text("mine")
    assert main(["new", "taken"]) == 2
    assert "taken" in capsys.readouterr().err
    assert [path.read_text() for path in tmp_path.rglob("*") if path.is_file()] == ["mine"]
