"""Whatever the compiler says or does, Python gets an exception and carries on."""

import contextlib
import os
import re
import shutil
import signal
import subprocess
import sys
import time
import uuid
from pathlib import Path

import pytest

import ferrokern as fk
from support import run_python

FILL = """\
use ferrokern_std::prelude::*;

#[kernel]
pub fn fill(out: Output<u32>) {
    for (_, slot) in out {
        *slot = VALUE;
    }
}
"""
ENDLESS = FILL + "#[allow(long_running_const_eval)]\nconst VALUE: u32 = loop {};\n"

# It stays alive after the error, so that its own exit is not what ends its children.
LOAD_AND_WAIT = f"""
import signal, sys
import ferrokern as fk

signal.signal(signal.SIGINT, signal.default_int_handler)
try:
    fk.load(source={ENDLESS!r})
except (fk.CompileError, KeyboardInterrupt) as error:
    print(repr(error), flush=True)
sys.stdin.read()
"""


def error_from(*arguments, **options):
    with pytest.raises(fk.CompileError) as caught:
        fk.load(*arguments, **options)
    return str(caught.value)


def test_it_is_a_runtime_error():
    assert issubclass(fk.CompileError, RuntimeError)


def test_diagnostics_point_into_the_users_file(tmp_path):
    path = tmp_path / "é (v2)" / "my fill.rs"
    path.parent.mkdir()
    path.write_text(FILL.replace("VALUE", "1.5"), encoding="utf-8-sig", newline="\r\n")
    message = error_from(path)
    assert "error[E0308]: mismatched types" in message
    assert "my fill.rs:6:17" in message
    assert "*slot = 1.5;" in message
    assert "\x1b" not in message


def test_diagnostics_point_into_a_mod_file_and_a_mended_one_loads(tmp_path):
    (tmp_path / "fill.rs").write_text(FILL + "mod value;\nuse value::VALUE;\n")
    (tmp_path / "value.rs").write_text("\npub const VALUE: u32 = -1;\n")
    assert "value.rs:2:24" in error_from(tmp_path / "fill.rs")
    (tmp_path / "value.rs").write_text("\npub const VALUE: u32 = 1;\n")
    assert callable(fk.load(tmp_path / "fill.rs").fill)


def test_diagnostics_count_a_strings_own_lines_and_columns():
    message = error_from(source="const A: u8 = 1.0;\n" + FILL)
    assert ":1:15" in message
    assert ":7:17" in message
    assert "cannot find value `VALUE`" in message


def test_a_missing_mod_file_is_named():
    assert "file not found for module `absent`" in error_from(source="mod absent;\n")


@pytest.mark.parametrize("source", ["", "pub fn fill() {}"])
def test_source_without_a_kernel_says_so(source):
    with pytest.raises((ValueError, fk.CompileError), match=r"#\[kernel\]"):
        fk.load(source=source)


def test_a_function_that_is_defined_nowhere_is_named():
    source = FILL.replace("VALUE", "absent()") + 'unsafe extern "C" { safe fn absent() -> u32; }'
    assert "absent" in error_from(source=source)


def test_a_crates_broken_manifest_shows_cargos_words(tmp_path):
    (tmp_path / "src").mkdir()
    (tmp_path / "src" / "lib.rs").write_text(FILL)
    (tmp_path / "Cargo.toml").write_text("[package]\nname = \n")
    assert "Cargo.toml:2" in error_from(tmp_path)


def message_in_a_new_process(**env):
    code = f"""
        import ferrokern as fk

        try:
            fk.load(source={ENDLESS!r})
        except fk.CompileError as error:
            print(error)
    """
    return run_python(code, **env).stdout


def mock_driver(folder, script, version="1.95.0"):
    """Makes a toolchain whose compiler runs `script`, and returns a `PATH` with only that."""
    rustc = folder / "bin" / "rustc"
    rustc.parent.mkdir()
    rustc.write_text(
        f"""#!/bin/sh
        case "$1" in
            --version) echo "rustc {version} (stand-in)" ;;
            --print=sysroot) echo "{folder}" ;;
            *) {script} ;;
        esac
        """
    )
    rustc.chmod(0o755)
    return str(rustc.parent)


def test_no_toolchain_names_the_command_that_installs_it(tmp_path):
    assert "rustup toolchain install 1.95.0" in message_in_a_new_process(PATH=tmp_path)


def test_another_version_of_rust_is_not_used(tmp_path):
    path = mock_driver(tmp_path, "exit 1", version="1.80.0")
    assert "rustup toolchain install 1.95.0" in message_in_a_new_process(PATH=path)


@pytest.fixture(scope="module")
def set_up():
    """Does the one-time set-up, which neither a stand-in nor a short time limit could."""
    fk.load(source=f"{FILL}const VALUE: u32 = 1; // {uuid.uuid4()}")


@pytest.mark.usefixtures("set_up")
@pytest.mark.parametrize(
    ("script", "shown"),
    [
        ("ulimit -c 0; kill -SEGV $$", "SIGSEGV"),
        ("kill -KILL $$", "SIGKILL"),
        ("exit 101", "101"),
        (r"printf 'not \377 UTF-8' >&2; exit 1", "UTF-8"),
        # More than a pipe holds.
        ("printf '%0200000d' 0; printf '%0200000d the end' 0 >&2; exit 1", "the end"),
    ],
    ids=["segfault", "killed", "silent", "binary-output", "long-output"],
)
def test_a_compiler_that_crashes(script, shown, tmp_path):
    assert shown in message_in_a_new_process(PATH=mock_driver(tmp_path, script))


def parents():
    """Each running process's parent."""
    found = {}
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            state, parent, *_ = stat.read_bytes().rpartition(b")")[2].split()
            if state != b"Z":
                found[int(stat.parent.name)] = int(parent)
    return found


def descendants(pid, table):
    children = {child for child, parent in table.items() if parent == pid}
    return children.union(*(descendants(child, table) for child in children))


def wait_for_the_compiler(python):
    """The processes under `python`, once they are past the short ones that ask for a version."""
    earlier = None
    while python.poll() is None:
        now = descendants(python.pid, parents())
        if now and now == earlier:
            return now
        earlier = now
        time.sleep(0.25)
    pytest.fail(f"Python ended with status {python.returncode}")


def survivors(pids, seconds=5):
    deadline = time.monotonic() + seconds
    while (running := pids & parents().keys()) and time.monotonic() < deadline:
        time.sleep(0.05)
    return running


@pytest.fixture(params=["rustc", "a compiler with children"])
def start_endless_compile(request, set_up, tmp_path):
    """Gives Python's process, and the ids of those under it."""
    sleep = f"{shutil.which('sleep')} 600"
    path = {} if request.param == "rustc" else {"PATH": mock_driver(tmp_path, f"{sleep} & {sleep}")}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}

    def kill(pids):
        for pid in survivors(pids, seconds=0):
            os.kill(pid, signal.SIGKILL)

    def start(**env):
        command = [sys.executable, "-c", LOAD_AND_WAIT]
        python = stack.enter_context(
            subprocess.Popen(command, env=os.environ | path | env, **pipes)
        )
        stack.callback(python.kill)
        compilers = wait_for_the_compiler(python)
        stack.callback(kill, compilers)
        return python, compilers

    with contextlib.ExitStack() as stack:
        yield start


def assert_only_python_is_left(python, compilers):
    assert survivors(compilers) == set()
    assert descendants(python.pid, parents()) == set()
    python.stdin.close()
    assert python.wait() == 0


@pytest.mark.timeout(60, func_only=True)
def test_a_compiler_is_stopped_at_the_time_limit(start_endless_compile):
    python, compilers = start_endless_compile(FERROKERN_COMPILE_TIMEOUT="2")
    error = python.stdout.readline()
    assert error.startswith("CompileError")
    assert "FERROKERN_COMPILE_TIMEOUT" in error
    assert_only_python_is_left(python, compilers)


@pytest.mark.timeout(60, func_only=True)
def test_ctrl_c_stops_the_compiler(start_endless_compile):
    python, compilers = start_endless_compile()
    python.send_signal(signal.SIGINT)
    assert python.stdout.readline() == "KeyboardInterrupt()\n"
    assert_only_python_is_left(python, compilers)


@pytest.mark.timeout(60, func_only=True)
def test_a_killed_compile_leaves_neither_its_folder_nor_a_compiler(start_endless_compile, tmp_path):
    (temporary := tmp_path / "temporary").mkdir()
    python, compilers = start_endless_compile(TMPDIR=str(temporary))
    assert len(list(temporary.iterdir())) == 1
    python.kill()
    assert survivors(compilers) == set()
    assert list(temporary.iterdir()) == []


@pytest.mark.timeout(60, func_only=True)
def test_the_next_compile_removes_an_abandoned_folder_only(start_endless_compile, tmp_path):
    (temporary := tmp_path / "temporary").mkdir()
    program = f"import ferrokern as fk; fk.load(source={FILL + 'const VALUE: u32 = 1; //'!r} + %r)"
    python, compilers = start_endless_compile(TMPDIR=str(temporary))
    (folder,) = temporary.iterdir()
    run_python(program % str(uuid.uuid4()), TMPDIR=temporary)
    assert list(temporary.iterdir()) == [folder]

    # As when a container is stopped: nothing is left alive to tidy up.
    python.send_signal(signal.SIGSTOP)
    for pid in [*compilers, python.pid]:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
    python.wait()
    assert folder.exists()
    run_python(program % str(uuid.uuid4()), TMPDIR=temporary)
    assert list(temporary.iterdir()) == []


def with_a_full_disk(folder, *arguments, **env):
    """Runs Python where `folder` is a file system of its own, which is full."""
    folder.mkdir(exist_ok=True)
    mount = 'mount -t tmpfs -o size=4k none "$0" && echo > "$0/filler" && exec "$@"'
    private = ["unshare", "--map-root-user", "--mount", "sh", "-c", mount, folder]
    if not shutil.which("unshare") or subprocess.run([*private, "true"], check=False).returncode:
        pytest.skip("this user cannot mount a file system")
    command = [*private, sys.executable, *arguments]
    return subprocess.run(
        command, env=os.environ | env, capture_output=True, text=True, check=False
    )


@pytest.mark.usefixtures("set_up")
@pytest.mark.parametrize("variable", ["TMPDIR", "FERROKERN_CACHE_DIR"])
def test_a_full_folder_is_named(variable, tmp_path):
    (tmp_path / "fill.rs").write_text(f"{FILL}const VALUE: u32 = 1; // {uuid.uuid4()}")
    full, setting = tmp_path / "full", {variable: str(tmp_path / "full")}
    load = f"import ferrokern as fk; fk.load({str(tmp_path / 'fill.rs')!r})"
    error = with_a_full_disk(full, "-c", load, **setting).stderr
    assert f"CompileError: no space left in {full}" in error
    assert f"set {variable} to another folder" in error

    doctor = with_a_full_disk(full, "-m", "ferrokern", "doctor", **setting)
    assert doctor.returncode == 1
    assert re.search(rf"FAULT .*{full}.* KiB.*\s*.*{variable}", doctor.stdout)


@pytest.mark.parametrize("limit", ["soon", "-1", "nan"])
def test_a_time_limit_that_is_no_duration_is_refused(limit, monkeypatch):
    monkeypatch.setenv("FERROKERN_COMPILE_TIMEOUT", limit)
    with pytest.raises((ValueError, fk.CompileError), match=f"FERROKERN_COMPILE_TIMEOUT.*{limit}"):
        fk.load(source=FILL)
