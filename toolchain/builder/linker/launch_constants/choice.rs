//! Keeps the constants of a version that a launch does not run from giving that launch a variant of its own.

use std::collections::HashSet;

use super::formula::Formula;
use crate::llvm::Value;

/// The branch with which a kernel starts, as it does to choose one of its [versions](crate::versions).
pub struct Choice {
    condition: Value,
    /// The blocks that can run if the condition holds, and those that can if it does not.
    arms: [HashSet<Value>; 2],
}

impl Choice {
    pub fn of(kernel: Value) -> Option<Self> {
        let entry = kernel.blocks().next()?;
        let condition = entry.condition()?;
        let arms: Vec<_> = entry.successors().map(|arm| arm.blocks_from().collect()).collect();
        Some(Self { condition, arms: arms.try_into().ok()? })
    }

    /// Adds a step that is `result` in the launches that can reach `call`, and zero in all others.
    pub fn mask(&self, formula: &mut Formula<'_>, call: Value, result: u64) -> Option<u64> {
        let [if_true, if_false] = self.arms.each_ref().map(|arm| arm.contains(&call.block()));
        if if_true == if_false {
            return None;
        }
        let condition = formula.step_of(self.condition)?;
        let zero = formula.add("number", 32, &[0]);
        let operands = if if_true { [condition, result, zero] } else { [condition, zero, result] };
        Some(formula.add("select", 32, &operands))
    }
}
