//! Finds the effects that must not be repeated, in the code that a pipeline runs more than once.

use std::collections::HashSet;

use crate::llvm::{Opcode, Ordering, Value};
use crate::panics;

/// The first of `instructions` that has one.
pub fn first(instructions: &[Value]) -> Option<Value> {
    let mut seen = HashSet::new();
    instructions.iter().copied().find(|&it| has_effect(it, &mut seen))
}

/// Whether running `instruction` more often could be noticed, or may give threads different values. The
/// pipeline's own barriers, which are in shared memory, and the report of a panic do not count.
fn has_effect(instruction: Value, seen: &mut HashSet<Value>) -> bool {
    match instruction.opcode() {
        Opcode::ATOMIC_RMW | Opcode::COMPARE_EXCHANGE => true,
        Opcode::LOAD | Opcode::STORE => instruction.ordering() != Ordering::NOT_ATOMIC,
        Opcode::CALL => {
            let callee = instruction.callee();
            match callee.assembly_text() {
                Some(text) => text.contains("atom."),
                None if !callee.is_function() => true,
                None if callee.is_declaration() => ["malloc", "free", "vprintf"].contains(&&*callee.name()),
                None => {
                    callee.name() != panics::REPORTER
                        && seen.insert(callee)
                        && callee.instructions().any(|it| has_effect(it, seen))
                }
            }
        }
        _ => false,
    }
}
