"""What profilers and debuggers see of a Rust kernel. The commands are those of the docs."""

import os
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest

import ferrokern as fk
from support.kernels import KERNELS, assert_place, launched_ptx, panic_of

SOURCE = """use ferrokern_std::prelude::*;

fn twice(value: u32) -> u32 {
    value * 2
}

#[kernel]
pub fn double(x: &[u32], out: Output<u32>) {
    for (i, slot) in out {
        let value = x[i];
        *slot = twice(value);
    }
}

#[kernel]
pub unsafe fn stray(out: *mut u32) {
    *out.add(1 << 28) = 1;
}
"""
MULTIPLY, LOAD, STORE, STRAY_STORE = 4, 10, 11, 17

PROGRAM = f"""
import numpy as np
import ferrokern as fk

kernels = fk.load(source={SOURCE!r})
x, out = fk.asarray(np.arange(40, 44, dtype=np.uint32)), fk.zeros(4, "uint32")
"""

debugging = pytest.mark.environment(FERROKERN_DEBUG="1")


def under(tool, code, device, **env):
    """All that `tool` prints, for a program that ends with `code`."""
    if not shutil.which(tool[0]):
        pytest.skip(f"{tool[0]} is not on PATH")
    return subprocess.run(
        [*tool, sys.executable, "-c", PROGRAM + code + "\nprint('result', out.tolist())"],
        env=os.environ | {"FERROKERN_DEVICE": device, **env},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=240,
        check=False,
    ).stdout


def debugger(program, *commands):
    script = ["set breakpoint pending on", *commands]
    return [program, "-batch", "-nx", *(f"-ex={command}" for command in script), "--args"]


def line_of(instruction, ptx):
    """The file's name and the line that the last `.loc` before the instruction gives."""
    number, line = re.findall(r"\.loc\t(\d+) (\d+)", ptx[: ptx.index(instruction)])[-1]
    return re.search(rf'\.file\t{number} "(.*)"', ptx)[1], int(line)


class TestLineTables:
    def test_instructions_point_at_the_kernels_own_lines(self):
        ptx = fk.load(source=SOURCE).double.ptx
        assert line_of("ld.global", ptx) == ("./source.rs", LOAD)
        assert line_of("shl.b32", ptx) == ("./source.rs", MULTIPLY)
        assert ", debug" not in ptx

    def test_they_name_nothing_outside_the_sources(self):
        ptx = launched_ptx(fk.load(KERNELS / "math.rs"))
        assert set(re.findall(r'\.file\t(\d+) "(.*)"', ptx)) == {("1", "./math.rs")}

    def test_several_files_are_numbered_without_gaps(self, tmp_path):
        (tmp_path / "helper.rs").write_text("\npub fn twice(value: u32) -> u32 { value * 2 }")
        (tmp_path / "root.rs").write_text(
            SOURCE.replace("= twice", "= helper::twice") + "mod helper;"
        )
        ptx = fk.load(tmp_path / "root.rs").double.ptx
        assert re.findall(r"\.file\t(\d+)", ptx) == ["1", "2"]
        assert line_of("ld.global", ptx) == ("./root.rs", LOAD)
        assert line_of("shl.b32", ptx) == ("./helper.rs", 2)

    @pytest.mark.parametrize("name", ['a "quoted" name', "a.entry", "été\\"])
    def test_an_odd_file_name_stays_inside_its_quotes(self, device, tmp_path, name):
        (tmp_path / f"{name}.rs").write_text(SOURCE)
        double, out = fk.load(tmp_path / f"{name}.rs").double, np.zeros(1, np.uint32)
        assert re.search(r'^\t\.file\t\d+ "[ !#-~]+"$', double.ptx, re.MULTILINE)
        double([21], out, device=device)
        assert out.tolist() == [42]

    @pytest.mark.gpu
    def test_compute_sanitizer_shows_the_line(self):
        tool = ["compute-sanitizer", "--report-api-errors", "no"]
        log = under(tool, "kernels.stray(out, grid=1, block=1)", "cuda")
        assert re.search(rf"at stray\S* in \S*source\.rs:{STRAY_STORE}\b", log), log

    @pytest.mark.gpu
    def test_ncu_shows_the_names_and_the_lines(self):
        # Otherwise ncu would slow the card's clocks for whatever else is running on it.
        tool = ["ncu", "--clock-control", "none", "--section", "SourceCounters", "--page", "source"]
        log = under([*tool, "--print-source", "cuda,sass"], "kernels.double(x + x, out)", "cuda")
        if "ERR_NVGPUCTRPERM" in log:
            pytest.skip("this user may not read the GPU's counters")
        assert re.search(r"\bdouble\b", log), log
        assert re.search(r"\bmap_flat_binary_u32\b", log), log
        assert "source.rs" in log


class TestDebugBuilds:
    @debugging
    def test_an_overflow_is_a_panic_of_the_launch_itself(self, device):
        x, out = fk.full(1, 2**31, "uint32", device=device), fk.zeros(1, "uint32", device=device)
        double = fk.load(source=SOURCE).double
        with pytest.raises(fk.KernelPanic) as caught:
            double(x, out)
        assert caught.value.line == MULTIPLY
        double(x[:1] * 0 + 4, out)
        assert out.tolist() == [8]

    @pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
    def test_otherwise_it_wraps(self, device):
        out = np.ones(1, np.uint32)
        fk.load(source=SOURCE).double([2**31], out, device=device)
        assert out.tolist() == [0]

    @debugging
    def test_closures_still_wrap(self, device):
        x = fk.full(1, 2**31, "uint32", device=device)
        assert fk.elementwise("|x| x * 2")(x).tolist() == [0]

    @debugging
    @pytest.mark.parametrize("device", ["sim"])
    def test_unoptimised_code_has_enough_stack_and_the_same_places(self, device):
        # Each further instance would take seconds to compile, and never run.
        source = (KERNELS.parents[2] / "examples" / "softmax.rs").read_text(encoding="utf-8")
        softmax = fk.load(source=re.sub(r"T = \[.*?\]", "T = [f32]", source)).softmax
        out = np.zeros((2, 512), np.float32)
        softmax(np.ones_like(out), out, device=device)
        assert set(out.flat) == {1 / 512}
        saxpy = fk.load(KERNELS / "saxpy.rs").saxpy
        panic = panic_of(saxpy, 1.0, out[0, :1], out[0], out[1], device=device)
        assert_place(panic, KERNELS / "saxpy.rs", "x[i]")

    def test_gdb_stops_at_a_line_on_sim(self):
        commands = f"break source.rs:{STORE} if i == 2", "run", "print value", "delete", "continue"
        code = "kernels.double(x, out)"
        log = under(debugger("gdb", *commands), code, "sim", FERROKERN_DEBUG="1")
        assert re.search(rf"Breakpoint 1, kernels::double .* at source\.rs:{STORE}", log), log
        assert "$1 = 42" in log
        assert "result [80, 82, 84, 86]" in log

    @pytest.mark.gpu
    def test_cuda_gdb_stops_at_a_line(self):
        commands = f"break source.rs:{LOAD}", "run", "info cuda kernels", "delete", "continue"
        code = "kernels.double(x, out)"
        log = under(debugger("cuda-gdb", *commands), code, "cuda", FERROKERN_DEBUG="1")
        assert re.search(rf"CUDA thread hit Breakpoint 1.*source\.rs:{LOAD}", log, re.DOTALL), log
        assert "result [80, 82, 84, 86]" in log

    def test_another_value_is_refused(self, monkeypatch):
        monkeypatch.setenv("FERROKERN_DEBUG", "yes")
        with pytest.raises(ValueError, match="FERROKERN_DEBUG must be 0 or 1, not `yes`"):
            fk.load(source=SOURCE)
