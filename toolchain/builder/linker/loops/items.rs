//! Vectorises a loop over an `Output` or a `Row`.

use super::NEXT_ITEM;
use super::affine::Affine;
use super::buffer::{self, Buffer};
use super::checks::{self, Check};
use super::divisions::Divisions;
use super::group::Group;
use super::shape::Loop;
use super::windows::{self, VECTOR, Window};
use crate::arrays::Arrays;
use crate::llvm::{Builder, Comparison, Module, Opcode, Value};

/// A loop whose iterations cost more instructions than this is not limited by its accesses, and copies of it
/// would only take registers.
const MOST_WORK: usize = 128;
/// The most instructions that all copies of such a loop may have.
const LONGEST_GROUP: usize = 1600;

/// A loop over an `Output` or a `Row` that can be vectorised.
pub struct ItemLoop {
    /// The `phi` that has an iteration's position, and the call that gives the next one.
    position: Value,
    step: Value,
    pub divisions: Divisions,
    checks: Vec<Check>,
    windows: Vec<Window>,
    pub most_lanes: i64,
}

impl ItemLoop {
    pub fn plan(module: &Module, body: &Loop, arrays: &Arrays) -> Option<Self> {
        // With two, LLVM might index one array by the position in the other, where they are equal.
        let steps: Vec<_> = body.instructions().filter(|&it| it.is_call_of(NEXT_ITEM)).collect();
        let [step] = steps[..] else { return None };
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
        let is_plain = is_steady && body.next_value(position) == Some(step) && body.can_be_copied();
        if !is_plain
            || work(body) > MOST_WORK
            || size > LONGEST_GROUP / 4
            || body.instructions().any(has_effects)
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
    pub fn fixed_lanes(&self) -> Option<i64> {
        self.step.operand(1).as_signed_number()
    }

    pub fn vectorise(&self, mut group: Group<'_>) {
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
        narrow_equalities(&mut group);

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

/// Roughly how many instructions of the GPU every iteration runs.
fn work(body: &Loop) -> usize {
    let cost = |instruction: Value| {
        let is_root =
            instruction.opcode() == Opcode::CALL && instruction.callee().name().contains("sqrt");
        let operations = if is_root || instruction.opcode() == Opcode::FDIV { 8 } else { 1 };
        operations * if instruction.ty().float_bits() == Some(64) { 2 } else { 1 }
    };
    body.instructions().filter(|&it| body.always_runs(it)).map(cost).sum()
}

/// Makes a test such as `column == label` ask once in which lane it holds. Each iteration then compares
/// that with a constant, where it would have taken three instructions in 64 bits.
fn narrow_equalities(group: &mut Group<'_>) {
    let (body, lanes) = (group.body, group.iterations.len() as i64);
    for test in body.instructions() {
        let Some(how) = test.comparison().filter(|how| how.order().is_none()) else { continue };
        let sides = [0, 1].map(|side| test.operand(side));
        if group.iterations[0].has(test) || sides[0].ty().integer_bytes() != Some(8) {
            continue;
        }
        let [moving, fixed] = match sides.map(|side| Affine::of(side).slope(body, &group.counters))
        {
            [Some(1), Some(0)] => sides,
            [Some(0), Some(1)] => [sides[1], sides[0]],
            _ => continue,
        };
        let [moving, fixed] = [moving, fixed].map(|side| group.evaluate(&Affine::of(side)));
        let builder = &group.builder;
        let distance = builder.apply(Opcode::SUB, fixed, moving);
        let is_near = builder.compare(Comparison::UNSIGNED_LESS, distance, builder.number(lanes));
        let lane = builder.hide(builder.low_word(builder.select(
            is_near,
            distance,
            builder.number(lanes),
        )));
        for (at, copies) in (0..).zip(&mut group.iterations) {
            copies.set(test, builder.compare(how, lane, lane.ty().constant(at)));
        }
    }
}
