//! Speeds up loops by running their iterations in groups. Every bounds check stays.
//!
//! - A loop over an `Output` or a `Row` is vectorised: a group is one vector of consecutive items.
//! - A short loop with a check that walks through an input is unrolled. A check is an exit, so ptxas would not unroll it,
//!   and each iteration would wait for its own loads before the next could issue any.
//! - So is a loop that the lanes of a `Group` share, even where it has fewer iterations than are unrolled.
//! - Some other loops that stream through memory prefetch for their next iteration.
//!
//! The device library decides which items a thread gets, in `walk.rs`. All that it takes from here is
//! the number of lanes: how many consecutive items of an `Output` go to one thread. So whatever
//! happens to a loop here, no two threads get the same item.

mod affine;
mod buffer;
mod checks;
mod divisions;
mod group;
mod inner;
mod items;
mod prefetch;
mod shape;
mod shared_range;
mod windows;

use group::Group;
use items::ItemLoop;
use shape::Loop;
use windows::VECTOR;

use crate::arrays::Arrays;
use crate::calls::dependents;
use crate::copying::Copies;
use crate::llvm::{Comparison, Module, Opcode, Value};
use crate::mode::Mode;
use crate::signature::Signature;
use crate::{Result, versions};

/// `ferrokern_lanes()` is a power of two, and the same in every call during one launch.
pub const LANES: &str = "ferrokern_lanes";

/// `ferrokern_next_item(position, lanes, skip, end)` is the position after this one. It adds `skip`
/// if that would be a multiple of `lanes`. A loop over items ends at the position `end`.
pub const NEXT_ITEM: &str = "ferrokern_next_item";

/// This must come before the module is optimised.
pub fn prepare(module: &Module) {
    [LANES, NEXT_ITEM]
        .into_iter()
        .filter_map(|name| module.function(name))
        .for_each(Value::promise_purity);
}

/// Makes each loop over items or rows step its position at its end, and returns whether anything may
/// have changed. Vectorising a loop needs that, and so does removing one that runs only once.
///
/// An iterator whose item has several parts merges `Some` and `None`, and the loop then branches on which
/// it was. Jump threading joins those paths. LLVM skips that pass for a GPU, so it runs without a target.
pub fn straighten(module: &Module, kernels: &[Signature]) -> Result<bool> {
    let is_tangled = |step: Value| {
        let position = step.operand(0);
        position.opcode() == Opcode::PHI
            && step.block().successors().all(|next| next != position.block())
    };
    let mut modes = kernels.iter().flat_map(Signature::parameters).map(|(_, line)| line.mode);
    let is_needed = modes.any(|mode| [Mode::Rows, Mode::PerRow].contains(&mode))
        || module.function(NEXT_ITEM).into_iter().flat_map(Value::users).any(is_tangled);
    if is_needed {
        module.run_passes(c"function(jump-threading)", None)?;
    }
    Ok(is_needed)
}

/// Transforms the loops of the `kernels`, which must be inlined and optimised, and replaces all markers.
pub fn transform(module: &Module, kernels: &mut [Signature]) -> Result<()> {
    module.run_passes(c"function(loop-simplify,lcssa)", None)?;
    for signature in kernels {
        let Some(kernel) = module.function(&signature.symbol) else { continue };
        let arrays = Arrays::of(kernel, signature);
        arrays.mark_inputs(module, kernel);
        let (mut over_items, mut others) = (Vec::new(), Vec::new());
        for body in Loop::all_in(kernel) {
            match ItemLoop::plan(module, &body, &arrays) {
                Some(plan) => over_items.push((body, plan)),
                None => others.push(body),
            }
        }
        let keeps_mapping = signature.has("reads_position") || signature.has("cooperates");
        let lanes = if keeps_mapping { 1 } else { choose_lanes(module, kernel, &over_items) };
        for (body, plan) in &over_items {
            let lanes = plan.fixed_lanes().unwrap_or(lanes);
            if lanes > 1 {
                plan.vectorise(Group::new(module, body, &arrays, lanes as usize));
            }
        }
        if lanes > 1 {
            let divisors = over_items.iter().flat_map(|(_, plan)| plan.divisions.divisors());
            define_lanes(module, kernel, &arrays, &divisors.collect::<Vec<_>>(), lanes);
            signature.add_line(&format!("lanes {lanes}"));
        }
        others.retain(|body| !shared_range::unroll(module, body, &arrays, signature));
        for body in others.iter().filter(|body| !inner::unroll(module, body, &arrays)) {
            prefetch::add(module, body, &arrays);
        }
    }
    replace_markers(module);
    module.run_passes(c"verify", None)
}

/// Leaves each loop as the device library wrote it, with one lane.
pub fn replace_markers(module: &Module) {
    for call in module.function(LANES).into_iter().flat_map(Value::users) {
        call.replace_instruction(call.ty().constant(1));
    }
    for call in module.function(NEXT_ITEM).into_iter().flat_map(Value::users) {
        let builder = module.builder_before(call);
        let [position, lanes, skip] = [0, 1, 2].map(|index| call.operand(index));
        let next = builder.apply_number(Opcode::ADD, position, 1);
        let lane = builder.apply(Opcode::AND, next, builder.apply_number(Opcode::SUB, lanes, 1));
        let is_first_lane = builder.compare(Comparison::EQUAL, lane, builder.number(0));
        let gap = builder.select(is_first_lane, skip, builder.number(0));
        call.replace_instruction(builder.apply(Opcode::ADD, next, gap));
    }
}

/// The lanes for all outputs of `kernel`. A loop that stays as it is would be slow with more than one.
fn choose_lanes(module: &Module, kernel: Value, loops: &[(Loop, ItemLoop)]) -> i64 {
    // A function that is not inlined gets one lane, and its caller must agree with it.
    let readers = module.function(LANES).into_iter().flat_map(Value::users);
    let helpers = readers.filter_map(Value::enclosing_function).filter(|it| !it.is_kernel());
    let has_helper = helpers.map(dependents).any(|callers| callers.contains(&kernel));
    // Each loop also has a call before it, whose position is no `phi`.
    let steps = kernel.calls().filter(|&call| call.is_call_of(NEXT_ITEM));
    let steps = steps.filter(|call| call.operand(0).opcode() == Opcode::PHI);
    let plans = loops.iter().map(|(_, plan)| plan).filter(|plan| plan.fixed_lanes().is_none());
    let all_planned =
        steps.filter(|call| call.operand(1).as_number().is_none()).count() == plans.clone().count();
    plans.map(|plan| plan.most_lanes).min().filter(|_| all_planned && !has_helper).unwrap_or(1)
}

/// Where every group would fail its guards, as for an output that is not aligned, a launch is better off
/// with one lane.
fn define_lanes(module: &Module, kernel: Value, arrays: &Arrays, divisors: &[Value], lanes: i64) {
    for call in kernel.calls().filter(|&call| call.is_call_of(LANES)) {
        let builder = &module.builder_before(call);
        let starts = arrays.owned().map(|output| output.address(builder));
        let aligned = starts.map(|start| builder.is_multiple_of(start, VECTOR));
        let divisors =
            divisors.iter().map(|&it| versions::compute(builder, &mut Copies::default(), it));
        let suited =
            divisors.map(|divisor| divisions::suits(builder, builder.freeze(divisor), lanes));
        call.replace_instruction(builder.select(
            builder.all(aligned.chain(suited)),
            builder.number(lanes),
            builder.number(1),
        ));
    }
}
