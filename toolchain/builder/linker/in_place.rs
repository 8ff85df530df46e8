//! Lets ptxas rescale a float in its own register.
//!
//! `rsqrt` and `exp2` change their argument only if it is tiny. That is one predicated instruction if nothing
//! needs the old value afterwards, and otherwise two. ptxas chooses before it schedules, so the other
//! uses of the argument must come first in the PTX.

use std::collections::HashMap;

use crate::fast_math::RSQRT;
use crate::llvm::{Module, Opcode, Value};

/// This must come after the optimiser, which has its own ideas about the order.
pub fn hoist_other_uses(module: &Module) {
    for block in module.definitions().flat_map(Value::blocks) {
        let updates: Vec<_> = block.contents().filter_map(conditional_update).collect();
        if updates.is_empty() {
            continue;
        }
        let mut places: HashMap<_, _> = block.contents().zip(0..).collect();
        for (update, value) in updates {
            let place = places[&update];
            for user in value.users().collect::<Vec<_>>() {
                let is_later = places.get(&user).is_some_and(|&at| at > place);
                let is_ready = |operand| places.get(&operand).is_none_or(|&at| at < place);
                if is_later && user.is_speculatable() && user.operands().all(is_ready) {
                    module.builder_before(update).take(user);
                    places.insert(user, place);
                }
            }
        }
    }
}

/// If `instruction` changes an `f32` only under a condition: the instruction that changes it, and that `f32`.
fn conditional_update(instruction: Value) -> Option<(Value, Value)> {
    if instruction.ty().float_bits() != Some(32) {
        return None;
    }
    let (update, value) = if instruction.is_call_of(RSQRT) {
        (instruction, instruction.operand(0))
    } else if instruction.opcode() == Opcode::SELECT {
        let (changed, old) = (instruction.operand(1), instruction.operand(2));
        let is_arithmetic = [Opcode::FADD, Opcode::FMUL].contains(&changed.opcode());
        let is_near = is_arithmetic && changed.block() == instruction.block();
        (is_near && changed.operand(0) == old).then_some((changed, old))?
    } else {
        return None;
    };
    value.is_instruction().then_some((update, value))
}
