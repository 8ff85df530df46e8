"""`ferrokern build`, and loading PTX: ours, an earlier release's and other people's."""

import os
import pickle
import re
import struct

import numpy as np
import pytest

import ferrokern as fk
from ferrokern._cli import main
from stored import format_1
from support import run_python

SAXPY = format_1.SAXPY_SOURCE

# In rust-cuda's convention, where a slice is an address and a length.
FOREIGN = """\
// Written without ferrokern.
.version 7.0
.target sm_75
.address_size 64

.visible .entry shift(
    .param .u64 shift_x,
    .param .u64 shift_length,
    .param .f32 shift_by,
    .param .u64 shift_out
)
{
    .reg .pred %past_the_end;
    .reg .b32 %thread;
    .reg .f32 %value, %by;
    .reg .b64 %x, %length, %out, %offset;

    ld.param.u64 %x, [shift_x];
    ld.param.u64 %length, [shift_length];
    ld.param.f32 %by, [shift_by];
    ld.param.u64 %out, [shift_out];
    mov.u32 %thread, %tid.x;
    cvt.u64.u32 %offset, %thread;
    setp.ge.u64 %past_the_end, %offset, %length;
    @%past_the_end ret;
    shl.b64 %offset, %offset, 2;
    add.u64 %x, %x, %offset;
    add.u64 %out, %out, %offset;
    ld.f32 %value, [%x];
    add.f32 %value, %value, %by;
    st.f32 [%out], %value;
    ret;
}
"""
SHIFT = "x: &[f32], by: f32, out: *mut f32"

SHAPED = """\
use ferrokern_std::prelude::*;

#[kernel]
pub fn split(
    pairs: View<[f32; 2], 2>,
    scales: View<f32, 1>,
    firsts: Output<f32, 2>,
    seconds: Rows<f32>,
    mut sums: PerRow<f32>,
) {
    for (index, slot) in firsts.indexed() {
        *slot = pairs[index][0];
    }
    for row in seconds {
        let inputs = (pairs.row(row.index()), scales);
        sums.set(&row, row.sum_of(inputs, |([a, b], _)| a + b));
        row.fill(inputs, |([_, b], scale)| b * scale);
    }
}
"""
SPLIT = (
    "pairs: View<[f32; 2], 2>, scales: View<f32, 1>, firsts: Output<f32, 2>, seconds: Rows<f32>, "
    "sums: PerRow<f32>"
)


@pytest.fixture
def source(tmp_path):
    path = tmp_path / "my kernels" / "é (v2)" / "saxpy.rs"
    path.parent.mkdir(parents=True)
    path.write_text(SAXPY)
    return path


@pytest.fixture
def load_ptx(tmp_path):
    def load(text, **options):
        (tmp_path / "kernel.ptx").write_bytes(text.encode() if isinstance(text, str) else text)
        return fk.load(tmp_path / "kernel.ptx", **options)

    return load


def build(source, *options):
    output = source.with_suffix(".ptx")
    assert main(["build", str(source), "-o", str(output), *options]) == 0
    return output


def edited(text, pattern, replacement):
    text, count = re.subn(pattern, replacement, text, count=1, flags=re.MULTILINE)
    assert count == 1
    return text


def assert_saxpy_runs(module, device):
    x, out = np.arange(1000, dtype=np.float32), np.empty(1000, np.float32)
    module.saxpy(2.0, x, x, out, device=device)
    assert np.array_equal(out, 3 * x)


def test_the_file_has_a_format_and_runs_on_old_gpus_and_drivers(source):
    ptx = build(source).read_text("ascii")
    assert ptx.startswith("// ferrokern-ptx 2\n")
    assert {".version 8.0", ".target sm_75"} <= set(ptx.splitlines())
    assert str(source.parent.parent.parent) not in ptx


def test_min_arch_raises_the_target(source):
    assert ".target sm_80" in build(source, "--min-arch", "sm_80").read_text().splitlines()


def test_a_kernels_own_min_arch_raises_the_target(source):
    source.write_text(SAXPY.replace("#[kernel]", '#[kernel(min_arch = "sm_86")]'))
    assert ".target sm_86" in build(source, "--min-arch", "sm_80").read_text().splitlines()


def test_it_loads_with_no_rust_no_source_and_no_cache(source, tmp_path):
    output = build(source)
    source.unlink()
    code = f"import ferrokern as fk; print(fk.load({str(output)!r}).saxpy.__doc__)"
    result = run_python(code, PATH=os.devnull, FERROKERN_CACHE_DIR=tmp_path / "cache")
    assert "`a * x + y`." in result.stdout


@pytest.mark.gpu
def test_it_runs_on_a_gpu(source):
    assert_saxpy_runs(fk.load(build(source)), "cuda")


@pytest.mark.parametrize("name", ["cpu", "sim"])
def test_it_runs_nowhere_else(name, load_ptx):
    with pytest.raises(ValueError, match=r"PTX.*cuda"):
        assert_saxpy_runs(load_ptx(format_1.SAXPY_PTX), name)


def test_a_failed_build_shows_the_diagnostics_and_keeps_the_old_file(source, capsys):
    output = build(source)
    before = output.read_bytes()
    source.write_text(SAXPY.replace("y[i]", "z[i]"))
    assert main(["build", str(source), "-o", str(output)]) != 0
    assert "cannot find value `z`" in capsys.readouterr().err
    assert output.read_bytes() == before


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        (["absent.rs", "-o", "out.ptx"], "absent.rs"),
        (["saxpy.rs", "-o", "saxpy.rs/out.ptx"], "saxpy.rs"),
        (["saxpy.rs", "-o", "out.ptx", "--min-arch", "sm_60"], "sm_60"),
        (["saxpy.rs", "-o", "saxpy.rs"], "saxpy.rs"),
    ],
)
def test_bad_input_gives_one_line_and_writes_nothing(arguments, named, source, capsys, monkeypatch):
    monkeypatch.chdir(source.parent)
    assert main(["build", *arguments]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert named in line
    assert (os.listdir(), source.read_text()) == (["saxpy.rs"], SAXPY)


SAVED = {
    "as built": format_1.SAXPY_PTX,
    "on Windows": "\ufeff" + format_1.SAXPY_PTX.replace("\n", "\r\n"),
}


@pytest.mark.parametrize("saved", SAVED)
def test_format_1_loads(saved, load_ptx):
    documentation = load_ptx(SAVED[saved]).saxpy.__doc__
    assert "saxpy(a: f32, x: &[f32], y: &[f32], out: Output<f32>)" in documentation
    assert "`a * x + y`." in documentation


@pytest.mark.gpu
@pytest.mark.parametrize("saved", SAVED)
def test_format_1_runs_and_reports_a_panic(saved, load_ptx):
    module, short = load_ptx(SAVED[saved]), np.float32([1])
    with pytest.raises(fk.KernelPanic) as caught:
        module.saxpy(2.0, short, short, np.empty(2, np.float32), device="cuda")
    assert (caught.value.file, caught.value.line) == ("saxpy.rs", 8)
    assert_saxpy_runs(module, "cuda")


def test_format_1_with_shaped_arrays_loads(load_ptx):
    parameters = "x: View<f32, 2>, cells: Output<f32, 2>, rows: Rows<u32>, each: PerRow<u32>"
    assert parameters in load_ptx(format_1.ARRAYS_PTX).spread.__doc__


@pytest.mark.gpu
def test_format_1_with_shaped_arrays_runs(load_ptx):
    x = np.arange(6, dtype=np.float32).reshape(3, 2).T
    # Its code knows nothing of an output's strides.
    cells = fk.zeros((3, 2), np.float32, device="cuda").T
    rows, each = np.zeros((4, 9), "u4"), np.zeros(4, "u4")
    load_ptx(format_1.ARRAYS_PTX).spread(x, cells, rows, each, device="cuda")
    assert cells.tolist() == x.tolist()
    assert rows.tolist() == [list(range(9))] * 4
    assert each.tolist() == [0, 1, 2, 3]


def test_a_later_format_asks_for_an_upgrade(load_ptx):
    with pytest.raises(ValueError, match=r"format 200.*upgrade"):
        load_ptx(edited(format_1.SAXPY_PTX, "ferrokern-ptx 1", "ferrokern-ptx 200"))


@pytest.mark.parametrize(
    ("pattern", "replacement"),
    [
        ("ferrokern-ptx 1", "ferrokern-ptx one"),
        (r"^// end\n", ""),
        (r"^// kernel .*\n", ""),
        (r"^// kernel .*", "// kernel absent"),
        (r"^// parameter y .*\n", ""),
        ("x slice", "x sliver"),
        ("x slice 4 4 f32", "x slice 4"),
        ("x slice 4 4", "x slice 8 4"),
        ("x slice 4 4", "x slice 4 0"),
        ("a value 4 4 f32", "a value 8 8 f64"),
        ("a value 4", f"a value {2**64}"),
        (r"^// parameter y[\s\S]*", ""),
    ],
)
def test_a_damaged_header(pattern, replacement, load_ptx):
    damaged = edited(format_1.SAXPY_PTX, pattern, replacement)
    with pytest.raises(ValueError, match=r"kernel\.ptx"):
        load_ptx(damaged)


@pytest.mark.parametrize("contents", [b"", b"\x7fELF\x02\x01\xff\x00", SAXPY], ids=len)
def test_a_file_that_is_not_ptx(contents, load_ptx):
    with pytest.raises(ValueError, match=r"kernel\.ptx"):
        load_ptx(contents)


def test_foreign_ptx_asks_for_signatures(load_ptx):
    with pytest.raises(ValueError, match="signatures"):
        load_ptx(FOREIGN)


def test_foreign_ptx_shows_the_signature_that_it_was_given(load_ptx):
    assert f"shift({SHIFT})" in load_ptx(FOREIGN, signatures={"shift": SHIFT}).shift.__doc__


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("signature", "by"),
    [(SHIFT, 0.5), (SHIFT.replace("by: f32", "by: [u8; 4]"), struct.pack("f", 0.5))],
    ids=["number", "bytes"],
)
def test_foreign_ptx_runs(signature, by, load_ptx):
    shift, out = load_ptx(FOREIGN, signatures={"shift": signature}).shift, np.zeros(4, np.float32)
    shift(np.float32([1, 2, 3]), by, out, grid=1, block=32, device="cuda")
    assert out.tolist() == [1.5, 2.5, 3.5, 0]
    with pytest.raises(TypeError, match=r"shift.*x"):
        shift(np.float64([1]), by, out, grid=1, device="cuda")


@pytest.mark.parametrize(
    "signature",
    [
        "",
        "x: &[f32], by: f32",
        f"{SHIFT}, more: u32",
        "x: *const f32, by: f32, out: *mut f32",
        "x: &[f32], by: f64, out: *mut f32",
        "x: &[f32], by: float, out: *mut f32",
        "x: &[f32, by: f32, out: *mut f32",
        "x: &[f32], by: [u8; 99999999999999999999], out: *mut f32",
    ],
)
def test_a_wrong_signature_names_its_kernel(signature, load_ptx):
    with pytest.raises(ValueError, match="shift"):
        load_ptx(FOREIGN, signatures={"shift": signature})


@pytest.fixture(scope="module")
def ptx(tmp_path_factory):
    source = tmp_path_factory.mktemp("shaped") / "split.rs"
    source.write_text(SHAPED)
    return build(source).read_text()


class TestShapedParameters:
    @pytest.fixture(params=["header", "signatures"])
    def split(self, request, ptx, load_ptx):
        if request.param == "header":
            return load_ptx(ptx).split
        return load_ptx(ptx[ptx.index(".version") :], signatures={"split": SPLIT}).split

    def test_the_header(self, ptx):
        assert re.findall(r"^// parameter (.*)", ptx, re.MULTILINE) == [
            "pairs view2 8 4 [f32;2]",
            "scales view 4 4 f32",
            "firsts output2 4 4 f32",
            "seconds rows 4 4 f32",
            "sums per_row 4 4 f32",
        ]

    def test_they_load_and_pickle(self, split):
        for kernel in split, pickle.loads(pickle.dumps(split)):
            assert f"split({SPLIT})" in kernel.__doc__

    @pytest.mark.gpu
    def test_they_run_on_a_gpu(self, split):
        pairs = np.arange(70, dtype=np.float32).reshape(7, 5, 2).swapaxes(0, 1)
        scales = np.arange(7, dtype=np.float32)[::-1]
        for kernel in split, pickle.loads(pickle.dumps(split)):
            (firsts, seconds), sums = np.zeros((2, 5, 7), np.float32), np.zeros(5, np.float32)
            kernel(pairs, scales, firsts, seconds, sums, device="cuda")
            assert np.array_equal([firsts, seconds], [pairs[..., 0], pairs[..., 1] * scales])
            assert np.array_equal(sums, pairs.sum((1, 2)))

    @pytest.mark.parametrize(
        ("right", "wrong"),
        [
            ("view2", "view3"),
            ("view2", "view"),
            ("view2", "view0"),
            ("view2", "view2x"),
            ("view2", f"view{2**60 + 2}"),
            ("output2", "output"),
            ("seconds rows", "seconds rows2"),
            ("seconds rows", "seconds per_row"),
            ("sums per_row", "sums per_row2"),
            ("view2 8 4", "view2 8 2"),
            ("view2 8 4", "view2 8 16"),
        ],
    )
    def test_a_damaged_header(self, ptx, load_ptx, right, wrong):
        with pytest.raises(ValueError, match=r"kernel\.ptx"):
            load_ptx(edited(ptx, right, wrong))

    @pytest.mark.parametrize(
        ("right", "wrong"),
        [
            ("2], 2>", "2], 3>"),
            ("2], 2>", "2]>"),
            ("2], 2>", "2], 0>"),
            ("2], 2>", "2], N>"),
            ("2], 2>", "2], 2"),
            ("2], 2>", "2], 2>>"),
            ("Output<f32, 2>", "Output<f32>"),
            ("Rows<f32>", "Rows<f32, 2>"),
            ("PerRow<f32>", "Rows<f32>"),
        ],
    )
    def test_a_wrong_signature(self, ptx, load_ptx, right, wrong):
        signatures = {"split": SPLIT.replace(right, wrong)}
        with pytest.raises(ValueError, match="split"):
            load_ptx(ptx[ptx.index(".version") :], signatures=signatures)


def test_a_signature_for_a_kernel_that_is_not_there(load_ptx):
    with pytest.raises(ValueError, match="shfit"):
        load_ptx(FOREIGN, signatures={"shfit": SHIFT})


def test_signatures_are_only_for_ptx(source):
    with pytest.raises((TypeError, ValueError), match="signatures"):
        fk.load(source, signatures={"saxpy": SHIFT})


@pytest.mark.gpu
def test_damaged_ptx_shows_the_drivers_log_and_leaves_the_gpu_usable(load_ptx):
    module = load_ptx(edited(FOREIGN, "add.f32", "frobnicate.f32"), signatures={"shift": SHIFT})
    with pytest.raises(fk.CudaError, match="frobnicate"):
        module.shift(np.float32([1]), 1.0, np.float32([0]), grid=1, device="cuda")
    assert_saxpy_runs(load_ptx(format_1.SAXPY_PTX), "cuda")
