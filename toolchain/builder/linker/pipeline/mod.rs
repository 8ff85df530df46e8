//! Checks a kernel that multiplies tiles, and settles how its block ends after a panic.
//!
//! The device library's `tile/product` runs such a kernel's body once as the producer and once as the
//! consumers, and its header says why that is sound. This has the part of the argument that needs the whole
//! kernel: which code has effects, and which closures can panic.

mod effects;
mod leaving;

use std::collections::HashSet;

pub use leaving::{group_reports, route_panics};

use crate::arch::Arch;
use crate::findings::Place;
use crate::llvm::{FUNCTION, Module, Opcode, Value};
use crate::mode::Mode;
use crate::signature::Signature;
use crate::{Result, lines, panics};

#[path = "../../../abi/src/pipeline.rs"]
#[allow(dead_code, reason = "the device library and the host use the rest")]
mod abi;

// The device library's `tile/product/gpu.rs` calls these, and a thin product the last one too.
const AFTER_PANIC: &str = "ferrokern_after_panic";
const STARTS: &str = "ferrokern_closure_starts";
const ENDS: &str = "ferrokern_closure_ends";
const HAS_PANICKED: &str = "ferrokern_has_panicked";
const WAITS: &str = "ferrokern_waits";
const CAN_PANIC: &str = "ferrokern_can_panic";

pub const MARKERS: [&str; 6] = [AFTER_PANIC, STARTS, ENDS, HAS_PANICKED, WAITS, CAN_PANIC];

/// The architectures for which such a kernel has a module of its own.
pub const FORMS: [&str; 3] = ["sm_75", "sm_80", "sm_90a"];

pub fn is_used_by(kernel: &Signature) -> bool {
    kernel.field("pipelined").is_some()
}

/// Refuses a signature that does not suit a pipeline, and adds the line `block` to the others.
pub fn describe(kernel: &mut Signature) -> Result<()> {
    let refuse = |why: String| Err(format!("the kernel `{}` {why}", kernel.symbol));
    let Some(rows) = kernel.field("pipelined").and_then(|rows| rows.parse().ok()) else {
        return match kernel.parameters().find(|(_, it)| it.mode == Mode::Operands) {
            Some((_, it)) => {
                refuse(format!("has the operands `{}`, so it also needs `Products`", it.name))
            }
            None => Ok(()),
        };
    };
    let options = ["block", "max_block_threads", "min_blocks", "shared_bytes", "cluster_blocks"];
    if let Some(option) = options.into_iter().find(|option| kernel.field(option).is_some()) {
        return refuse(format!(
            "has `Products`, which settle how it is launched; leave out `{option}`"
        ));
    }
    if kernel.has("fast_math") {
        return refuse(
            "has `Products`, so its roles must compute the very same numbers. Leave out `fast_math`, and call \
             `mul_add` and the `fast_` methods instead"
                .into(),
        );
    }
    let shared_out = [Mode::Output, Mode::Rows, Mode::PerRow];
    let others = kernel.parameters().filter(|(_, it)| shared_out.contains(&it.mode));
    if others.count() > kernel.count("scatter") {
        return refuse(
            "has `Products`, so its other outputs must be `Products` too, a `Scatter` or atomics"
                .into(),
        );
    }
    if kernel.has("reads_position") || kernel.has("cooperates") {
        return refuse(
            "has `Products`, so its threads play different roles. It cannot read their position, or use a barrier \
             or a warp operation"
                .into(),
        );
    }
    kernel.add_line(&format!("block {} 1 1", abi::threads(rows)));
    Ok(())
}

/// Refuses the `kernels` of one module if only some of them have `Products`. Such a module has forms, and
/// the check of tile operations leaves it out.
pub fn check_sharing(kernels: &[Signature]) -> Result<()> {
    match kernels.iter().find(|it| is_used_by(it)).zip(kernels.iter().find(|it| !is_used_by(it))) {
        Some((pipelined, other)) => Err(format!(
            "the kernel `{}` has `Products`, so it cannot share a mutable static with the kernel `{}`, which \
             has none. Pass both an array of atomics instead",
            pipelined.symbol, other.symbol
        )),
        None => Ok(()),
    }
}

/// A loader tells a kernel's form by its module's target. So the instructions of another kernel must not
/// raise that from `compiled_for` to a `target` with another form.
pub fn check_form(kernels: &[Signature], compiled_for: Arch, target: Arch) -> Result<()> {
    let is_raised = abi::Form::of(compiled_for) != abi::Form::of(target);
    match kernels.iter().find(|it| is_used_by(it)) {
        Some(kernel) if is_raised && !kernels.iter().all(is_used_by) => Err(format!(
            "a PTX module has one target, but the kernel `{}` multiplies tiles with the code for \
             {compiled_for}, and another uses instructions of {target}. Give the builder that `arch`, or \
             call `build_modules`",
            kernel.symbol
        )),
        _ => Ok(()),
    }
}

/// Those of the module's `kernels` that have `Products`.
fn functions(module: &Module, kernels: &[Signature]) -> Vec<Value> {
    kernels
        .iter()
        .filter(|it| is_used_by(it))
        .filter_map(|it| module.function(&it.symbol))
        .collect()
}

/// Moves the marker that says how a thread leaves to the end of the reporter. This must come before any
/// optimisation.
pub fn prepare(module: &Module) {
    let calls = calls_of(module, AFTER_PANIC);
    if let Some((&call, reporter)) = calls.first().zip(module.function(panics::REPORTER)) {
        for exit in reporter.calls().filter(|it| it.callee().never_returns() || is_exit(*it)) {
            module.builder_before(exit).call(call.callee(), &[call.operand(0)]);
        }
        // Each panic must stay in its own closure.
        reporter.set_attribute(FUNCTION, "nomerge", 0);
    }
    if !calls.is_empty() {
        effects::pin_atomics(module, true);
    }
    calls.into_iter().for_each(Value::erase_instruction);
    for marker in
        [STARTS, ENDS, HAS_PANICKED, WAITS].into_iter().filter_map(|name| module.function(name))
    {
        marker.promise_hidden_effects();
        for attribute in ["nomerge", "nounwind", "willreturn"] {
            marker.set_attribute(FUNCTION, attribute, 0);
        }
    }
    module.function(CAN_PANIC).into_iter().for_each(Value::promise_purity);
}

fn calls_of(module: &Module, marker: &str) -> Vec<Value> {
    module.function(marker).into_iter().flat_map(Value::users).collect()
}

fn is_exit(call: Value) -> bool {
    call.callee().assembly_text().is_some_and(|text| text.trim() == "exit;")
}

/// Tells the code outside pipelines whether its kernel can panic, as far as the panics `are_visible`.
pub fn answer_other_kernels(module: &Module, kernels: &[Signature], are_visible: bool) {
    let pipelined = functions(module, kernels);
    let all: Vec<_> = kernels.iter().filter_map(|it| module.function(&it.symbol)).collect();
    for call in calls_of(module, CAN_PANIC) {
        let kernel = call.enclosing_function().filter(|it| all.contains(it));
        if kernel.is_none_or(|it| !pipelined.contains(&it)) {
            let can_panic =
                !are_visible || kernel.is_none_or(|it| it.instructions().any(may_panic));
            call.replace_instruction(call.ty().constant(can_panic.into()));
        }
    }
}

/// Checks each role, and replaces all markers but those around the closures that can panic. `module` must be optimised.
pub fn settle(module: &Module, kernels: &[Signature]) -> Result<()> {
    let calls_of = |marker| calls_of(module, marker);
    if !kernels.iter().any(is_used_by) {
        return Ok(());
    }
    let refuse = |instruction: Value, rule: &str| {
        let place = lines::own_place(instruction);
        let place =
            place.map(|at| format!("{}:{}: ", at.file().trim_start_matches("./"), at.line()));
        Err(format!("{}in a kernel that has `Products`, {rule}", place.unwrap_or_default()))
    };
    effects::pin_atomics(module, false);
    let in_closures: HashSet<_> =
        calls_of(STARTS).into_iter().flat_map(|start| region(start, ENDS).0).collect();
    for kernel in functions(module, kernels) {
        let outside: Vec<_> =
            kernel.instructions().filter(|it| !in_closures.contains(it)).collect();
        if let Some(effect) = effects::first(&outside) {
            return refuse(
                effect,
                "every thread runs the code outside closures, and the producer runs ahead. So an atomic, a \
                 scatter, a print or an allocation must be in `tile::once` or in a closure of a `Matrix`",
            );
        }
        if let Some(access) = effects::first_local_atomic(module, kernel) {
            return refuse(
                access,
                "an atomic must be a parameter or a static, and not a local variable",
            );
        }
    }
    let answer =
        |call: Value, truth: bool| call.replace_instruction(call.ty().constant(truth.into()));
    // This needs the start of every closure, also of one that always panics and so has no end.
    for call in calls_of(CAN_PANIC) {
        answer(call, call.enclosing_function().is_none_or(can_panic_under_way));
    }
    let mut after_panics = HashSet::new();
    for start in calls_of(STARTS) {
        let (inside, ends) = region(start, ENDS);
        let is_repeated = start.operand(1).as_number() != Some(1);
        if is_repeated && effects::first(&inside).is_some() {
            let place = Place::in_constant(start.operand(0))
                .map(|Place { file, line }| format!("{file}:{line}: "));
            return Err(format!(
                "{}several threads run this closure for the same item, so it cannot have an atomic, a scatter, a \
                 print or an allocation. Put that in `for_each`",
                place.unwrap_or_default()
            ));
        }
        match inside.into_iter().any(may_panic) && !ends.is_empty() {
            true => after_panics.extend(ends),
            false => start.erase_instruction(),
        }
    }
    calls_of(ENDS).into_iter().for_each(|end| answer(end, after_panics.contains(&end)));
    calls_of(WAITS).into_iter().for_each(Value::erase_instruction);
    Ok(())
}

/// Whether a thread of `kernel` can panic once it has waited, or has entered a closure. An earlier panic, such as
/// an assertion on the arguments, is one of all threads.
fn can_panic_under_way(kernel: Value) -> bool {
    let mut later = HashSet::new();
    for marker in kernel.calls().filter(|it| it.is_call_of(WAITS) || it.is_call_of(STARTS)) {
        if !later.contains(&marker.block()) {
            later.extend(marker.block().blocks_from());
        }
    }
    later.into_iter().flat_map(Value::contents).any(may_panic)
}

/// The instructions that can follow `start` before a call of the marker `end`, and those calls.
fn region(start: Value, end: &str) -> (Vec<Value>, Vec<Value>) {
    let (mut inside, mut ends) = (Vec::new(), Vec::new());
    let is_end = |it: &Value| it.is_call_of(end);
    let rest: Vec<_> = start.block().contents().skip_while(|&it| it != start).skip(1).collect();
    let goes_on = !rest.iter().any(is_end);
    let later = start.block().blocks_after(|block| block.contents().any(|it| is_end(&it)));
    let later = later.take_while(|_| goes_on).map(|block| block.contents().collect());
    for run in [rest].into_iter().chain(later) {
        inside.extend(run.iter().take_while(|it| !is_end(it)));
        ends.extend(run.into_iter().find(is_end));
    }
    (inside, ends)
}

/// Any real call counts. A panic is one, and what can panic is inlined later.
fn may_panic(instruction: Value) -> bool {
    let is_real = |callee: Value| {
        !(callee.is_inline_assembly() || callee.is_function() && callee.is_declaration())
    };
    instruction.opcode() == Opcode::CALL && is_real(instruction.callee())
}
