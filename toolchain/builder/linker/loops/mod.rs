//! Speeds up loops by running their iterations in groups. Every bounds check stays.
//!
//! - A loop over an `Output` or a `Row` is vectorised: a group is one vector of consecutive items.
//! - Any other short loop with a check is unrolled. A check is an exit, so ptxas would not unroll it,
//!   and each iteration would wait for its own loads before the next could issue any.
//!
//! The device library decides which items a thread gets, in `walk.rs`. All that it takes from here is
//! the number of lanes: how many consecutive items of an `Output` go to one thread. So whatever
//! happens to a loop here, no two threads get the same item.

mod affine;
mod buffer;
mod checks;
mod divisions;
mod group;
mod shape;
mod windows;

use affine::Affine;
use buffer::Buffer;
use checks::Check;
use divisions::Divisions;
use group::Group;
use shape::Loop;
use windows::{VECTOR, Window};

use crate::arrays::Arrays;
use crate::calls::dependents;
use crate::copying::Copies;
use crate::llvm::{Builder, Comparison, Machine, Module, Opcode, Value};
use crate::signature::Signature;
use crate::{Result, versions};

/// `ferrokern_lanes()` is a power of two, and the same in every call during one launch.
pub const LANES: &str = "ferrokern_lanes";

/// `ferrokern_next_item(position, lanes, skip, end)` is the position after this one. It adds `skip`
/// if that would be a multiple of `lanes`. A loop over items ends at the position `end`.
pub const NEXT_ITEM: &str = "ferrokern_next_item";

/// A loop over items with more instructions than this is not limited by its accesses.
const LONGEST_VECTORISED: usize = 240;
/// The most instructions that all copies of such a loop may have.
const LONGEST_GROUP: usize = 1600;

const LONGEST_UNROLLED: usize = 64;
/// As many as NVIDIA's compiler takes. More would need more registers than they are worth.
const UNROLLED_ITERATIONS: usize = 4;

/// This must come before the module is optimised.
pub fn prepare(module: &Module) {
    [LANES, NEXT_ITEM]
        .into_iter()
        .filter_map(|name| module.function(name))
        .for_each(Value::promise_purity);
}

/// Makes each loop over items step its position at its end, which vectorising it needs.
///
/// With a `zip`, the iterator merges `Some` and `None` and the loop then branches on which it was.
/// Jump threading joins those paths. LLVM skips that pass for a GPU, so it runs without a target.
pub fn straighten(module: &Module, machine: &Machine) -> Result<()> {
    let is_tangled = |step: Value| {
        let position = step.operand(0);
        position.opcode() == Opcode::PHI && position.operands().all(|value| value != step)
    };
    if module.function(NEXT_ITEM).into_iter().flat_map(Value::users).any(is_tangled) {
        module.run_passes(c"function(jump-threading)", None)?;
        module.run_passes(c"default<O3>", Some(machine))?;
    }
    Ok(())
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
        others.iter().for_each(|body| unroll(module, body, &arrays));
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

/// Whether `instruction` is a barrier or a warp operation.
fn cooperates(instruction: Value) -> bool {
    const WORDS: [&str; 4] = [".sync", "barrier", "bar.", "activemask"];
    let callee = (instruction.opcode() == Opcode::CALL).then(|| instruction.callee());
    let text = callee.map(|callee| match callee.name() {
        name if name.starts_with("llvm.nvvm.") => name,
        _ => callee.assembly_text().unwrap_or_default(),
    });
    text.is_some_and(|text| WORDS.iter().any(|word| text.contains(word)))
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

/// A loop over an `Output` or a `Row` that can be vectorised.
struct ItemLoop {
    /// The `phi` that has an iteration's position, and the call that gives the next one.
    position: Value,
    step: Value,
    divisions: Divisions,
    checks: Vec<Check>,
    windows: Vec<Window>,
    most_lanes: i64,
}

impl ItemLoop {
    fn plan(module: &Module, body: &Loop, arrays: &Arrays) -> Option<Self> {
        let step = body.instructions().find(|&it| it.is_call_of(NEXT_ITEM))?;
        let position = step.operand(0);
        let is_steady = step.arguments().skip(1).all(|argument| !body.computes(argument));
        let size = body.instructions().count();
        let has_effects = |instruction: Value| match instruction.opcode() {
            Opcode::CALL => {
                instruction.callee().is_inline_assembly() && instruction.callee().has_side_effects()
            }
            Opcode::LOAD | Opcode::STORE => !instruction.is_plain_access(),
            other => [Opcode::ATOMIC_RMW, Opcode::COMPARE_EXCHANGE, Opcode::FENCE].contains(&other),
        };
        let calls_out = |it: Value| {
            it.opcode() == Opcode::CALL
                && it.callee().is_function()
                && !it.callee().is_declaration()
        };
        if !(is_steady && body.next_value(position) == Some(step) && size <= LONGEST_VECTORISED)
            || body.instructions().any(|it| has_effects(it) || cooperates(it) || calls_out(it))
        {
            return None;
        }
        let divisions =
            Divisions::find(body, position, VECTOR, step.operand(1).as_number().is_none());
        let checks = checks::find(body, arrays, &divisions.counters)?;
        let windows = windows::find(module, body, arrays, position, &divisions.counters)?;
        let most_lanes = windows::most_lanes(&windows).min(1 << (LONGEST_GROUP / size).ilog2());
        (!windows.is_empty()).then_some(Self {
            position,
            step,
            divisions,
            checks,
            windows,
            most_lanes,
        })
    }

    /// A `Row` has its own number of lanes.
    fn fixed_lanes(&self) -> Option<i64> {
        self.step.operand(1).as_signed_number()
    }

    fn vectorise(&self, mut group: Group<'_>) {
        self.number_iterations(&mut group);
        self.divisions.share(&mut group);
        group.counters = self.divisions.counters.clone();
        let early = self.checks.iter().filter(|check| !check.reads_input);
        group.hoist(early.clone().filter(|check| !check.is_end_test));
        // The last iteration steps by more than one, so only the end tests, which it keeps, may count on this.
        group.counters.push((self.step, 1));
        group.hoist(early.filter(|check| check.is_end_test));
        group.counters.pop();

        let buffers = self.windows.iter().map(|window| Buffer::new(&mut group, window));
        let buffers: Vec<_> = buffers.collect();
        buffer::fill(&mut group, &buffers);
        group.hoist(self.checks.iter().filter(|check| check.reads_input));

        let guards = group.builder.block();
        let copies = group.copy_iterations();
        group.after_iterations(|group| {
            buffers.iter().for_each(|buffer| buffer.redirect(group, guards.terminator(), &copies));
        });
        // A row may start in the middle of a vector. An output has only its ends to do without.
        if self.fixed_lanes().is_some() {
            group.resume_after_failure();
        }
    }

    /// Guards that the group is a whole vector of this thread's, and gives each iteration its position.
    fn number_iterations(&self, group: &mut Group<'_>) {
        let (builder, lanes): (&Builder<'_>, _) = (&group.builder, group.iterations.len() as i64);
        let [own_lanes, skip, end] = [1, 2, 3].map(|index| self.step.operand(index));
        let current = group.iterations[0].of(self.position);
        // With the low bits masked, LLVM knows that adding a lane's number never carries.
        let first = builder.apply_number(Opcode::AND, current, -lanes);
        let position = |lane: i64| builder.apply_number(Opcode::ADD, first, lane);
        group.require([
            builder.compare(Comparison::EQUAL, own_lanes, builder.number(lanes)),
            builder.is_multiple_of(current, lanes),
            builder.compare(Comparison::UNSIGNED_LESS, position(lanes - 1), end),
        ]);
        group.never_wrap = vec![self.position, self.step];
        for (lane, copies) in (0..).zip(&mut group.iterations) {
            let gap = if lane == lanes - 1 { skip } else { builder.number(0) };
            copies.set(self.position, position(lane));
            copies.set(self.step, builder.apply(Opcode::ADD, position(lane + 1), gap));
        }
    }
}

/// Unrolls `body`, if that lets the loads of several iterations go out before their checks.
fn unroll(module: &Module, body: &Loop, arrays: &Arrays) {
    let counter = |phi: Value| {
        let next = Affine::of(body.next_value(phi)?);
        (next.terms == [(phi, 1)]).then_some((phi, next.constant))
    };
    let counters: Vec<_> = body.header().phis().filter_map(counter).collect();
    let is_call = |it: Value| {
        it.opcode() == Opcode::CALL
            && it.callee().is_function()
            && !it.callee().name().starts_with("llvm.")
    };
    // Without a counter, the loop most likely shares out work among threads, and is short.
    if counters.is_empty()
        || body.instructions().count() > LONGEST_UNROLLED
        || body.instructions().any(|it| is_call(it) || cooperates(it))
        || !body.instructions().any(|it| arrays.read_by(it).is_some())
    {
        return;
    }
    let checks =
        checks::find(body, arrays, &[]).filter(|all| all.iter().any(|check| check.is_panic));
    let Some(checks) = checks else { return };
    let mut group = Group::new(module, body, arrays, UNROLLED_ITERATIONS);
    group.counters = counters;
    for reads_input in [false, true] {
        group.hoist(checks.iter().filter(|check| check.reads_input == reads_input));
    }
    group.copy_iterations();
}
