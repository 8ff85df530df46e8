//! Unrolls a loop in which the lanes of a `Group` share out a range, as in a sparse matrix's row.
//!
//! Such a loop often has fewer iterations than are unrolled, and their number differs between the lanes.
//! So here a group of iterations need not be complete. It starts with the loads of all of them, each
//! predicated on its iteration being *due*, that is, within the range. Each iteration keeps its end test.

use super::affine::Affine;
use super::checks::{self, Check};
use super::group::Group;
use super::inner::{self, ITERATIONS, LONGEST};
use super::shape::Loop;
use crate::arrays::{Array, Arrays, Kind};
use crate::llvm::{Comparison, Module, Opcode, Value};
use crate::signature::Signature;

/// Unrolls `body` and returns true, if it steps by the lanes of a `Groups` of `kernel`, and has loads
/// that can go out early.
pub fn unroll(module: &Module, body: &Loop, arrays: &Arrays, kernel: &Signature) -> bool {
    let counters = inner::counters(body);
    let is_step = |lanes: &str| counters.iter().any(|it| lanes.parse() == Ok(-it.1));
    if !kernel.fields("groups").any(is_step)
        || body.instructions().count() > LONGEST
        || !body.can_be_copied()
    {
        return false;
    }
    let Some(checks) = checks::find(body, arrays, &[]) else { return false };
    let (checks, end_tests): (Vec<_>, Vec<_>) = checks.into_iter().partition(|it| it.is_panic);
    let (late, early): (Vec<_>, Vec<_>) = checks.into_iter().partition(|it| it.reads_input);
    let (mut strided, mut gathers) = (Vec::new(), Vec::new());
    for load in body.instructions().filter(|&it| body.always_runs(it)) {
        let Some(input) = arrays.read_by(load) else { continue };
        let stride = Affine::of_address(module, arrays, load.operand(0))
            .and_then(|(_, address)| address.slope(body, &counters))
            .filter(|stride| stride % i64::from(load.alignment()) == 0);
        match stride {
            _ if checks::reads_input(body, arrays, &[], load).is_none() => {}
            Some(stride) => strided.push((load, input, stride)),
            None => gathers.push((load, input)),
        }
    }
    if strided.len() + gathers.len() == 0
        || end_tests.iter().any(|it| !it.is_end_test || it.reads_input)
    {
        return false;
    }

    let mut unrolled = Unrolled::new(Group::new(module, body, arrays, ITERATIONS), counters);
    // One comparison covers all iterations. It fails needlessly only near the end of an array.
    unrolled.group.hoist(early.iter());
    unrolled.find_due(&end_tests);
    // A gather waits for its index, and a GPU issues instructions in order. So the gathers come last.
    unrolled.load_strided(&strided);
    gathers.into_iter().for_each(|(load, input)| unrolled.gather(load, input));
    unrolled.hoist_if_due(&late);
    let mut group = unrolled.group;
    group.copy_iterations();
    for &(phi, _) in &group.counters {
        if matches!(phi.ty().integer_bytes(), Some(4 | 8)) {
            hide(module, group.iterations[0].of(phi));
            hide(module, phi);
        }
    }
    true
}

/// Keeps LLVM from seeing that `phi` is a counter. It would carry a pointer into each array through
/// the loop. That takes registers, and the speed of such a loop depends on how many warps fit.
fn hide(module: &Module, phi: Value) {
    let first = phi.block().contents().find(|it| it.opcode() != Opcode::PHI);
    let hidden = module.builder_before(first.expect("a block ends")).hide(phi);
    phi.replace_uses(hidden);
    hidden.set_operand(0, phi);
}

struct Unrolled<'a> {
    group: Group<'a>,
    /// Whether each iteration is due.
    due: Vec<Value>,
}

impl<'a> Unrolled<'a> {
    fn new(mut group: Group<'a>, counters: Vec<(Value, i64)>) -> Self {
        group.counters = counters;
        Self { due: vec![group.builder.truth(true)], group }
    }

    fn find_due(&mut self, end_tests: &[Check]) {
        for at in 1..ITERATIONS {
            let goes_on = self.passes(at - 1, end_tests);
            self.due.push(self.group.builder.all([self.due[at - 1], goes_on]));
        }
    }

    /// Whether the iteration `at` would pass all `checks`.
    fn passes(&mut self, at: usize, checks: &[Check]) -> Value {
        let mut outcomes = Vec::new();
        for check in checks {
            let (outcome, builder) = (self.group.compute(at, check.condition), &self.group.builder);
            let passes = builder.truth(check.passes);
            outcomes.push(builder.compare(Comparison::EQUAL, builder.freeze(outcome), passes));
        }
        self.group.builder.all(outcomes)
    }

    /// Guards the group with a condition for each iteration, which counts only if that is due.
    fn require_if_due(&self, conditions: Vec<Value>) {
        let builder = &self.group.builder;
        let if_due = |(&is_due, holds)| builder.select(is_due, holds, builder.truth(true));
        self.group.require(self.due.iter().zip(conditions).map(if_due));
    }

    /// Tests the `checks` of the due iterations in a guard. The iterations then leave them out.
    fn hoist_if_due(&mut self, checks: &[Check]) {
        let outcomes = (0..ITERATIONS).map(|at| self.passes(at, checks)).collect();
        self.require_if_due(outcomes);
        let Group { iterations, builder, .. } = &mut self.group;
        for copies in iterations {
            checks.iter().for_each(|it| copies.set(it.condition, builder.truth(it.passes)));
        }
    }

    /// Makes the loads whose addresses are a constant number of bytes apart. Those are all valid if
    /// the first and the last are.
    fn load_strided(&mut self, loads: &[(Value, Array, i64)]) {
        let span = |stride| stride * (ITERATIONS as i64 - 1);
        let (firsts, valid): (Vec<_>, Vec<_>) = (loads.iter())
            .map(|&(load, input, stride)| self.address(0, load, input, span(stride)))
            .unzip();
        self.group.require(valid);
        let (Some(&any), builder) = (firsts.first(), &self.group.builder) else { return };
        // The compilers would move a load without a predicate down to its use, behind the guard that waits
        // for a gather's index. So the first iteration gets a predicate that they cannot see is true.
        let mut predicates = self.due.clone();
        let address = builder.hide(builder.address(any));
        predicates[0] = builder.compare(Comparison::UNSIGNED_LESS, builder.number(0), address);
        for (&(load, _, stride), first) in loads.iter().zip(firsts) {
            for (at, &predicate) in predicates.iter().enumerate() {
                let builder = &self.group.builder;
                let place = builder.offset_by(first, builder.number(at as i64 * stride));
                self.load_if(predicate, at, load, place, None);
            }
        }
    }

    fn gather(&mut self, load: Value, input: Array) {
        let (places, valid): (Vec<_>, _) =
            (0..ITERATIONS).map(|at| self.address(at, load, input, 0)).unzip();
        self.require_if_due(valid);
        for (at, place) in places.into_iter().enumerate() {
            // An iteration that is not due keeps the address as its value, so both share their registers.
            let (builder, ty) = (&self.group.builder, load.ty());
            let fits = ty.integer_bytes() == Some(8) || ty.float_bits() == Some(64);
            let otherwise = fits.then(|| builder.reinterpret(builder.address(place), ty));
            self.load_if(self.due[at], at, load, place, otherwise);
        }
    }

    /// The address of `load` in the iteration `at`, and whether it is aligned and within `input`, as is the
    /// one `span` bytes further on. The check that protects the load may not have been tested yet.
    fn address(&mut self, at: usize, load: Value, input: Array, span: i64) -> (Value, Value) {
        let (group, pointer) = (&mut self.group, load.operand(0));
        let (bytes, align) = (group.module.size_of(load.ty()), i64::from(load.alignment()));
        let start = input.start(&group.builder);
        // For a slice's item, the test is the same as Rust's own bounds check, so LLVM merges the two.
        if let Kind::Slice { len } = input.kind
            && (pointer.opcode() == Opcode::ELEMENT_POINTER && pointer.operand(0) == start)
            && let Some((index, size)) = group.module.scaled_index(pointer)
            && (size == input.size && span % size == 0 && bytes <= size && align <= input.align)
        {
            let (index, builder) = (group.compute(at, index), &group.builder);
            let index = builder.freeze(index);
            let place = builder.offset_by(start, builder.apply_number(Opcode::MUL, index, size));
            let [low, high] = [span.min(0), span.max(0)]
                .map(|bytes| builder.apply_number(Opcode::ADD, index, bytes / size));
            let never_wraps = builder.compare(Comparison::UNSIGNED_AT_MOST, low, high);
            let is_inside = builder.compare(Comparison::UNSIGNED_LESS, high, len);
            return (place, builder.all([never_wraps, is_inside]));
        }
        let (pointer, builder) = (group.compute(at, pointer), &group.builder);
        let offset = builder.freeze(builder.distance(start, pointer));
        let place = builder.offset_by(start, offset);
        let lowest = builder.apply_number(Opcode::ADD, offset, span.min(0));
        let (is_inside, _) = input.locate(builder, lowest, span.abs() + bytes);
        let low_bits = if align <= input.align { offset } else { builder.address(place) };
        (place, builder.all([is_inside, builder.is_multiple_of(low_bits, align)]))
    }

    /// Makes the `load` of the iteration `at` now, if `predicate` holds. ptxas removes the branch.
    fn load_if(
        &mut self,
        predicate: Value,
        at: usize,
        load: Value,
        place: Value,
        otherwise: Option<Value>,
    ) {
        let Self { group, .. } = self;
        let (builder, before, zero) = (&group.builder, group.builder.block(), load.ty().zero());
        // Beside a constant, LLVM would move the widening of an index into the branch, and wait there.
        let is_index = zero.ty().integer_bytes() == Some(4);
        let otherwise =
            otherwise.unwrap_or_else(|| if is_index { builder.hide(zero) } else { zero });
        let (loading, after) = (group.new_block(), group.new_block());
        builder.branch(predicate, loading, after);
        builder.move_to_end(loading);
        let early = builder.aligned_load(load.ty(), place, load.alignment().into());
        group.module.set_mark(early, "invariant.load", true);
        early.copy_location(load);
        builder.jump(after);
        builder.move_to_end(after);
        let value = builder.phi(load.ty());
        value.add_incoming(early, loading);
        value.add_incoming(otherwise, before);
        group.iterations[at].set(load, value);
    }
}
