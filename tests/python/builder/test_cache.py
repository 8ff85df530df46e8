"""The kernel cache. A hit is shown by loading in a new process that has no Rust on its `PATH`."""

import os
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import pytest

from support import run_python

FILL = """\
use ferrokern_std::prelude::*;

mod value;

#[kernel]
pub fn fill(out: Output<u32>) {
    for (_, slot) in out {
        *slot = value::VALUE;
    }
}
"""

NO_RUST = {"PATH": os.devnull}
MISS = "a compiler was needed"
MIB = 2**20
NOBODY = 65534

PROGRAM = """
import os
import numpy as np
import ferrokern as fk

{prepare}
try:
    module = fk.load({path!r}, min_arch={min_arch!r})
    out = np.zeros(1, np.uint32)
    if {launch}:
        module.fill(out, device="cpu")
    print(out[0] if {launch} else "loaded")
except fk.CompileError as error:
    assert "rustup toolchain install" in str(error), error
    print({miss!r})
"""


@dataclass(frozen=True)
class Machine:
    """A folder with a cache, and a kernel's two source files."""

    root: Path

    @property
    def cache(self):
        return self.root / "my kernels" / "é (v2)" / "cache"

    @property
    def kernels(self):
        return self.cache / "kernels"

    @property
    def entry_file(self):
        return self.root / "my kernels" / "é (v2)" / "fill.rs"

    @property
    def mod_file(self):
        return self.entry_file.with_name("value.rs")

    def set_value(self, value):
        self.mod_file.write_text(f"pub const VALUE: u32 = {value};\n")

    def entries(self):
        return sorted(path for path in self.kernels.rglob("*") if path.is_file())

    def program(self, launch=False, min_arch=None, prepare=""):
        path = str(self.entry_file)
        return PROGRAM.format(
            path=path, launch=launch, min_arch=min_arch, prepare=prepare, miss=MISS
        )

    def run(self, launch=False, min_arch=None, prepare="", **env):
        program = self.program(launch, min_arch, prepare)
        return run_python(program, **{"FERROKERN_CACHE_DIR": self.cache} | env).stdout.strip()


def new_machine(root, toolchain=None):
    machine = Machine(root)
    machine.cache.mkdir(parents=True)
    if toolchain:
        (machine.cache / "toolchain").symlink_to(toolchain)
    machine.entry_file.write_text(FILL)
    machine.set_value(1)
    return machine


@pytest.fixture(scope="module")
def build_machine(tmp_path_factory, toolchain):
    machine = new_machine(tmp_path_factory.mktemp("build"), toolchain)
    assert machine.run(launch=True, FERROKERN_ARCH="sm_90", CUDA_VISIBLE_DEVICES="") == "1"
    return machine


@pytest.fixture
def empty(tmp_path, toolchain):
    return new_machine(tmp_path, toolchain)


@pytest.fixture
def filled(empty, build_machine):
    shutil.copytree(build_machine.kernels, empty.kernels)
    return empty


def test_an_empty_cache_needs_a_compiler(empty):
    assert empty.run(**NO_RUST) == MISS


def test_a_hit_needs_no_compiler(build_machine):
    assert build_machine.run(launch=True, **NO_RUST) == "1"


@pytest.mark.parametrize("arch", [None, "sm_75", "sm_80", "sm_90"])
def test_the_kernels_folder_alone_serves_another_machine(arch, build_machine, tmp_path):
    other = new_machine(tmp_path)
    shutil.copytree(build_machine.kernels, other.kernels)
    assert other.run(launch=True, FERROKERN_ARCH=arch, **NO_RUST) == "1"


@pytest.mark.parametrize(
    ("variable", "below"), [("XDG_CACHE_HOME", "ferrokern"), ("HOME", ".cache/ferrokern")]
)
def test_the_default_is_in_the_users_cache_folder(variable, below, build_machine, tmp_path):
    shutil.copytree(build_machine.kernels, tmp_path / below / "kernels")
    env = {"FERROKERN_CACHE_DIR": None, "XDG_CACHE_HOME": None, variable: tmp_path}
    assert build_machine.run(**env, **NO_RUST) == "loaded"


def test_running_closures_fills_it_too(empty):
    program = """
        import numpy as np
        import ferrokern as fk

        x = np.int32([1, 2, 3])
        print(fk.reduction(combine="|a, b| a + b", identity=0)(fk.elementwise("|x| x * x")(x)))
    """
    env = {"FERROKERN_CACHE_DIR": empty.cache, "FERROKERN_DEVICE": "cpu"}
    assert run_python(program, FERROKERN_ARCH="sm_90", **env).stdout == "14\n"
    (empty.cache / "toolchain").unlink()
    assert run_python(program, **env, **NO_RUST).stdout == "14\n"


def test_an_edited_mod_file_is_compiled_again(filled):
    # The same size and time, so that only the contents tell.
    before = filled.mod_file.stat()
    filled.set_value(2)
    os.utime(filled.mod_file, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert filled.run(**NO_RUST) == MISS
    assert filled.run(launch=True) == "2"
    assert filled.run(launch=True, **NO_RUST) == "2"


def test_an_edit_is_seen_within_one_process(filled):
    edit = f"""
fk.load({str(filled.entry_file)!r})
open({str(filled.mod_file)!r}, "a").write("// edited")
"""
    assert filled.run(prepare=edit, **NO_RUST) == MISS


def test_a_deleted_mod_file_is_a_miss(filled):
    filled.mod_file.unlink()
    assert filled.run(**NO_RUST) == MISS


def test_an_edited_entry_file_is_a_miss(filled):
    filled.entry_file.write_text(FILL.replace("value::VALUE", "value::VALUE + 1"))
    assert filled.run(**NO_RUST) == MISS


def test_another_target_is_a_miss(filled):
    assert filled.run(min_arch="sm_80", **NO_RUST) == MISS


def with_one_bit_flipped(data):
    middle = len(data) // 2
    return data[:middle] + bytes([data[middle] ^ 1]) + data[middle + 1 :]


@pytest.mark.parametrize(
    "damage",
    [lambda _: b"", lambda data: data[:-1], lambda data: bytes(len(data)), with_one_bit_flipped],
    ids=["emptied", "cut", "zeroed", "flipped"],
)
def test_a_damaged_entry_is_a_miss(damage, filled):
    for entry in filled.entries():
        entry.write_bytes(damage(entry.read_bytes()))
    assert filled.run(**NO_RUST) == MISS


def test_damaged_entries_are_replaced(filled):
    for entry in filled.entries():
        entry.write_bytes(with_one_bit_flipped(entry.read_bytes()))
    assert filled.run(launch=True) == "1"
    assert filled.run(launch=True, **NO_RUST) == "1"


def test_many_processes_share_an_empty_cache(empty, build_machine):
    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(lambda _: empty.run(launch=True), range(6))) == ["1"] * 6
    assert empty.run(launch=True, **NO_RUST) == "1"
    assert len(empty.entries()) == len(build_machine.entries())


@pytest.mark.timeout(60, func_only=True)
def test_a_build_that_is_killed_leaves_no_entry_and_no_lock(empty):
    empty.mod_file.unlink()
    os.mkfifo(empty.mod_file)
    env = os.environ | {"FERROKERN_CACHE_DIR": str(empty.cache), "TMPDIR": str(empty.root)}
    # Opening a pipe waits for its reader, which is the compiler in the middle of its work.
    with (
        subprocess.Popen([sys.executable, "-c", empty.program()], env=env) as python,
        empty.mod_file.open("w"),
    ):
        python.kill()
        python.wait()
        empty.mod_file.unlink()
    empty.set_value(1)
    assert empty.run(**NO_RUST) == MISS
    assert empty.run() == "loaded"
    assert empty.run(**NO_RUST) == "loaded"


def test_what_was_used_longest_ago_makes_room(filled):
    for entry in filled.entries():
        os.utime(entry, (1000, 1000))
    fillers = [filled.kernels / f"{number:024x}" for number in range(4)]
    for number, filler in enumerate(fillers):
        with filler.open("wb") as file:
            file.truncate(400 * MIB)
        os.utime(filler, (2000 + number, 2000 + number))

    assert filled.run(**NO_RUST) == "loaded"  # The oldest entry becomes the last one used.
    assert filled.run(min_arch="sm_80") == "loaded"

    assert sum(entry.stat().st_size for entry in filled.entries()) <= 1024 * MIB
    assert [filler.exists() for filler in fillers] == [False, False, True, True]
    assert filled.run(**NO_RUST) == filled.run(min_arch="sm_80", **NO_RUST) == "loaded"


def test_a_read_only_cache_serves_hits(build_machine):
    # Permissions do not bind root, and another user cannot enter pytest's own folders.
    become_another_user = f"if os.geteuid() == 0: os.setuid({NOBODY})"
    with tempfile.TemporaryDirectory() as folder:
        machine = new_machine(Path(folder))
        shutil.copytree(build_machine.kernels, machine.kernels)
        for path in [machine.root, *machine.root.rglob("*")]:
            path.chmod(0o555)
        assert machine.run(launch=True, prepare=become_another_user, **NO_RUST) == "1"
