//! Finds where a loop over items divides its position, as in `bias[i % width]`.
//!
//! If the divisor is a multiple of the lanes, all items of a vector have the same quotient, and
//! consecutive remainders. One division then serves the group, and the accesses are vectors again.

use std::collections::HashMap;

use super::group::Group;
use super::shape::Loop;
use crate::llvm::{Builder, Comparison, Opcode, Value};
use crate::versions::is_uniform;

#[derive(Default)]
pub struct Divisions {
    /// Each quotient or remainder of the position, with its divisor. A power of two has none.
    results: Vec<(Value, Option<Value>)>,
    /// The values of the loop that grow by a constant within a vector, and those constants.
    pub counters: Vec<(Value, i64)>,
}

impl Divisions {
    /// `lanes` is the most that the loop may get. A divisor that is not a constant counts only if the
    /// launch `may_choose` its lanes by it.
    pub fn find(body: &Loop, position: Value, lanes: i64, may_choose: bool) -> Self {
        let (mut positions, mut uniform) = (vec![position], HashMap::new());
        let mut found = Self { counters: vec![(position, 1)], ..Self::default() };
        for value in body.instructions().filter(|it| it.opcode() != Opcode::PHI) {
            let is_of_position = value.operands().next().is_some_and(|it| positions.contains(&it));
            let number = || value.operand(1).as_signed_number();
            let is_steady = |it: Value| !body.computes(it) || found.counters.contains(&(it, 0));
            let step = match value.opcode() {
                Opcode::FREEZE if is_of_position => {
                    positions.push(value);
                    1
                }
                Opcode::DIVIDE | Opcode::REMAINDER if is_of_position => {
                    let divisor = value.operand(1);
                    let may_suit = match number() {
                        Some(number) => number % lanes == 0,
                        None => may_choose && is_uniform(divisor, &mut uniform),
                    };
                    if !may_suit {
                        continue;
                    }
                    found.results.push((value, Some(divisor)));
                    i64::from(value.opcode() == Opcode::REMAINDER)
                }
                Opcode::AND
                    if is_of_position && number().is_some_and(|mask| !mask & (lanes - 1) == 0) =>
                {
                    found.results.push((value, None));
                    1
                }
                Opcode::SHIFT_RIGHT if is_of_position && number() >= Some(lanes.ilog2().into()) => {
                    0
                }
                _ if value.is_speculatable() && value.operands().all(is_steady) => 0,
                _ => continue,
            };
            found.counters.push((value, step));
        }
        found
    }

    pub fn divisors(&self) -> impl Iterator<Item = Value> {
        self.results.iter().filter_map(|&(_, divisor)| divisor)
    }

    /// Divides once, and gives each iteration of the `group` its results.
    pub fn share(&self, group: &mut Group<'_>) {
        let lanes = group.iterations.len() as i64;
        for &(result, divisor) in &self.results {
            let [left, right] = [0, 1].map(|side| group.compute(0, result.operand(side)));
            group.require(divisor.map(|_| suits(&group.builder, right, lanes)));
            let first = group.builder.apply(result.opcode(), left, right);
            let step = i64::from(result.opcode() != Opcode::DIVIDE);
            for (lane, copies) in (0..).zip(&mut group.iterations) {
                copies.set(result, group.builder.apply_number(Opcode::ADD, first, lane * step));
            }
        }
    }
}

/// Whether no vector of so many `lanes` spans a multiple of `divisor`.
pub fn suits(builder: &Builder<'_>, divisor: Value, lanes: i64) -> Value {
    let is_positive = builder.compare(Comparison::UNSIGNED_LESS, builder.number(0), divisor);
    builder.all([is_positive, builder.is_multiple_of(divisor, lanes)])
}
