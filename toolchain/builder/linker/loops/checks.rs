//! Finds the conditions on which a loop goes on, and says which of them can be tested in advance.

use std::collections::HashSet;

use super::affine::Affine;
use super::shape::{Loop, only_panics};
use crate::arrays::Arrays;
use crate::llvm::{Comparison, Opcode, Value};

/// A condition that every iteration tests, and that can be computed before the iteration starts.
pub struct Check {
    pub condition: Value,
    /// The value with which the loop goes on.
    pub passes: bool,
    /// Whether the latch tests it, to decide on the next iteration.
    pub is_end_test: bool,
    pub is_panic: bool,
    /// Whether it depends on the contents of an input, as the index of a gather does.
    pub reads_input: bool,
}

/// The checks of `body`. It has none if it can end early, other than by a panic, in a way that
/// cannot be told in advance. The `known` counters will be computed in advance in any case.
pub fn find(body: &Loop, arrays: &Arrays, known: &[(Value, i64)]) -> Option<Vec<Check>> {
    let mut checks = Vec::new();
    for (from, to) in body.exits() {
        let is_panic = only_panics(to);
        let certain = from.condition().filter(|_| body.always_runs(from.terminator()));
        let Some(whole) = certain else {
            if is_panic {
                continue;
            }
            return None;
        };
        let passes = from.successors().next() != Some(to);
        for condition in parts(body, whole, passes) {
            let is_end_test = from == body.latch();
            match reads_input(body, arrays, known, condition) {
                Some(reads_input) => {
                    checks.push(Check { condition, passes, is_end_test, is_panic, reads_input });
                }
                None if is_panic => {}
                None => return None,
            }
        }
    }
    Some(checks)
}

/// Conditions that all have the value `passes` exactly if `condition` has.
fn parts(body: &Loop, condition: Value, passes: bool) -> Vec<Value> {
    let is = |operand, value: bool| condition.operand(operand).as_number() == Some(value.into());
    let halves = match condition.opcode() {
        _ if !body.computes(condition) => return vec![condition],
        Opcode::AND if passes => [0, 1],
        Opcode::OR if !passes => [0, 1],
        // LLVM writes `&&` and `||` as selects.
        Opcode::SELECT if passes && is(2, false) => [0, 1],
        Opcode::SELECT if !passes && is(1, true) => [0, 2],
        _ => return vec![condition],
    };
    halves.into_iter().flat_map(|half| parts(body, condition.operand(half), passes)).collect()
}

/// Whether `value` needs a load from an input, or `None` if it cannot be computed in advance.
pub fn reads_input(
    body: &Loop,
    arrays: &Arrays,
    known: &[(Value, i64)],
    value: Value,
) -> Option<bool> {
    let mut seen: HashSet<_> = known.iter().map(|&(counter, _)| counter).collect();
    let (mut pending, mut reads) = (vec![value], false);
    while let Some(next) = pending.pop() {
        if !body.computes(next) || !seen.insert(next) {
            continue;
        }
        if let Some(later) = body.next_value(next) {
            pending.push(later);
            continue;
        }
        if arrays.read_by(next).is_some() {
            reads = true;
        } else if !next.is_speculatable() {
            return None;
        }
        pending.extend(next.operands());
    }
    Some(reads)
}

/// A comparison of which one side steadily rises or falls, while the other stays.
pub struct Trend {
    pub how: Comparison,
    pub sides: [Value; 2],
    /// Which side moves, and by how much in each iteration.
    pub moving: usize,
    pub slope: i64,
    /// `<=` in the order that the comparison uses.
    pub order: Comparison,
    /// Unless the side wraps, the check passes for a range of iterations if it does for the last of them.
    /// If this is false, it is the first that decides.
    pub last_decides: bool,
}

impl Check {
    pub fn trend(&self, body: &Loop, counters: &[(Value, i64)]) -> Option<Trend> {
        let how = self.condition.comparison()?;
        let (order, is_less) = how.order()?;
        let sides = [0, 1].map(|side| self.condition.operand(side));
        sides[0].ty().integer_bytes().filter(|&bytes| bytes == 8)?;
        let (moving, slope) = match sides.map(|side| Affine::of(side).slope(body, counters)) {
            [Some(slope), Some(0)] => (0, slope),
            [Some(0), Some(slope)] => (1, slope),
            _ => return None,
        };
        let passes_if_small = is_less ^ (moving == 1) ^ !self.passes;
        let last_decides = (slope > 0) == passes_if_small;
        Some(Trend { how, sides, moving, slope, order, last_decides })
    }
}
