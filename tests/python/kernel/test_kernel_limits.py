"""What no GPU could load either works, or is refused when the kernel is compiled or loaded."""

import pickle
import re

import numpy as np
import pytest

import ferrokern as fk
from support.kernels import KERNELS, SAXPY


@pytest.fixture(scope="module")
def kernels():
    return fk.load(KERNELS / "types.rs")


def load(text):
    return fk.load(source=f"use ferrokern_std::prelude::*;\n{text}")


@pytest.mark.parametrize(("kernel", "length"), [("table", 1100), ("largest_table", 8180)])
def test_parameters_of_more_than_4352_bytes(kernels, device, kernel, length):
    out = np.zeros(2)
    getattr(kernels, kernel)(np.arange(5, 5 + length, dtype=np.uint32), out, device=device)
    assert out.tolist() == [5, 4 + length]


def test_only_those_need_a_later_ptx(kernels):
    assert ".version 8.1" in kernels.table.ptx.splitlines()
    assert ".version 8.0" in fk.load(SAXPY).saxpy.ptx.splitlines()


def test_a_struct_that_is_aligned_to_32_bytes(kernels, device):
    out = np.zeros(4)
    kernels.over_aligned(1, {"values": list(range(2, 10))}, 10, out, device=device)
    assert out.tolist() == [1, 2, 9, 10]


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (
            "#[kernel] pub fn k(_a: Constant<[u32; 8188]>, _b: Output<u8>) {}",
            "at most 32,736 bytes",
        ),
        (
            "#[repr(align(128))] pub struct S(u8); #[kernel] pub fn k(_s: Constant<S>) {}",
            "aligned to at most 64 bytes",
        ),
        (
            "pub struct S(u8, core::convert::Infallible); #[kernel] pub fn k(_s: S) {}",
            "`_s` has a type with no values",
        ),
        ("#[kernel] pub fn k(_f: fn(&u8)) {}", "pointer"),
    ],
)
def test_a_parameter_that_cannot_work(text, reason):
    with pytest.raises(fk.CompileError) as caught:
        load(text)
    # Quoted lines of source do not count: the library's hold the text of every refusal.
    assert reason in re.sub(r"^ *\d+ \|.*", "", str(caught.value), flags=re.MULTILINE)


def test_names_that_ptx_reserves():
    names = ["WARP_SZ", "function_name", "inlined_at", "A7"]
    with pytest.raises(fk.CompileError) as caught:
        load("".join(f"#[kernel] pub fn {name}() {{}}\n" for name in names))
    assert re.findall(r"PTX reserves the name `(\w+)`", str(caught.value)) == names


def test_the_name_of_a_c_function_that_the_code_calls():
    with pytest.raises(fk.CompileError, match=r"`vprintf` has the name of a C function"):
        load('#[kernel] pub fn vprintf() { println!("hello"); }')


def test_a_kernel_named_native(kernels, device):
    for module in kernels, pickle.loads(pickle.dumps(kernels)):
        out = np.zeros(1)
        module._native(out, device=device)
        assert out.item() == 1


@pytest.mark.parametrize("name", ["__all__", "__class__", "__name__", "__native__", "__reduce__"])
def test_a_name_that_the_module_object_needs(name, tmp_path):
    path = tmp_path / "named.ptx"
    path.write_text(f".version 8.0\n.target sm_75\n.visible .entry {name}()\n{{\nret;\n}}\n")
    with pytest.raises(ValueError, match=f"`{name}`.*rename"):
        fk.load(path, signatures={name: ""})


def test_a_kernel_that_a_macro_writes_keeps_the_macros_arguments_whole(kernels, device):
    out = np.zeros(1)
    kernels.from_a_macro(out, device=device)
    assert out.item() == (1 + 2) * 2
