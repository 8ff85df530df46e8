//! Finds a condition on the launch under which a thread's own value is a multiple of a power of two.
//!
//! For example, `start + row * stride` is aligned for every row if `start` and `stride` are.

use super::formula::Formula;
use crate::llvm::{Module, Opcode, Value};

/// Addresses are seldom deeper, and this ends the search in a loop's counter.
const DEEPEST: u32 = 10;

/// Adds such a condition to `formula`, and returns its step.
pub fn test(
    module: &Module,
    formula: &mut Formula<'_>,
    value: Value,
    factor: Value,
) -> Option<u64> {
    let zeros = factor.as_number()?.ilog2();
    Search { module, formula }.ends_in_zeros(value, zeros, DEEPEST)
}

struct Search<'a, 'b> {
    module: &'a Module,
    formula: &'a mut Formula<'b>,
}

impl Search<'_, '_> {
    /// The step that says that the lowest `zeros` bits of `value` are clear.
    fn ends_in_zeros(&mut self, value: Value, zeros: u32, depth: u32) -> Option<u64> {
        if zeros == 0 {
            return Some(self.formula.add("number", 1, &[1]));
        }
        let bits = value.word_bits().filter(|&bits| bits >= zeros)?;
        if value.as_number().is_some_and(|number| number.trailing_zeros() < zeros) {
            return None;
        }
        if let Some(step) = self.formula.step_of(value) {
            let low = self.formula.add("trunc", zeros, &[step]);
            let zero = self.formula.add("number", bits, &[0]);
            return Some(self.formula.add("eq", 1, &[low, zero]));
        }
        let (depth, operand) = (depth.checked_sub(1)?, |index| value.operand(index));
        let with_zeros = |index| (operand(index), zeros);
        let (needs_all, parts) = match value.opcode() {
            _ if value.keeps_its_operand() => (true, vec![with_zeros(0)]),
            Opcode::TRUNCATE | Opcode::ZERO_EXTEND | Opcode::SIGN_EXTEND => {
                (true, vec![with_zeros(0)])
            }
            Opcode::ADD | Opcode::SUB | Opcode::OR => (true, vec![with_zeros(0), with_zeros(1)]),
            Opcode::SELECT => (true, vec![with_zeros(1), with_zeros(2)]),
            Opcode::PHI => (true, value.operands().map(|it| (it, zeros)).collect()),
            Opcode::MUL | Opcode::AND => (false, vec![with_zeros(0), with_zeros(1)]),
            _ if value.is_wide_product() => (false, vec![with_zeros(0), with_zeros(1)]),
            Opcode::SHIFT_LEFT => {
                (true, vec![(operand(0), zeros.saturating_sub(operand(1).as_number()? as u32))])
            }
            Opcode::ELEMENT_POINTER => {
                let (index, size) = self.module.scaled_index(value)?;
                (true, vec![with_zeros(0), (index, zeros.saturating_sub(size.trailing_zeros()))])
            }
            _ => return None,
        };
        let tests = parts.into_iter().map(|(part, zeros)| self.ends_in_zeros(part, zeros, depth));
        let (join, tests) = match needs_all {
            true => ("and", tests.collect::<Option<Vec<_>>>()?),
            false => ("or", tests.flatten().collect()),
        };
        tests.into_iter().reduce(|left, right| self.formula.add(join, 1, &[left, right]))
    }
}
