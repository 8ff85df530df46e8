//! Finds the effects that must not be repeated, in the code that a pipeline runs more than once.

use std::collections::HashSet;
use std::mem::replace;

use crate::calls::dependents;
use crate::llvm::{Module, Opcode, Ordering, Value};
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
        _ if is_atomic(instruction) => true,
        Opcode::CALL => {
            let callee = instruction.callee();
            match callee.assembly_text() {
                Some(_) => false,
                None if !callee.is_function() => true,
                None if callee.is_declaration() => {
                    ["malloc", "free", "vprintf"].contains(&&*callee.name())
                }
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

fn is_atomic(instruction: Value) -> bool {
    match instruction.opcode() {
        Opcode::ATOMIC_RMW | Opcode::COMPARE_EXCHANGE => true,
        Opcode::LOAD | Opcode::STORE => instruction.ordering() != Ordering::NOT_ATOMIC,
        Opcode::CALL => {
            instruction.callee().assembly_text().is_some_and(|text| text.contains("atom."))
        }
        _ => false,
    }
}

/// While atomic accesses are `pinned`, LLVM does not turn those of a local variable into plain values.
pub fn pin_atomics(module: &Module, pinned: bool) {
    let atomics = module.instructions().filter(|&it| it.opcode() != Opcode::CALL && is_atomic(it));
    atomics.for_each(|access| access.set_volatile(pinned));
}

/// An atomic access to one of `kernel`'s local variables. Through one, a closure could steer the code
/// outside it, in the consumers but not in the producer.
pub fn first_local_atomic(module: &Module, kernel: Value) -> Option<Value> {
    const DERIVING: [Opcode; 4] =
        [Opcode::ELEMENT_POINTER, Opcode::PHI, Opcode::SELECT, Opcode::SPACE_CAST];
    let mut pointers: Vec<_> =
        kernel.instructions().filter(|it| it.opcode() == Opcode::ALLOCA).collect();
    let (mut seen, mut is_in_memory) = (HashSet::new(), false);
    while let Some(pointer) = pointers.pop() {
        for user in pointer.users() {
            let next: Vec<_> = match user.opcode() {
                _ if is_atomic(user) => return Some(user),
                opcode if DERIVING.contains(&opcode) => vec![user],
                Opcode::CALL if user.callee().is_function() && !user.callee().is_declaration() => {
                    let places =
                        (0..).zip(user.arguments()).filter(|&(_, argument)| argument == pointer);
                    places
                        .map(|(position, _)| user.callee().parameter(position))
                        .chain([user])
                        .collect()
                }
                // From then on, any pointer that is loaded may be this one.
                Opcode::STORE
                    if user.operand(0) == pointer && !replace(&mut is_in_memory, true) =>
                {
                    let own = module.definitions().filter(|&function| {
                        function.name() != panics::REPORTER
                            && (function == kernel || dependents(function).contains(&kernel))
                    });
                    let loads =
                        own.flat_map(Value::instructions).filter(|it| it.opcode() == Opcode::LOAD);
                    loads.filter(|load| !load.operand(0).is_global_variable()).collect()
                }
                _ => Vec::new(),
            };
            pointers.extend(next.into_iter().filter(|&it| it.is_pointer() && seen.insert(it)));
        }
    }
    None
}
