"""For each thing that a safe kernel cannot do, a program that tries, and why it is refused."""

import re

import pytest

import ferrokern as fk

HEAD = """\
use ferrokern_std::prelude::*;

type Forever = Output<'static, f32>;
type Exclusive<'a> = &'a mut [f32];
type Address = *mut f32;

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Holder<T> {
    held: T,
}
"""

OUTLIVES = r"must outlive `'static`|borrow lasts for `'static`"
EXCLUSIVE = r"cannot take `&mut`"
RAW = r"raw pointer must be an `unsafe fn`"
INSIDE = r"pointer or reference inside"
CELL = r"a cell other than a slice of atomics"

MISUSES = {
    "forge-from-fields": (
        "let _forged: Output<f32> = Output { ..out };",
        r"of struct `[\w:]*Output` (is|are) private",
    ),
    "forge-by-default": (
        "let _forged: Output<f32> = Default::default();",
        r"Output<.*>: Default` is not satisfied",
    ),
    "forge-by-transmute": (
        "let _forged: Output<f32> = core::mem::transmute([0_usize; 2]);",
        r"call to unsafe function",
    ),
    "clone": ("let _twin = out.clone();", r"no method named `clone`"),
    "copy": ("let _twins = (out, out);", r"use of moved value: `out`"),
    "clone-the-iterator": ("let _twin = out.into_iter().clone();", r"no method named `clone`"),
    "iterate-twice": ("for _ in out {} for _ in out {}", r"use of moved value: `out`"),
    "iterate-a-borrow": ("for _ in &out {}", r"`&[\w:]*Output<.*>` is not an iterator"),
    "index": ("let _any = out[0];", r"cannot index into a value of type `[\w:]*Output"),
    "send-to-another-lane": (
        "warp::shuffle(out, 0);",
        r"Output<.*>: [\w:]*Plain` is not satisfied",
    ),
    "keep": ("let _kept: Forever = out;", OUTLIVES),
    "keep-an-element": ("for (_, slot) in out { let _kept: &'static mut f32 = slot; }", OUTLIVES),
}

PARAMETERS = {
    "Output<'static, f32>": OUTLIVES,
    "Forever": OUTLIVES,
    "&'static [f32]": OUTLIVES,
    "&mut [f32]": EXCLUSIVE,
    "&mut f32": EXCLUSIVE,
    "Exclusive": EXCLUSIVE,
    "*const f32": RAW,
    "*mut f32": RAW,
    "Address": RAW,
    "Holder<*mut f32>": INSIDE,
    "Holder<Holder<&f32>>": INSIDE,
    "Holder<Output<f32>>": INSIDE,
    "Holder<fn()>": INSIDE,
    "[Address; 2]": INSIDE,
    "core::ptr::NonNull<f32>": INSIDE,
    "Constant<Holder<Address>>": INSIDE,
    "&Holder<Address>": INSIDE,
    "&[&f32]": INSIDE,
    "&[Holder<Address>]": INSIDE,
    "Output<&f32>": INSIDE,
    "Output<Holder<Address>>": INSIDE,
    "&[core::cell::Cell<f32>]": CELL,
    "&Holder<core::cell::Cell<f32>>": CELL,
}


def program(parameter, body="", qualifier=""):
    return f"{HEAD}\n#[kernel]\npub {qualifier} fn attempt({parameter}) {{ {body} }}\n"


def assert_refused(source, reason):
    with pytest.raises(fk.CompileError) as caught:
        fk.load(source=source)
    diagnostics = str(caught.value)
    # Quoted lines of source do not count: the library's hold the text of every refusal.
    explanation = re.sub(r"^ *\d+ \|.*", "", diagnostics, flags=re.MULTILINE)
    assert re.search(reason, explanation), diagnostics
    assert "fn attempt" in diagnostics or "#[kernel]" in diagnostics, diagnostics


@pytest.mark.parametrize(("body", "reason"), MISUSES.values(), ids=MISUSES)
def test_a_misuse_of_an_output(body, reason):
    assert_refused(program("out: Output<f32>", body), reason)


@pytest.mark.parametrize(("parameter", "reason"), PARAMETERS.items(), ids=PARAMETERS)
def test_a_parameter_of_a_safe_kernel(parameter, reason):
    assert_refused(program(f"_given: {parameter}"), reason)


def test_an_unsafe_kernel_cannot_take_a_mutable_slice_either():
    assert_refused(program("_given: &mut [f32]", qualifier="unsafe"), EXCLUSIVE)


def test_each_instance_of_a_generic_kernel_is_checked():
    assert_refused(f"{HEAD}#[kernel(T = [f32, Address])] pub fn attempt<T>(_given: T) {{}}", RAW)


@pytest.mark.parametrize(
    "source",
    [
        program("out: Output<Holder<f32>>", "for (_, slot) in out { slot.held = 1.0; }"),
        program("_a: Address, _b: Holder<Address>, _c: &[Address]", qualifier="unsafe"),
    ],
    ids=["safe", "unsafe"],
)
def test_the_same_program_compiles_without_the_mistake(source):
    assert callable(fk.load(source=source).attempt)
