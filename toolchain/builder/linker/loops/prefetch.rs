//! Prefetches what the next iteration of a streaming loop will need.
//!
//! A loop with a bounds check has only one iteration's accesses in flight, which may be too few to keep the
//! memory busy. A prefetch cannot fault and needs no register for a result, so it can run ahead of the checks.
//! But it always goes to the L2 cache, which would slow down a loop whose loads hit in L1. So this is only for
//! a loop that writes new memory in each iteration, and reads little else.

use std::collections::HashMap;

use super::NEXT_ITEM;
use super::shape::{Loop, only_panics};
use super::windows::VECTOR;
use crate::arrays::Arrays;
use crate::atomics;
use crate::copying::Copies;
use crate::llvm::{Builder, Module, Opcode, Space, Value};

/// A loop with more loads is most likely a stencil, whose loads hit in L1.
const MOST_ACCESSES: usize = 4;

/// A loop with more instructions has enough work to do while it waits.
const LONGEST: usize = 600;

/// Adds prefetches to a loop that fills an output from whole vectors, or makes atomic updates along an array.
pub fn add(module: &Module, body: &Loop, arrays: &Arrays) {
    // The grid for a loop over items gives each thread only a few iterations.
    if body.instructions().count() > LONGEST
        || body.instructions().any(|it| it.is_call_of(NEXT_ITEM))
    {
        return;
    }
    let mut forecast = Forecast { body, known: HashMap::new() };
    let certain = || body.instructions().filter(|&it| body.always_runs(it));
    let loads = certain().filter(|&it| arrays.read_by(it).is_some());
    let fills_output = certain()
        .filter(|it| it.opcode() == Opcode::STORE)
        .any(|store| arrays.containing(store.operand(1)).is_some_and(|array| array.is_owned()));
    let mut addresses: Vec<_> = certain().filter_map(atomics::global_target).collect();
    addresses.retain(|&address| forecast.can_tell_next(address));
    let has_atomics = !addresses.is_empty();
    // A vector may be several loads until the back end joins them. Only the first has its alignment.
    let is_streamed =
        |load: &Value| has_atomics || (fills_output && i64::from(load.alignment()) >= VECTOR);
    let sources = loads.filter(is_streamed).map(|load| load.operand(0));
    addresses.extend(sources.filter(|&address| forecast.can_tell_next(address)));
    if addresses.is_empty() || addresses.len() > MOST_ACCESSES {
        return;
    }

    let start = body.header().contents().find(|it| it.opcode() != Opcode::PHI);
    let builder = &module.builder_before(start.expect("a block ends"));
    let (mut now, mut next) = (Copies::default(), Copies::default());
    for phi in body.header().phis() {
        if let Some(value) = body.next_value(phi).filter(|&it| forecast.can_compute(it)) {
            next.set(phi, compute(builder, body, &mut now, value));
        }
    }
    // After the last iteration, a prefetch would waste the memory's time.
    let ends = body.exits().filter(|&(_, to)| !only_panics(to));
    let continues = builder.all(
        ends.filter_map(|(from, to)| {
            let condition = from.condition().filter(|&it| forecast.can_compute(it))?;
            let (condition, ends_if_true) =
                (compute(builder, body, &mut now, condition), from.successors().next()? == to);
            Some(builder.apply(Opcode::XOR, condition, builder.truth(ends_if_true)))
        })
        .collect::<Vec<_>>(),
    );
    for address in addresses {
        let address = builder
            .cast(compute(builder, body, &mut next, address), module.pointer_type(Space::Global));
        builder.prefetch_if(builder.freeze(continues), builder.freeze(builder.address(address)));
    }
}

/// Finds the values that follow from a loop's `phi`s by arithmetic alone.
struct Forecast<'a> {
    body: &'a Loop,
    /// For each value and each of the two iterations, whether it can be computed.
    known: HashMap<(Value, bool), bool>,
}

impl Forecast<'_> {
    /// Whether the start of an iteration can compute the `value` that this iteration will have.
    fn can_compute(&mut self, value: Value) -> bool {
        self.can_tell(value, false)
    }

    /// The same for the next iteration, if the value may differ there.
    fn can_tell_next(&mut self, value: Value) -> bool {
        self.body.computes(value) && self.can_tell(value, true)
    }

    fn can_tell(&mut self, value: Value, is_next: bool) -> bool {
        if !self.body.computes(value) {
            return true;
        }
        if let Some(next) = self.body.next_value(value) {
            return !is_next || self.can_compute(next);
        }
        if let Some(&answer) = self.known.get(&(value, is_next)) {
            return answer;
        }
        let answer = (value.is_speculatable() || value.is_wide_product())
            && value.operands().all(|operand| self.can_tell(operand, is_next));
        self.known.insert((value, is_next), answer);
        answer
    }
}

fn compute(builder: &Builder<'_>, body: &Loop, copies: &mut Copies, value: Value) -> Value {
    if body.computes(value) && value.opcode() != Opcode::PHI && !copies.has(value) {
        for operand in value.operands() {
            compute(builder, body, copies, operand);
        }
        copies.speculate(builder, value);
    }
    copies.of(value)
}
