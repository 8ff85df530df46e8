//! Writes an index or an address as a sum, to tell how it changes from one iteration to the next.

use super::shape::Loop;
use crate::arrays::{Array, Arrays};
use crate::llvm::{Module, Opcode, Value};

/// A longer formula is rare, and taking it apart could take exponential time.
const DEEPEST: u32 = 8;

/// With a larger slope or constant, sums of a few of them might overflow.
const LARGEST: i64 = 1 << 40;

/// `constant` plus each value times its factor, in the wrapping arithmetic of their type.
///
/// It equals the instruction that it was made from only where that runs. Elsewhere an `or` may have a carry.
#[derive(Clone, Default, PartialEq)]
pub struct Affine {
    pub terms: Vec<(Value, i64)>,
    pub constant: i64,
}

impl Affine {
    pub fn of(integer: Value) -> Self {
        let mut sum = Self::default();
        sum.add(integer, 1, DEEPEST);
        sum
    }

    /// The array that `pointer` points into, and its offset in bytes.
    pub fn of_address(
        module: &Module,
        arrays: &Arrays,
        mut pointer: Value,
    ) -> Option<(Array, Self)> {
        let mut sum = Self::default();
        while pointer.opcode() == Opcode::ELEMENT_POINTER {
            let (index, size) = module.scaled_index(pointer)?;
            sum.add(index, size, DEEPEST);
            pointer = pointer.operand(0);
        }
        arrays
            .starting_at(pointer)
            .filter(|_| sum.constant.abs_diff(0) < LARGEST as u64)
            .zip(Some(sum))
    }

    /// How much it grows in each iteration of `body`, if that is a constant. `counters` has the
    /// values of the loop that grow by a constant, and those constants.
    pub fn slope(&self, body: &Loop, counters: &[(Value, i64)]) -> Option<i64> {
        let mut slope = 0_i64;
        for &(value, factor) in self.terms.iter().filter(|(value, _)| body.computes(*value)) {
            let &(_, step) = counters.iter().find(|(counter, _)| *counter == value)?;
            slope = slope.checked_add(step.checked_mul(factor)?)?;
        }
        (-LARGEST..LARGEST).contains(&slope).then_some(slope)
    }

    fn add(&mut self, value: Value, factor: i64, depth: u32) {
        if let Some(number) = value.as_signed_number() {
            self.constant = self.constant.wrapping_add(number.wrapping_mul(factor));
        } else if let Some(parts) = parts_of(value).filter(|_| depth > 0) {
            for (part, scale) in parts {
                self.add(part, factor.wrapping_mul(scale), depth - 1);
            }
        } else if let Some((_, known)) = self.terms.iter_mut().find(|(term, _)| *term == value) {
            *known = known.wrapping_add(factor);
        } else {
            self.terms.push((value, factor));
        }
    }
}

/// The operands of `value` with their factors, if it is a sum of multiples of those.
fn parts_of(value: Value) -> Option<Vec<(Value, i64)>> {
    let operands = || (value.operand(0), value.operand(1));
    Some(match value.opcode() {
        _ if value.is_addition() => vec![(operands().0, 1), (operands().1, 1)],
        Opcode::SUB => vec![(operands().0, 1), (operands().1, -1)],
        Opcode::MUL => vec![(operands().0, operands().1.as_signed_number()?)],
        Opcode::SHIFT_LEFT => {
            vec![(operands().0, 1_i64.checked_shl(operands().1.as_signed_number()? as u32)?)]
        }
        // `!x` is `-1 - x`.
        Opcode::XOR if operands().1.as_signed_number()? == -1 => {
            vec![(operands().0, -1), (operands().1, 1)]
        }
        _ => return None,
    })
}
