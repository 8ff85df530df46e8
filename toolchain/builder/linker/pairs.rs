//! Converts two floats to 16 or 8 bits with one instruction, where their results end up side by side.
//!
//! The device library narrows a single value by converting the pair of it and zero.

use std::collections::{HashMap, HashSet};

use crate::Result;
use crate::llvm::{FUNCTION, Module, Opcode, Value};

/// The instructions between a conversion and the one that packs it: a truncation, an extension, a shift.
const DEPTH: usize = 4;
const PAIRS: [&str; 3] = ["cvt.rn.f16x2.f32", "cvt.rn.bf16x2.f32", "cvt.rn.satfinite.e"];

/// This must come after loops are unrolled.
pub fn join_conversions(module: &Module) -> Result<()> {
    let mut has_any = false;
    for block in module.definitions().flat_map(Value::blocks) {
        // The last conversion of each type that has no partner yet.
        let mut waiting = HashMap::new();
        for second in block.contents().filter(|&it| is_single(it)) {
            match waiting.insert(second.callee(), second) {
                Some(first) if end_together(first, second) && join(module, first, second) => {
                    waiting.remove(&second.callee());
                    has_any = true;
                }
                _ => {}
            }
        }
    }
    // This removes the unpacking of each pair, and the packing that follows it.
    if has_any {
        module.run_passes(c"function(instcombine<no-verify-fixpoint>)", None)
    } else {
        Ok(())
    }
}

fn is_single(instruction: Value) -> bool {
    let text = (instruction.opcode() == Opcode::CALL).then(|| instruction.callee().assembly_text());
    let is_pair = |text: String| PAIRS.iter().any(|opcode| text.contains(opcode));
    text.flatten().is_some_and(is_pair) && instruction.operand(1).is_null_or_undefined()
}

/// Whether the two results are packed together, or each is stored, which the back end may merge.
fn end_together(first: Value, second: Value) -> bool {
    let [first, second] = [first, second].map(nearby);
    let is_stored = |near: &HashSet<Value>| near.iter().any(|it| it.opcode() == Opcode::STORE);
    !first.is_disjoint(&second) || (is_stored(&first) && is_stored(&second))
}

/// What is computed from `value` in a few steps.
fn nearby(value: Value) -> HashSet<Value> {
    let steps = std::iter::successors(Some(vec![value]), |step| {
        Some(step.iter().flat_map(|it| it.users()).collect())
    });
    steps.take(DEPTH + 1).flatten().collect()
}

/// Makes `second` convert both values, unless the result of `first` is needed earlier.
fn join(module: &Module, first: Value, second: Value) -> bool {
    let following =
        std::iter::successors(Some(first.next_instruction()), |it| Some(it.next_instruction()));
    let (mut dependent, mut are_others_pure) = (vec![first], true);
    for between in following.take_while(|&it| it != second) {
        match between.operands().any(|operand| dependent.contains(&operand)) {
            true => dependent.push(between),
            false => are_others_pure &= is_pure(between),
        }
    }
    let is_movable = |it: &Value| is_pure(*it) || (it.opcode() == Opcode::STORE && are_others_pure);
    if dependent.contains(&second.operand(0)) || !dependent[1..].iter().all(is_movable) {
        return false;
    }
    let builder = module.builder_before(second.next_instruction());
    let bits = if second.ty().integer_bytes() == Some(2) { 8 } else { 16 };
    module.wrap_result(second, |builder| builder.apply_number(Opcode::SHIFT_RIGHT, second, bits));
    second.set_operand(1, second.operand(0));
    second.set_operand(0, first.operand(0));
    first.replace_instruction(builder.apply_number(Opcode::AND, second, (1 << bits) - 1));
    dependent[1..].iter().for_each(|&user| builder.take(user));
    true
}

fn is_pure(instruction: Value) -> bool {
    let is_pure_assembly =
        |callee: Value| callee.is_inline_assembly() && !callee.has_side_effects();
    instruction.is_speculatable()
        || [Opcode::INSERT_ELEMENT, Opcode::EXTRACT_ELEMENT].contains(&instruction.opcode())
        || (instruction.opcode() == Opcode::CALL
            && is_pure_assembly(instruction.callee())
            && instruction.attribute(FUNCTION, "memory") == Some(0))
}
