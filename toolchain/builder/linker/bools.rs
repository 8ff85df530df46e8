//! Makes a kernel take any nonzero byte in an array of `bool` for true, as NumPy and PyTorch do.
//!
//! Rust assumes that a `bool` is 0 or 1, and LLVM optimises on that assumption. It becomes true if
//! each load from the array is followed by `byte != 0`, which costs nothing beside the load. That
//! needs all of the loads to be known, so it is done after inlining. If the array's address goes
//! anywhere else, such as to the stack or to `memcmp`, the kernel stays as it is, and the host
//! passes it a normalised array instead.

use crate::llvm::{Module, Opcode, Value};
use crate::signature::Signature;

/// Adds a line to the kernel's signature for each parameter for which it succeeded.
pub fn normalise(module: &Module, kernel: &mut Signature) {
    let Some(function) = module.function(&kernel.symbol) else { return };
    let mut normalised = Vec::new();
    for (position, (index, parameter)) in kernel.parameters().enumerate() {
        if parameter.item.contains("bool")
            && !parameter.mode.is_by_value()
            && let Some(loads) = loads_through(function.parameter(index))
        {
            loads.into_iter().for_each(|load| module.normalise_bytes(load));
            normalised.push(format!("normalises_bools {position}"));
        }
    }
    normalised.iter().for_each(|line| kernel.add_line(line));
}

/// Every load from the array that `parameter` points to, if nothing else can read it, and these
/// read nothing else.
fn loads_through(parameter: Value) -> Option<Vec<Value>> {
    let (mut derived, mut loads, mut next) = (vec![parameter], Vec::new(), 0);
    while let Some(&address) = derived.get(next) {
        next += 1;
        for user in address.users() {
            match user.opcode() {
                // A `View` or an `Output` arrives as an array of integers, with the address first.
                Opcode::EXTRACT_VALUE if user.first_index() > 0 => {}
                Opcode::ELEMENT_POINTER if user.operand(0) != address => return None,
                Opcode::EXTRACT_VALUE
                | Opcode::INT_TO_POINTER
                | Opcode::ELEMENT_POINTER
                | Opcode::FREEZE
                | Opcode::PHI
                | Opcode::SELECT => {
                    if !derived.contains(&user) {
                        derived.push(user);
                    }
                }
                Opcode::LOAD if user.ty().integer_bytes().is_some() => loads.push(user),
                Opcode::STORE if user.operand(0) != address => {}
                Opcode::COMPARE_INTEGERS => {}
                Opcode::CALL if only_writes(user, address) => {}
                _ => return None,
            }
        }
    }
    // A choice between this array and one of numbers must not have the numbers normalised.
    let is_ours = |value: Value| derived.contains(&value) || value.is_null_or_undefined();
    let is_unmixed = |value: &Value| match value.opcode() {
        Opcode::PHI => value.operands().all(is_ours),
        Opcode::SELECT => value.operands().skip(1).all(is_ours),
        _ => true,
    };
    derived.iter().all(is_unmixed).then_some(loads)
}

fn only_writes(call: Value, address: Value) -> bool {
    let callee = call.callee().name();
    let is_copy = call.is_memcpy() || call.is_memmove();
    callee == "llvm.assume"
        || callee.starts_with("llvm.memset.")
        || (is_copy && call.operand(1) != address)
}
