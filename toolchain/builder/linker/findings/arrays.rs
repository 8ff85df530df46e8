//! Finds the variables that stay in local memory, and the lines that keep them there.

use std::collections::HashSet;

use super::{Kind, Place, Spot, real_calls};
use crate::llvm::{Module, Opcode, Value};

/// The variables of `function` that are not in registers. One that is there only so that a call
/// can have its address is left out, because the call is reported.
pub fn find(module: &Module, function: Value) -> Vec<Spot> {
    let makes_calls = function.calls().any(real_calls::is_real);
    let describe = |variable: Value| {
        let bytes = module.size_of_local(variable);
        let (indexed, fixed): (Vec<_>, Vec<_>) =
            accesses(variable).into_iter().partition(|it| it.1);
        let (culprits, text) = if !indexed.is_empty() {
            let text = format!(
                "it keeps an array of {bytes} bytes in local memory, because an index into it is \
                 not a constant. If the index comes from a loop, put `#[unroll]` on that loop. \
                 Otherwise consider shared memory, or a `match` over constant indices"
            );
            (indexed, text)
        } else if !makes_calls {
            let text = format!(
                "it keeps a variable of {bytes} bytes in local memory, because the code needs its \
                 address. Pass it by value, or keep pointers to it out of other variables"
            );
            (fixed, text)
        } else {
            return None;
        };
        // A loop that only fills the array is seldom the one at fault, and it tends to come first.
        let place = culprits.into_iter().filter_map(|(access, _)| Place::of(access)).max();
        Some((Kind::Slow, place, text))
    };
    function
        .instructions()
        .filter(|it| it.opcode() == Opcode::ALLOCA)
        .filter_map(describe)
        .collect()
}

/// Each instruction that uses an address in `variable`, and whether the offset or the length of that
/// use is known only at run time.
fn accesses(variable: Value) -> Vec<(Value, bool)> {
    let (mut found, mut seen, mut pending) = (Vec::new(), HashSet::new(), vec![(variable, false)]);
    let is_variable = |operand: Value| operand.as_number().is_none();
    while let Some((address, is_indexed)) = pending.pop() {
        for user in address.users().filter(|&user| seen.insert((user, is_indexed))) {
            match user.opcode() {
                Opcode::ELEMENT_POINTER => {
                    pending.push((user, is_indexed || user.operands().skip(1).any(is_variable)));
                }
                Opcode::PHI | Opcode::SELECT => pending.push((user, true)),
                Opcode::SPACE_CAST => pending.push((user, is_indexed)),
                Opcode::COMPARE_INTEGERS => {}
                Opcode::CALL if user.callee().name().starts_with("llvm.lifetime") => {}
                Opcode::CALL if user.callee().name().starts_with("llvm.mem") => {
                    found.push((user, is_indexed || is_variable(user.operand(2))));
                }
                _ => found.push((user, is_indexed)),
            }
        }
    }
    found
}
