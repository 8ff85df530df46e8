"""Programs that would break a promise of an array type such as `Output`, and do not compile.

Each is one line of a larger file, and must have an error of its own. The promises that are kept at
run time are tested with each type.
"""

import functools
import re

import pytest

import ferrokern as fk

HEAD = """\
#![allow(unused)]
use core::cell::Cell;
use ferrokern_std::atomic::AtomicU32;
use ferrokern_std::output::{Outputs, Zip};
use ferrokern_std::prelude::*;
use ferrokern_std::rows::Inputs;

#[repr(C)]
pub struct Holder<T>(T);
fn send(_: impl Send) {}
fn share(_: impl Sync) {}
fn first<'a>(rows: Rows<'a, f32>) -> Row<'a, f32> { rows.into_iter().next().unwrap() }
fn one<'a>(groups: Groups<'a, f32, 8>) -> Group<'a, f32, 8> { groups.into_iter().next().unwrap() }
"""
ALL = (
    "x: View<f32, 2>, a: Output<f32, 2>, b: Output<f32, 2>, rows: Rows<f32>, mut each: PerRow<f32>"
    ", groups: Groups<f32, 8>, anywhere: Scatter<f32, 2>"
)

OUTLIVES = r"must outlive `'static`|borrow lasts for `'static`"
INSIDE = r"cannot take a pointer or reference inside another type, or a cell"
NO_CLONE = r"no method named `clone`"
NO_DEFAULT = r"Default` is not satisfied"
NOT_PLAIN = r"Plain` is not satisfied"
NOT_SEND = r"cannot be sent between threads"
NOT_SYNC = r"cannot be shared between threads"
UNSAFE = r"call to unsafe function"


def moved(name):
    return rf"(use|borrow) of moved value: `{name}`"


def derived(definition, layout="#[repr(C)]"):
    return f"{layout} #[derive(Clone, Copy, Plain)] {definition}"


NOT_AN_ITEM = r"is not a number, an array of numbers or a struct that derives `Plain`"

BODIES = {
    "plain-pointer": (derived("struct S(*const u8);"), NOT_PLAIN),
    "plain-reference": (derived("struct S(&'static u8);"), NOT_PLAIN),
    "plain-function": (derived("struct S(fn());"), NOT_PLAIN),
    "plain-bool": (derived("struct S(bool);"), NOT_PLAIN),
    "plain-bools": (derived("struct S([bool; 2]);"), NOT_PLAIN),
    "plain-char": (derived("struct S(char);"), NOT_PLAIN),
    "plain-nonzero": (derived("struct S(core::num::NonZeroU8);"), NOT_PLAIN),
    "plain-tuple": (derived("struct S((u8, u32));"), NOT_AN_ITEM),
    "plain-aligned": (derived("struct S(Aligned<u8>);"), NOT_AN_ITEM),
    "plain-padding": (derived("struct S(u8, u32);"), r"`S` has padding"),
    "plain-padding-at-the-end": (derived("struct S(u32);", "#[repr(C, align(8))]"), r"has padding"),
    "plain-size-zero": (derived("struct S(u8, [u8; 0]);"), r"size zero"),
    "plain-no-fields": (derived("struct S;"), r"without fields"),
    "plain-any-layout": (derived("struct S(u8);", "#[repr(align(1))]"), r"add `#\[repr\(C\)\]`"),
    "plain-packed": (derived("struct S(u8, u32);", "#[repr(C, packed(1))]"), r"a packed struct"),
    "plain-generic": (derived("struct S<T>(T);"), r"a generic struct"),
    "plain-enum": (derived("enum S { A }"), r"only a struct"),
    "plain-union": (derived("union S { a: u8, b: u32 }"), r"only a struct"),
    "view-write": ("x[[0, 0]] = 1.0;", r"cannot assign to data in an index"),
    "view-write-through-get": ("*x.get([0, 0]).unwrap() = 1.0;", r"data in a `&` reference"),
    "view-write-through-neighbour": (
        "*x.neighbour([0, 0], [1, 1]) = 1.0;",
        r"data in a `&` reference",
    ),
    "view-too-few-indices": ("x[[0]];", r"mismatched types"),
    "view-widen": ("let mut x = x; x.shape = [9, 9];", r"field `shape` .* is private"),
    "view-restride": ("let mut x = x; x.strides = [9, 9];", r"field `strides` .* is private"),
    "view-address": ("x.row(0).start_and_stride();", r"is private"),
    "view-load-references": ("View::new(&[&1], [1]).load::<1>([0]);", NOT_PLAIN),
    "view-outlive-a-slice": (
        "let view = { let local = [x[[0, 0]]]; View::new(&local, [1]) }; view[[0]];",
        r"`local` does not live long enough",
    ),
    "view-change-the-slice": (
        "let mut local = [1]; let view = View::new(&local, [1]); local[0] = 2; view[[0]];",
        r"because it is borrowed",
    ),
    "view-keep": ("let _: View<'static, f32, 2> = x.clone();", OUTLIVES),
    "view-keep-a-row": ("let kept: View<'static, f32, 1> = x.row(0);", OUTLIVES),
    "view-keep-an-element": ("let kept: &'static f32 = x.neighbour([0, 0], [1, 1]);", OUTLIVES),
    "output-index-twice": ("a.indexed(); a.indexed();", moved("a")),
    "output-index-and-iterate": ("a.indexed(); for _ in a {}", moved("a")),
    "output-zip-with-itself": ("a.zip(a);", moved("a")),
    "output-iterate-after-zip": ("a.zip(b); for _ in b {}", moved("b")),
    "output-iterate-a-zip-twice": ("let z = a.zip(b); for _ in z {} z.indexed();", moved("z")),
    "output-zip-a-borrow": ("a.zip(&b);", r"Outputs<.>` is not satisfied"),
    "output-zip-rows": ("a.zip(rows);", r"Outputs<.>` is not satisfied"),
    "output-zip-unchecked": ("Zip(a, b);", r"private fields"),
    "output-clone-a-zip": ("a.zip(b).clone();", NO_CLONE),
    "output-clone-indexed": ("a.indexed().clone();", NO_CLONE),
    "output-widen": ("let mut a = a; a.shape = [9, 9];", r"field `shape` .* is private"),
    "output-take-any-slot": ("fn any(out: impl Outputs<1>) { out.slot([0], true); }", UNSAFE),
    "output-implement": ("struct Mine; impl Outputs<1> for Mine {}", r"sealed::Outputs<1>` is not"),
    "output-send": ("send(a);", NOT_SEND),
    "output-share": ("share(a);", NOT_SYNC),
    "output-send-a-zip": ("send(a.zip(b).indexed());", NOT_SEND),
    "output-keep-an-indexed-element": (
        "for (_, slot) in a.indexed() { let kept: &'static mut f32 = slot; }",
        OUTLIVES,
    ),
    "output-keep-a-zipped-element": (
        "for (_, (_, slot)) in a.zip(b) { let kept: &'static mut f32 = slot; }",
        OUTLIVES,
    ),
    "rows-default": ("let forged: Rows<f32> = Default::default();", NO_DEFAULT),
    "rows-clone": ("rows.clone();", NO_CLONE),
    "rows-clone-the-iterator": ("rows.into_iter().clone();", NO_CLONE),
    "rows-iterate-twice": ("for _ in rows {} for _ in rows {}", moved("rows")),
    "rows-iterate-a-borrow": ("for _ in &rows {}", r"is not an iterator"),
    "rows-index": ("rows[0];", r"cannot index into"),
    "rows-send": ("send(rows);", NOT_SEND),
    "rows-share": ("share(rows);", NOT_SYNC),
    "rows-keep": ("let kept: Rows<'static, f32> = rows;", OUTLIVES),
    "row-default": ("let forged: Row<f32> = Default::default();", NO_DEFAULT),
    "row-clone": ("first(rows).clone();", NO_CLONE),
    "row-clone-the-iterator": ("first(rows).into_iter().clone();", NO_CLONE),
    "row-index": ("first(rows)[0];", r"cannot index into"),
    "row-renumber": ("first(rows).index = 0;", r"field `index` .* is private"),
    "row-iterate-twice": ("let row = first(rows); for _ in row {} for _ in row {}", moved("row")),
    "row-iterate-after-fill": (
        "let row = first(rows); row.fill(x.row(0), |x| x); for _ in row {}",
        moved("row"),
    ),
    "row-two-passes-at-once": (
        "let mut row = first(rows); row.iter_mut().zip(row.iter_mut());",
        r"as mutable more than once",
    ),
    "row-fill-during-a-pass": (
        "let mut row = first(rows); let pass = row.iter_mut(); row.fill(x.row(0), |x| x); pass;",
        r"cannot move out of `row` because it is borrowed",
    ),
    "row-send": ("send(first(rows));", NOT_SEND),
    "row-share": ("share(first(rows));", NOT_SYNC),
    "row-send-to-another-lane": ("warp::shuffle(first(rows), 0);", NOT_PLAIN),
    "row-reduce-references": ("first(rows).reduce(&x[[0, 0]], |a, _| a);", NOT_PLAIN),
    "row-reduce-bools": ("first(rows).max(true);", NOT_PLAIN),
    "row-read-an-output": ("first(rows).sum_of(a, |_| 0);", r"is not an input for a row"),
    "row-implement-inputs": ("struct Mine; impl Inputs for Mine {}", r"sealed::Inputs` is not"),
    "row-load-any-column": ("fn any(x: impl Inputs) { x.load::<4>(9, 0); }", UNSAFE),
    "row-keep": ("let kept: Row<'static, f32> = first(rows);", OUTLIVES),
    "row-keep-an-element": (
        "for (_, slot) in first(rows) { let kept: &'static mut f32 = slot; }",
        OUTLIVES,
    ),
    "per-row-default": ("let forged: PerRow<f32> = Default::default();", NO_DEFAULT),
    "per-row-clone": ("each.clone();", NO_CLONE),
    "per-row-read": ("each[0];", r"cannot index into"),
    "per-row-iterate": ("for _ in each {}", r"is not an iterator"),
    "per-row-set-by-number": ("each.set(&0, 1.0);", r"mismatched types"),
    "per-row-send": ("send(each);", NOT_SEND),
    "per-row-share": ("share(each);", NOT_SYNC),
    "per-row-keep": ("let kept: PerRow<'static, f32> = each;", OUTLIVES),
    "groups-default": ("let forged: Groups<f32, 8> = Default::default();", NO_DEFAULT),
    "groups-clone": ("groups.clone();", NO_CLONE),
    "groups-clone-the-iterator": ("groups.into_iter().clone();", NO_CLONE),
    "groups-iterate-twice": ("for _ in groups {} for _ in groups {}", moved("groups")),
    "groups-index": ("groups[0];", r"cannot index into"),
    "groups-send": ("send(groups);", NOT_SEND),
    "groups-share": ("share(groups);", NOT_SYNC),
    "groups-keep": ("let kept: Groups<'static, f32, 8> = groups;", OUTLIVES),
    "group-clone": ("one(groups).clone();", NO_CLONE),
    "group-renumber": ("one(groups).index = 0;", r"field `index` .* is private"),
    "group-set-twice": ("let g = one(groups); g.set(1.0); g.set(2.0);", moved("g")),
    "group-send": ("send(one(groups));", NOT_SEND),
    "group-keep": ("let kept: Group<'static, f32, 8> = one(groups);", OUTLIVES),
    "group-keep-the-item": (
        "one(groups).update(|item| { let kept: &'static mut f32 = item; });",
        OUTLIVES,
    ),
    "group-reduce-references": (
        "let g = one(groups); g.reduce(g.fold(0..1, &0, |a, _| a), |a, _| a);",
        NOT_PLAIN,
    ),
    "group-read-a-lane": ("one(groups).fold(0..8, 0, |_, k| k).0;", r"field `0` .* is private"),
    "group-leak-a-lane": (
        "let mut lane = 0; one(groups).fold(0..8, (), |_, k| lane = k);",
        r"captured variable in a `Fn` closure",
    ),
    "group-leak-a-lane-through-a-cell": (
        "let lane = Cell::new(0); one(groups).fold(0..8, (), |_, k| lane.set(k));",
        NOT_SYNC,
    ),
    "group-leak-the-item": (
        "let mut old = 0.0; one(groups).update(|item| old = *item);",
        r"captured variable in a `Fn` closure",
    ),
    "group-reduce-in-some-lanes": (
        "let g = one(groups); g.sum_of(0..3, |_| g.sum_of(0..8, |k| k));",
        NOT_SYNC,
    ),
    "scatter-default": ("let forged: Scatter<f32> = Default::default();", NO_DEFAULT),
    "scatter-read": ("anywhere[[0, 0]];", r"cannot index into"),
    "scatter-iterate": ("for _ in anywhere {}", r"is not an iterator"),
    "scatter-too-few-indices": ("anywhere.set(0usize, 1.0);", r"is not an index into this"),
    "scatter-widen": ("let mut s = anywhere; s.axes = [9, 9];", r"field `axes` .* is private"),
    "scatter-keep": ("let kept: Scatter<'static, f32, 2> = anywhere.clone();", OUTLIVES),
}

PARAMETERS = {
    "View<'static, f32, 2>": OUTLIVES,
    "Output<'static, f32, 2>": OUTLIVES,
    "Option<&'static [f32]>": OUTLIVES,
    "Option<View<'static, f32, 2>>": OUTLIVES,
    "Rows<'static, f32>": OUTLIVES,
    "PerRow<'static, f32>": OUTLIVES,
    "Groups<'static, f32, 8>": OUTLIVES,
    "Scatter<'static, f32>": OUTLIVES,
    "Groups<&f32, 8>": INSIDE,
    "Holder<Groups<f32, 8>>": INSIDE,
    "Scatter<&f32>": INSIDE,
    "&[Scatter<f32>]": INSIDE,
    "Groups<f32, 1>": r"2, 4, 8, 16 or 32 lanes",
    "Groups<f32, 12>": r"2, 4, 8, 16 or 32 lanes",
    "Groups<f32, 64>": r"2, 4, 8, 16 or 32 lanes",
    "Scatter<[u8; 3]>": r"1, 2, 4 or 8 bytes",
    "Scatter<[f32; 4]>": r"1, 2, 4 or 8 bytes",
    "View<Cell<f32>, 1>": INSIDE,
    "View<AtomicU32, 1>": INSIDE,
    "View<[AtomicU32; 2], 1>": INSIDE,
    "View<Aligned<[Cell<f32>; 4]>, 1>": INSIDE,
    "View<&f32, 1>": INSIDE,
    "Output<AtomicU32, 2>": INSIDE,
    "Rows<&f32>": INSIDE,
    "PerRow<&f32>": INSIDE,
    "Option<Output<f32>>": INSIDE,
    "Option<&[&f32]>": INSIDE,
    "Option<View<AtomicU32, 1>>": INSIDE,
    "Row<f32>": INSIDE,
    "Zip<Output<f32>, Output<f32>, 1>": INSIDE,
    "Aligned<Output<f32>>": INSIDE,
    "Holder<View<f32, 1>>": INSIDE,
    "Holder<Rows<f32>>": INSIDE,
    "&[PerRow<f32>]": INSIDE,
    "&Output<f32, 2>": INSIDE,
    "Constant<Rows<f32>>": INSIDE,
    "View<f32, 0>": r"from 1 to 32 axes",
    "Output<f32, 33>": r"from 1 to 32 axes",
    "Rows<[f32; 0]>": r"size zero",
    "&[Aligned<[f32; 3]>]": r"multiple of 16 bytes",
}

# The compiler looks at these only in a file that has no other error.
FORGERIES = {
    "View": "View { ..x };",
    "Output": "Output { ..a };",
    "Rows": "Rows { ..rows };",
    "Row": "Row { ..first(rows) };",
    "PerRow": "PerRow { ..each };",
    "Groups": "Groups { ..groups };",
    "Group": "Group { ..one(groups) };",
    "Scatter": "Scatter { ..anywhere };",
}

HARMLESS = f"({ALL}) {{ a.zip(b).indexed(); each.set(&first(rows), x[[0, 0]]); }}"
MISUSES = (
    *(f"({ALL}) {{ {body} }}" for body, _ in BODIES.values()),
    *(f"(given: {parameter}) {{}}" for parameter in PARAMETERS),
    HARMLESS,
)


@functools.cache
def errors_of(kernels):
    """Compiles the kernels together, and gives the errors that point at each."""
    lines = [f"#[kernel] pub fn attempt_{i}{kernel}\n" for i, kernel in enumerate(kernels)]
    with pytest.raises(fk.CompileError) as caught:
        fk.load(source=HEAD + "".join(lines))
    errors = dict.fromkeys(kernels, "")
    for diagnostic in re.split(r"^(?=error|warning)", str(caught.value), flags=re.MULTILINE):
        if diagnostic.startswith("error") and (place := re.search(r"source\.rs:(\d+)", diagnostic)):
            position = int(place[1]) - 1 - HEAD.count("\n")
            assert position >= 0, diagnostic
            # Quoted lines of source do not count.
            errors[kernels[position]] += re.sub(r"^ *\d+ \|.*", "", diagnostic, flags=re.MULTILINE)
    return errors


@pytest.mark.parametrize(("body", "reason"), BODIES.values(), ids=BODIES)
def test_a_misuse(body, reason):
    assert re.search(reason, errors_of(MISUSES)[f"({ALL}) {{ {body} }}"])


@pytest.mark.parametrize(("parameter", "reason"), PARAMETERS.items(), ids=PARAMETERS)
def test_a_parameter_of_a_safe_kernel(parameter, reason):
    assert re.search(reason, errors_of(MISUSES)[f"(given: {parameter}) {{}}"])


def test_a_kernel_among_them_that_makes_no_mistake_has_no_error():
    assert errors_of(MISUSES)[HARMLESS] == ""


@pytest.mark.parametrize("name", FORGERIES)
def test_a_forgery_from_fields(name):
    kernels = {name: f"({ALL}) {{ {body} }}" for name, body in FORGERIES.items()}
    errors = errors_of(tuple(kernels.values()))[kernels[name]]
    assert re.search(rf"of struct `[\w:]*\b{name}` are private", errors)
