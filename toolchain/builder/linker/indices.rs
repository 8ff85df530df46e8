//! Keeps the back end from miscompiling an address whose index is sign-extended.
//!
//! LLVM 22's straight-line strength reduction takes `p[sext(x + c)]` for `p[sext(x)] + c`, even
//! where the narrow addition wraps. It sees `!b` as `b + 1` too, which breaks `core`'s sorting. It
//! does not look through a `freeze`, which becomes no instruction.

use crate::llvm::{Module, Opcode, Value};

/// This must come after the last optimisation, which would remove most of the `freeze`s again.
pub fn hide_sign_extensions(module: &Module) {
    let mut pending: Vec<_> =
        module.instructions().filter(|it| it.opcode() == Opcode::ELEMENT_POINTER).collect();
    let mut seen = std::collections::HashSet::new();
    while let Some(user) = pending.pop() {
        for (position, operand) in (0..).zip(user.operands()) {
            if operand.opcode() == Opcode::SIGN_EXTEND {
                user.set_operand(position, module.builder_before(user).freeze(operand));
            } else if may_lose_a_constant(operand) && seen.insert(operand) {
                pending.push(operand);
            }
        }
    }
}

/// An earlier pass takes constants out of such an index, which can leave the bare extension.
fn may_lose_a_constant(index: Value) -> bool {
    [Opcode::ADD, Opcode::SUB, Opcode::OR, Opcode::XOR].contains(&index.opcode())
}
