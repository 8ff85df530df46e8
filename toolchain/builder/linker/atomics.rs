//! Gives atomic operations their fastest instruction.
//!
//! One whose result is unused becomes a reduction (`red`), for which the thread does not wait. ptxas
//! would do that too, but not for a generic address, nor in a kernel with a fence. The code that
//! reports a panic has fences, so a single bounds check would prevent it.

use std::collections::HashSet;

use crate::calls::dependents;
use crate::llvm::{Module, Opcode, Space, Value};
use crate::panics::REPORTER;

/// The memory ordering of every atomic must be in fences by now, and the reporter not yet inlined.
pub fn specialise(module: &Module) {
    // A reduction is no read, so a fence after it would acquire nothing.
    let own_code = module.definitions().filter(|function| function.name() != REPORTER);
    let fencing = own_code.filter(|function| function.instructions().any(is_fence));
    let fenced: HashSet<_> = fencing.flat_map(with_callers).collect();
    for function in module.definitions() {
        specialise_in(module, function, with_callers(function).all(|it| !fenced.contains(&it)));
    }
}

fn with_callers(function: Value) -> impl Iterator<Item = Value> {
    dependents(function).into_iter().chain([function])
}

fn specialise_in(module: &Module, function: Value, may_reduce: bool) {
    for atomic in function.instructions() {
        let Some((operation, mut inputs)) = parts_of(atomic) else { continue };
        let (space, name) = match space_of(inputs[0], atomic) {
            Some(Space::Global) => (Space::Global, "global"),
            Some(Space::Shared) => (Space::Shared, "shared"),
            _ => continue,
        };
        let is_reduction = may_reduce && !atomic.is_used() && inputs.len() == 2;
        // LLVM names the space of its own instructions.
        if !is_reduction && atomic.opcode() == Opcode::ATOMIC_RMW {
            continue;
        }
        let builder = module.builder_before(atomic);
        inputs[0] = builder.cast(inputs[0], module.pointer_type(space));
        if atomic.subtracts() {
            inputs[1] = builder.negate(inputs[1]);
        }
        if is_reduction {
            builder.memory_instruction(&format!("red.{name}.{operation}"), None, &inputs);
            atomic.erase_instruction();
        } else {
            let (opcode, result) = (format!("atom.{name}.{operation}"), Some(atomic.ty()));
            atomic.replace_instruction(builder.memory_instruction(&opcode, result, &inputs));
        }
    }
}

/// The address that `instruction` updates, if it is an atomic operation on global memory.
pub fn global_target(instruction: Value) -> Option<Value> {
    let (_, inputs) = parts_of(instruction)?;
    (space_of(inputs[0], instruction)? == Space::Global).then_some(inputs[0])
}

fn assembly_of(instruction: Value) -> Option<String> {
    (instruction.opcode() == Opcode::CALL).then(|| instruction.callee().assembly_text())?
}

fn is_fence(instruction: Value) -> bool {
    let has_fence = |text: String| text.contains("fence.") || text.contains("membar.");
    instruction.opcode() == Opcode::FENCE || assembly_of(instruction).is_some_and(has_fence)
}

/// An atomic's operation, such as `add.f32`, and its inputs, of which the first is the address.
fn parts_of(atomic: Value) -> Option<(String, Vec<Value>)> {
    if atomic.opcode() == Opcode::ATOMIC_RMW {
        let bytes = atomic.ty().integer_bytes().filter(|bytes| [4, 8].contains(bytes))?;
        let operation = format!("{}{}", atomic.reduction()?, 8 * bytes);
        return Some((operation, atomic.operands().collect()));
    }
    // Rust has no atomics for floats, so the device library's are inline assembly of these forms.
    let text = assembly_of(atomic)?;
    let (operation, rest) = text.strip_prefix("atom.")?.split_once(" ${0}, [${1}], ${2}")?;
    let is_known = matches!(
        (operation, rest),
        ("add.f32" | "add.f64" | "add.noftz.f16" | "add.noftz.bf16", ";") | ("cas.b16", ", ${3};")
    );
    is_known.then(|| (operation.into(), atomic.arguments().collect()))
}

/// The space that the generic `pointer` leads to, if that is the same on every path to its `user`.
fn space_of(pointer: Value, user: Value) -> Option<Space> {
    let is_in_kernel = user.enclosing_function()?.is_kernel();
    let (mut pending, mut seen, mut found) = (vec![pointer], HashSet::new(), None);
    while let Some(next) = pending.pop() {
        if !next.is_pointer() {
            return None;
        }
        let space = match next.operator() {
            _ if !seen.insert(next) => continue,
            _ if next.is_in(Space::Shared) => Space::Shared,
            _ if next.is_in(Space::Global) => Space::Global,
            _ if next.is_global_variable() && next.is_in(Space::Generic) => Space::Global,
            _ if next.is_parameter() && is_in_kernel => Space::Global,
            Opcode::ELEMENT_POINTER | Opcode::SPACE_CAST | Opcode::FREEZE => {
                pending.push(next.operand(0));
                continue;
            }
            Opcode::PHI | Opcode::SELECT => {
                pending.extend(next.operands().filter(|operand| operand.is_pointer()));
                continue;
            }
            _ => return None,
        };
        if *found.get_or_insert(space) != space {
            return None;
        }
    }
    found
}
