"""Which compiles of a kernel the driver is asked for, seen through a mock of it."""

import json
import textwrap

import pytest

import ferrokern as fk

SOURCE = """
use ferrokern_std::prelude::*;

#[kernel]
pub fn totals(x: View<f32, 2>, mut sums: PerRow<f32>) {
    for row in sums.rows(x.shape()[1]) {
        sums.set(&row, row.sum_of(x.row(row.index()), |value| value));
    }
}

#[kernel]
pub fn nothing() {}
"""

# `launch` gives the number of compiles that a launch has asked for.
PRELUDE = f"""
import re, warnings
warnings.simplefilter("always")
warnings.showwarning = lambda message, *_: print(message)
totals = fk.load(source={SOURCE!r}).totals

def last_ptx():
    return ctypes.c_char_p.in_dll(driver(), "last_ptx").value.decode()

def arrays(rows, width):
    return fk.empty((rows, width), "float32"), fk.empty(rows, "float32")

def launch(*arguments, **options):
    before = number("loads")
    totals(*arguments, **options)
    return number("loads") - before
"""


@pytest.fixture
def run(simulate):
    def run(code, **env):
        return simulate(PRELUDE + textwrap.dedent(code), FERROKERN_DEVICE="cuda", **env)

    return run


def test_only_a_large_launch_of_a_new_kind_is_compiled_for(run):
    lines = run("""
        shapes = (5, 256), (9, 1001), (9000, 240), (9001, 240), (9000, 248), (9000, 251), (9, 256)
        print([launch(*arrays(*shape)) for shape in shapes])
        print(launch(fk.empty((256, 9000), "float32").T, fk.empty(9000, "float32")))
    """)
    assert lines == ["[1, 0, 1, 0, 0, 1, 0]", "1"]


def test_the_constants_of_a_version_that_does_not_run_make_no_variant(run):
    lines = run("""
        widths = 160, 192, 256  # A thread has three or four vectors, of which some may be missing.
        launch(*arrays(5, 256))
        print([launch(*arrays(9000, width)) for width in widths])
        sums = fk.empty(9000, "float32")
        print([launch(fk.empty((width, 9000), "float32").T, sums) for width in widths])
    """)
    assert lines == ["[1, 1, 1]", "[1, 0, 0]"]


def test_each_constant_gets_the_value_that_the_kernel_would_compute(run):
    [line] = run("""
        launch(*arrays(2, 70))
        before = last_ptx()
        launch(*arrays(20_000, 70))
        pairs = zip(before.splitlines(), last_ptx().splitlines(), strict=True)
        changed = [new for old, new in pairs if "//launch constant" in old]
        print([int(re.fullmatch(r"\\tmov.b32 %r\\d+, (\\d+);", it)[1]) for it in changed])
    """)
    # Besides yes and no, these are the team's size, a thread's vectors, and a head's bits.
    assert set(json.loads(line)) == {0, 1, 4, 2, 6}


def test_the_other_kernels_of_a_file_are_not_compiled_again(run, tmp_path):
    file = tmp_path / "both.ptx"
    file.write_text(fk.load(source=SOURCE).totals.ptx)
    lines = run(f"""
        totals = fk.load({str(file)!r}).totals
        for rows in 5, 9000:
            launch(*arrays(rows, 256))
            print(*re.findall(r"\\.entry (\\w+)", last_ptx()))
    """)
    assert lines == ["nothing totals", "totals"]


def test_a_brace_in_inline_assembly_does_not_end_its_kernel(run, tmp_path):
    file, ptx = tmp_path / "braces.ptx", fk.load(source=SOURCE).totals.ptx
    head, tail = ptx.split(".entry nothing")
    file.write_text(f"{head}.entry nothing" + tail.replace("\tret;", "{\n}\n\tbrkpt;\n\tret;", 1))
    lines = run(f"""
        totals = fk.load({str(file)!r}).totals
        for rows in 5, 9000:
            launch(*arrays(rows, 256))
            print("brkpt" in last_ptx())
    """)
    assert lines == ["True", "False"]


def test_a_damaged_formula_is_refused(tmp_path):
    file = tmp_path / "damaged.ptx"
    file.write_text(fk.load(source=SOURCE).totals.ptx.replace("parameter,64,0,", "parameter,64,9,"))
    with pytest.raises(ValueError, match="a launch constant of `totals` is damaged"):
        fk.load(file)


def test_the_warning_and_the_report_name_the_spills_of_the_compile_that_runs(run):
    lines = run(
        """
        for block in 256, 1024, 1024:
            print("launching")
            launch(*arrays(3, 9000), block=block)
        for block in 256, 1024:
            totals.report(*arrays(3, 9000), block=block)
        """,
        MAX_THREADS=640,
        REGISTERS=96,
        LIMIT_SPILLS=120,
    )
    assert lines[:2] == [lines[3]] * 2 == ["launching"] * 2
    assert "its 64 registers, and spills 120 bytes" in lines[2]
    assert "a smaller `block`" in lines[2]
    memory = [" ".join(line.split()) for line in lines if "local memory  " in line]
    assert ["120 are spills" in line for line in memory] == [False, True]
