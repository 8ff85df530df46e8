//! Turns a module into one that is easy to analyse. It will never run, so it may lose its panics and
//! its printing.

use std::collections::{HashMap, HashSet};
use std::ffi::CStr;

use super::{ASSUME_UNIFORM, BARRIER, BLOCK_WIDE, SAME_IN_BLOCK, remove_calls};
use crate::arch::Arch;
use crate::calls::{dependents, is_address_taken};
use crate::llvm::{FUNCTION, Machine, Module, Opcode, Space, Value};
use crate::{Result, loops, not_null, unroll, versions};

/// Returns the address of bytes that are unknown, but uniform.
pub const UNIFORM_BYTES: &str = "ferrokern_uniform_bytes";

/// The largest function that is copied to each of several calls, and the size at which a function takes
/// no more copies. Both count instructions before any simplification. They keep helpers that each call
/// the next several times from making the code exponential.
const LARGEST_COPY: usize = 20_000;
const LARGEST_CALLER: usize = 300_000;

/// None of these passes copies code into the arms of a branch, which would make uniform values seem
/// to depend on it.
const INLINE: &CStr = c"function(simplifycfg),globaldce,\
    cgscc(devirt<2>(inline,function(sroa,early-cse,simplifycfg))),globaldce";

const UNROLL: &CStr = c"function(instcombine<no-verify-fixpoint>,jump-threading,simplifycfg,\
    loop(loop-rotate,indvars,loop-unroll-full),sroa,early-cse,instcombine<no-verify-fixpoint>,simplifycfg)";

/// Inlines nearly every call, so that a helper can be uniform for one caller and divergent for another.
pub fn inline(module: &Module) -> Result<()> {
    replace_hints(module);
    replace_promises(module);
    let mut synchronising = HashSet::new();
    for marker in
        [BLOCK_WIDE, BARRIER, SAME_IN_BLOCK].into_iter().filter_map(|name| module.function(name))
    {
        // Without `willreturn`, the call also stays if a panic follows it.
        for attribute in ["convergent", "nomerge", "nounwind"] {
            marker.set_attribute(FUNCTION, attribute, 0);
        }
        marker.promise_hidden_effects();
        synchronising.extend(dependents(marker));
    }
    // A call that does not return is followed by `unreachable`, so LLVM then removes the branch to it.
    // Printing changes nothing, and in `core::fmt` every pointer would seem to lead everywhere. It has to
    // stay only if a `Display` might synchronise.
    let keeps_printing = synchronising.iter().any(|&it| it.is_function() && is_address_taken(it));
    let is_needless = |it: &Value| it.never_returns() || (prints(*it) && !keeps_printing);
    for function in module.functions().filter(|it| is_needless(it) && !synchronising.contains(it)) {
        let calls =
            function.users().filter(|it| it.opcode() == Opcode::CALL && it.callee() == function);
        calls.for_each(Value::erase_instruction);
    }
    let mut sizes = HashMap::new();
    for function in module.definitions() {
        match function.is_kernel() {
            true => _ = mark_calls(function, &mut sizes),
            false => function.make_internal(),
        }
    }
    module.run_passes(INLINE, None)
}

/// Unrolls loops and simplifies further, which moves most local arrays to registers.
pub fn unroll(module: &Module) -> Result<()> {
    // These are what is left of the checks. Thousands of them would slow the passes down.
    remove_calls(module, "llvm.assume");
    // A loop that cannot be unrolled is analysed as it is. Generating the PTX reports it.
    _ = unroll::unroll(module, &Machine::new(Arch::default())?, false);
    // Unrolling an outer loop can make the length of an inner one a constant.
    (0..2).try_for_each(|_| module.run_passes(UNROLL, None))
}

/// Whether this is `print_values` or `print_text` of the device library, in which every `print!` ends.
fn prints(function: Value) -> bool {
    let name = function.name();
    ["12print_values", "10print_text"]
        .iter()
        .any(|it| name.contains(&format!("13ferrokern_std5print{it}")))
}

/// Keeps the markers of the other steps from hiding what they return.
fn replace_hints(module: &Module) {
    versions::prepare(module);
    loops::prepare(module);
    let calls = module.function(not_null::MARKER).into_iter().flat_map(Value::users);
    calls.for_each(|call| call.replace_instruction(call.operand(0)));
}

/// Overwrites each value that the library knows to be uniform with one that plainly is.
fn replace_promises(module: &Module) {
    let pointer = module.pointer_type(Space::Generic);
    let source = module.declare_function(UNIFORM_BYTES, pointer.function_of(&[]));
    source.promise_hidden_effects();
    for call in module.function(ASSUME_UNIFORM).into_iter().flat_map(Value::users) {
        let builder = module.builder_before(call);
        let size = call.operand(1).as_number().expect("the library passes a constant");
        builder.memcpy((call.operand(0), 1), (builder.call(source, &[]), 1), size);
        call.erase_instruction();
    }
}

/// Marks the calls to inline in `function` and in all that it calls, and returns the size that it will
/// then have. A function whose calls are being marked has no size yet.
fn mark_calls(function: Value, sizes: &mut HashMap<Value, Option<usize>>) -> Option<usize> {
    if let Some(&size) = sizes.get(&function) {
        return size;
    }
    sizes.insert(function, None);
    let mut total = function.instructions().count();
    for call in function.calls() {
        let callee = call.callee();
        let is_defined = callee.is_function() && !callee.is_declaration();
        let Some(size) = is_defined.then(|| mark_calls(callee, sizes)).flatten() else { continue };
        let is_small = size <= LARGEST_COPY && total <= LARGEST_CALLER;
        let is_forced = callee.attribute(FUNCTION, "alwaysinline").is_some();
        if is_small || is_forced || callee.users().count() == 1 {
            call.remove_attribute(FUNCTION, "noinline");
            call.set_attribute(FUNCTION, "alwaysinline", 0);
            total = total.saturating_add(size);
        }
    }
    sizes.insert(function, Some(total));
    Some(total)
}
