//! Fully unrolls each `#[unroll]` loop, or says why it cannot.
//!
//! Every iteration of such a loop calls a marker, with the loop's place in the source, the number
//! of the iteration, and the most iterations that the iterator says it has. The loop is gone exactly
//! when that number is a constant in every call. A module without the marker is not touched.

use std::collections::HashSet;
use std::ffi::CStr;

use crate::calls::dependents;
use crate::findings::Place;
use crate::llvm::{Comparison, FUNCTION, Machine, Module, Opcode, Value};
use crate::{Result, inlining, panics};

/// The device library's `entry/unroll.rs` calls this.
pub const MARKER: &str = "ferrokern_unroll";

/// A thread has at most 255 registers, so a longer loop gains nothing that is worth its code.
const MOST_ITERATIONS: u64 = 1024;

/// LLVM's limit on the size of a loop that it is asked to unroll. It keeps nested loops, each of a
/// modest length, from taking hours to compile. `explain` repeats the number.
pub const SIZE_OPTION: &CStr = c"-pragma-unroll-threshold=50000";

/// Inlining and simplification, without the late passes that unroll a loop in part.
const SIMPLIFY: &CStr = c"thinlto-pre-link<O3>,function(loop-simplify)";

/// Enough for the loops of the library's own matrices, at half the cost.
const SIMPLIFY_QUICKLY: &CStr =
    c"function(sroa,early-cse,simplifycfg,loop-simplify,loop(loop-rotate),\
                                  instcombine<no-verify-fixpoint>,loop-simplify)";

/// The unrolling itself, and what makes constants of the inner loops' bounds afterwards.
const UNROLL: &CStr = c"function(loop(loop-unroll-full),sroa,instcombine<no-verify-fixpoint>,\
                        simplifycfg,gvn,instcombine<no-verify-fixpoint>,loop-simplify)";

/// The same for a pipeline. It has tens of thousands of blocks by then, and SROA's time grows with their number,
/// so they are merged first.
const UNROLL_QUICKLY: &CStr =
    c"function(loop(loop-unroll-full),simplifycfg,sroa,instcombine<no-verify-fixpoint>,simplifycfg,gvn,\
      instcombine<no-verify-fixpoint>,loop-simplify)";

/// This must come before the module is optimised, and leaves no marker in it. If most of its loops are
/// `plain`, those are unrolled first.
pub fn unroll(module: &Module, machine: &Machine, plain: bool) -> Result<()> {
    let Some(marker) = module.function(MARKER) else { return Ok(()) };
    prepare(marker);
    // Later steps rely on the reporter's parameters and calling convention, which LLVM is free to
    // change in an internal function.
    let simplify = |run: &dyn Fn() -> Result<()>| {
        let reporter = module.function(panics::REPORTER);
        reporter.into_iter().for_each(Value::make_visible);
        run().map(|()| reporter.into_iter().for_each(Value::make_internal))
    };
    simplify(&|| inlining::flatten_iterators(module, machine))?;
    if plain {
        module.run_passes(SIMPLIFY_QUICKLY, Some(machine))?;
        if unroll_simplified(module, machine, UNROLL_QUICKLY).is_ok() {
            return Ok(());
        }
    }
    simplify(&|| module.run_passes(SIMPLIFY, Some(machine)))?;
    unroll_simplified(module, machine, UNROLL)
}

fn unroll_simplified(module: &Module, machine: &Machine, passes: &CStr) -> Result<()> {
    loop {
        let mut loops = Vec::new();
        for call in module.instructions().filter(|it| it.is_call_of(MARKER)) {
            match call.operand(1).as_number() {
                Some(_) => call.replace_instruction(call.ty().constant(1)),
                None => loops.push(call),
            }
        }
        if loops.is_empty() {
            return Ok(());
        }
        // A call's result is used until its loop has been requested. A loop whose length depends on
        // an outer loop's variable becomes ready only after that one has been unrolled.
        let ready = loops.iter().filter(|call| call.is_used()).filter_map(|&call| {
            Some((call, bound(call.operand(2)).filter(|&most| most <= MOST_ITERATIONS)?))
        });
        let ready: Vec<_> = ready.collect();
        if ready.is_empty() {
            let failed = loops.iter().find(|call| !call.is_used()).unwrap_or(&loops[0]);
            return Err(explain(*failed));
        }
        ready.into_iter().for_each(|(call, most)| request(module, call, most));
        module.run_passes(passes, Some(machine))?;
    }
}

fn prepare(marker: Value) {
    marker.promise_hidden_effects();
    // Merging the calls of two unrolled iterations would make their numbers variable again.
    for attribute in ["nomerge", "nounwind", "willreturn"] {
        marker.set_attribute(FUNCTION, attribute, 0);
    }
    // A helper's trip count may be a constant only in its caller. And once unrolled, it might be too
    // large to inline, which would put the arrays that it borrows in local memory.
    let callers = dependents(marker).into_iter().filter(|it| it.is_function() && !it.is_kernel());
    for helper in callers.filter(|it| it.attribute(FUNCTION, "noinline").is_none()) {
        helper.set_attribute(FUNCTION, "alwaysinline", 0);
    }
}

/// A constant that `most` does not exceed. A `zip` of an array and a slice has one, for example.
fn bound(most: Value) -> Option<u64> {
    match most.opcode() {
        Opcode::CALL if most.callee().name().starts_with("llvm.umin.") => {
            most.arguments().filter_map(bound).min()
        }
        // The length of `start..start + 4`, which is zero if that sum wraps.
        Opcode::CALL if most.callee().name().starts_with("llvm.usub.sat.") => {
            let end = most.operand(0);
            let is_offset = end.opcode() == Opcode::ADD && end.operand(0) == most.operand(1);
            bound(if is_offset { end.operand(1) } else { end })
        }
        Opcode::SELECT => Some(bound(most.operand(1))?.max(bound(most.operand(2))?)),
        Opcode::ZERO_EXTEND => bound(most.operand(0)),
        _ => most.as_number(),
    }
}

/// Gives the loop around `call` an exit after `most` iterations, and asks LLVM to unroll it.
fn request(module: &Module, call: Value, most: u64) {
    let iteration = call.operand(1);
    // The marker is called once more, when the iterator turns out to be empty.
    let (builder, most) = (module.builder_before(call), iteration.ty().constant(most));
    call.replace_uses(builder.compare(
        Comparison::UNSIGNED_LESS,
        iteration,
        builder.apply_number(Opcode::ADD, most, 1),
    ));
    // The counter's `phi` is in the loop's header. It starts as a constant, and its other values come
    // over the loop's back edges, which is where LLVM looks for the request.
    let (mut pending, mut seen) = (vec![iteration], HashSet::new());
    while let Some(value) = pending.pop() {
        if value.opcode() == Opcode::PHI && value.operands().any(|it| it.as_number().is_some()) {
            let back_edges = value.incoming().filter(|(value, _)| value.as_number().is_none());
            module.mark_loop(
                back_edges.map(|(_, from)| from.terminator()),
                "llvm.loop.unroll.enable",
            );
        } else if value.enclosing_function().is_some() {
            pending.extend(value.operands().filter(|&operand| seen.insert(operand)));
        }
    }
}

fn explain(call: Value) -> String {
    let why = match bound(call.operand(2)) {
        None => {
            "its trip count is not a constant. Make it one, as with a const generic, or use an \
                 outer loop over chunks of a constant length and unroll the inner one"
                .into()
        }
        Some(u64::MAX) => {
            "its iterator has no exact length. The loop over an `Output` cannot be unrolled, so \
             remove the attribute there. In place of `filter` or `0..`, loop over a range, and use \
             `continue` or `break`"
                .into()
        }
        Some(most) if most > MOST_ITERATIONS => {
            format!("it has {most} iterations, and the limit is {MOST_ITERATIONS}")
        }
        Some(most) => format!(
            "its {most} iterations would be over the limit of about 50,000 instructions. Unroll \
             only the inner loops, or make the body smaller"
        ),
    };
    let place = Place::in_constant(call.operand(0));
    let place = place.map_or(String::new(), |Place { file, line }| format!("{file}:{line}: "));
    format!("{place}`#[unroll]` cannot unroll this loop: {why}")
}
