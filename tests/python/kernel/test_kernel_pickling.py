"""Modules, kernels and closures pickle as text, and open anywhere and in every later release."""

import ast
import copy
import os
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest

import ferrokern as fk
from stored import format_1
from support import run_python
from support.kernels import KERNELS

FILES = {
    "fill.rs": """\
use ferrokern_std::prelude::*;

mod value;

/// Writes one number everywhere.
#[kernel(T = [u32, f32])]
pub fn fill<T: Plain + From<u8>>(out: Output<T>) {
    for (_, slot) in out {
        *slot = value::VALUE.into();
    }
}
""",
    "value.rs": 'pub const VALUE: u8 = include_bytes!("value.bin")[1];\n',
    "value.bin": "\xff\x2a",
}


@pytest.fixture
def module(tmp_path):
    """Its files are gone, as they are on another machine."""
    folder = tmp_path / "sources"
    folder.mkdir()
    for name, text in FILES.items():
        (folder / name).write_text(text, encoding="latin-1")
    module = fk.load(folder / "fill.rs")
    shutil.rmtree(folder)
    return module


@pytest.fixture
def print_in_a_new_process(tmp_path):
    def run(value, expression, **env):
        path = tmp_path / "value.pickle"
        path.write_bytes(pickle.dumps(value))
        code = f"""
            import pickle
            import numpy as np

            def filled(kernel, dtype):
                out = np.zeros(2, dtype)
                kernel(out)
                return out.tolist()

            with open({str(path)!r}, "rb") as file:
                value = pickle.load(file)
            print({expression})
        """
        return run_python(code, **env).stdout.strip()

    return run


def test_a_module_and_a_kernel_run_in_a_new_process(module, device, print_in_a_new_process):
    expression = "filled(value[0].fill, np.uint32), filled(value[1], np.float32)"
    printed = print_in_a_new_process((module, module.fill), expression, FERROKERN_DEVICE=device)
    assert printed == "[42, 42] [42.0, 42.0]"


def test_views_and_rows_run_in_a_new_process(device, print_in_a_new_process):
    lower, move = fk.load(KERNELS / "rows.rs").lower, fk.load(KERNELS / "views.rs").copy_vectors
    x = np.arange(4, dtype=np.float32)
    calls = [
        (lower, x.reshape(2, 2).T, *(np.zeros(shape, np.float32) for shape in [(2, 2), 2, 2])),
        (move, x.reshape(1, 1, 4), np.zeros((1, 1, 4), np.float32)),
    ]
    expression = (
        "[kernel(x, *outs) or [out.tolist() for out in outs] for kernel, x, *outs in value]"
    )
    printed = print_in_a_new_process(calls, expression, FERROKERN_DEVICE=device)
    assert ast.literal_eval(printed) == [[[[-2, 0], [-2, 0]], [2, 4], [2, 3]], [[[[0, 1, 2, 3]]]]]


def test_the_sources_travel(module, print_in_a_new_process, tmp_path):
    # No cache can have this text for the CPU, since it is never launched here.
    source = f"{format_1.SAXPY_SOURCE}// {tmp_path}"
    expression = "filled(lambda out: value(2.0, [1.0, 2.0], [1.0, 1.0], out), np.float32)"
    env = {"CUDA_VISIBLE_DEVICES": "", "FERROKERN_DEVICE": None}
    assert print_in_a_new_process(fk.load(source=source).saxpy, expression, **env) == "[3.0, 5.0]"


def test_it_opens_with_no_rust_and_no_cache(module, print_in_a_new_process, tmp_path):
    env = {"PATH": os.devnull, "FERROKERN_CACHE_DIR": tmp_path / "cache"}
    printed = print_in_a_new_process(module, "value.fill.__doc__", **env)
    assert "Writes one number everywhere." in printed


@pytest.mark.parametrize("protocol", range(2, pickle.HIGHEST_PROTOCOL + 1))
def test_a_kernel_that_has_run_pickles_again_and_again(module, protocol, device):
    kernel = module.fill
    for _ in range(3):
        out = np.zeros(1, np.uint32)
        kernel(out, device=device)
        assert out.tolist() == [42]
        kernel = pickle.loads(pickle.dumps(kernel, protocol))


def test_a_deep_copy_works(module):
    assert copy.deepcopy(module).fill.__doc__ == module.fill.__doc__


def test_a_module_of_ptx_alone_pickles(tmp_path):
    (tmp_path / "saxpy.ptx").write_text(format_1.SAXPY_PTX)
    module = fk.load(tmp_path / "saxpy.ptx")
    (tmp_path / "saxpy.ptx").unlink()
    assert pickle.loads(pickle.dumps(module)).saxpy.__doc__ == module.saxpy.__doc__


def test_given_signatures_travel(tmp_path):
    without_header = format_1.SAXPY_PTX[format_1.SAXPY_PTX.index(".version") :]
    (tmp_path / "saxpy.ptx").write_text(without_header)
    signature = "k: f32, p: &[f32], q: &[f32], r: [u8; 16]"
    module = fk.load(tmp_path / "saxpy.ptx", signatures={"saxpy": signature})
    assert signature in pickle.loads(pickle.dumps(module.saxpy)).__doc__


def test_closures_run_in_a_new_process(device, print_in_a_new_process):
    fused = fk.elementwise("|a, b, c| (a * b + c).maximum(0.0)")
    wide = fk.reduction(map="|x| x * x", combine="|a, b| a + b", identity=0, dtype=np.int64)
    assert fused([1.0], 1, 1, device=device).tolist() == [2]
    expression = "value[0]([1.0, -4.0], 2, 3).tolist(), value[1](np.int8([100, 100]))"
    printed = print_in_a_new_process((fused, wide), expression, FERROKERN_DEVICE=device)
    assert printed == "[5.0, 0.0] 20000"


def test_a_stored_module_and_kernel_run(device):
    module, kernel = pickle.loads(format_1.MODULE_AND_KERNEL_PICKLE)
    for saxpy in (module.saxpy, kernel):
        x, out = np.float32([1, 2]), np.zeros(2, np.float32)
        saxpy(2.0, x, x, out, device=device)
        assert out.tolist() == [3, 6]


def stored_struct_kernel(header_format):
    """`advance(p: P { dt: f32, steps: i32 }, moves: &bool, out)`. The files must never change."""
    path = Path(format_1.__file__).with_name(f"format_{header_format}_struct.pickle")
    return pickle.loads(path.read_bytes()).advance


@pytest.mark.parametrize("header_format", [1, 2])
def test_a_stored_kernel_that_takes_a_struct_runs(device, header_format):
    record = np.array((0.5, 6), [("dt", "f4"), ("steps", "i4")])
    for p in record, record.tobytes():
        out = np.zeros(1, np.float32)
        stored_struct_kernel(header_format)(p, np.uint8([255]).view(bool), out, device=device)
        assert out.item() == 3


def test_a_stored_kernel_of_format_2_has_its_fields():
    with pytest.raises(TypeError, match=r"P\.dt"):
        stored_struct_kernel(2)(np.zeros((), "i4,f4"), [True], np.zeros(1, np.float32))


def test_stored_closures_run(device):
    fused, wide = pickle.loads(format_1.CLOSURES_PICKLE)
    assert fused([1.0, -4.0], 2, 3, device=device).tolist() == [5, 0]
    assert wide(np.int8([100, 100]), device=device) == 20000


@pytest.mark.parametrize(
    ("stored", "before_the_format"),
    [
        (format_1.MODULE_AND_KERNEL_PICKLE, b"restore_module\x94\x93\x94(K"),
        (format_1.CLOSURES_PICKLE, b"restore_elementwise\x94\x93\x94K"),
        (format_1.CLOSURES_PICKLE, b"restore_reduction\x94\x93\x94(K"),
    ],
    ids=["module", "elementwise", "reduction"],
)
def test_a_later_format_asks_for_an_upgrade(stored, before_the_format):
    with pytest.raises(pickle.UnpicklingError, match=r"format 200.*upgrade"):
        pickle.loads(stored.replace(before_the_format + b"\x01", before_the_format + b"\xc8"))
