//! Finds the calls that were not inlined.

use std::collections::HashSet;

use super::{Kind, Place, Spot, definition, is_from_library, names};
use crate::llvm::{FUNCTION, Value};
use crate::panics;

/// The calls in `function`, which `kernel` can reach. Inlining cannot remove the calls of those
/// functions that are `recursive`, or that lead to recursion.
pub fn find(function: Value, kernel: Value, recursive: &HashSet<Value>) -> Vec<Spot> {
    let describe = |call: Value| {
        let (kind, text) = judge(call, kernel, recursive);
        Spot { kind, place: Place::of(call), local_bytes: 0, text }
    };
    function.calls().filter(|call| is_real(*call)).map(describe).collect()
}

/// Whether `call` becomes a `call` instruction, other than one on the way to a panic.
pub fn is_real(call: Value) -> bool {
    let (callee, name) = (call.callee(), call.callee().name());
    let is_panic = callee.never_returns() || name == panics::REPORTER;
    !(callee.is_inline_assembly() || name.starts_with("llvm.") || is_panic)
}

fn judge(call: Value, kernel: Value, recursive: &HashSet<Value>) -> (Kind, String) {
    let callee = call.callee();
    if !callee.is_function() {
        let text = "it calls a function pointer or a `dyn` method, which cannot be inlined. Use a \
                    generic parameter, or a `match` over direct calls";
        return (Kind::Slow, text.into());
    }
    let name = match (names::path(&callee.name()), definition(callee)) {
        (Some(path), _) => format!("`{path}`"),
        (None, Some(Place { file, line })) => format!("the function at {file}:{line}"),
        (None, None) => format!("`{}`", callee.name()),
    };
    let has =
        |attribute| [call, callee].iter().any(|it| it.attribute(FUNCTION, attribute).is_some());
    let (kind, why) = if callee.is_declaration() {
        (Kind::Note, "which the driver provides")
    } else if has("noinline") {
        (Kind::Note, "which is `#[inline(never)]`")
    } else if has("cold") {
        (Kind::Note, "which is `#[cold]`")
    } else if recursive.contains(&callee) {
        (Kind::Note, "which may recurse")
    } else if is_from_library(callee, kernel) {
        let why = "a library's function that was too large to inline. If this line runs often, write the \
                   operation out, or use a cheaper one";
        (Kind::Slow, why)
    } else {
        let why = "which was too large to inline. Mark that `#[inline(always)]`, or `#[inline(never)]` if \
                   you want the call";
        (Kind::Slow, why)
    };
    (kind, format!("it calls {name}, {why}"))
}
