//! Gives a loop over a range a plain counter.
//!
//! `Range::next` steps only if the range is not yet empty, which LLVM writes as `i + (i < end)`. The
//! loop goes round only if that comparison is true, but LLVM does not see it. So it costs two more
//! instructions, and ptxas cannot count the iterations to unroll them.

use crate::llvm::{Module, Opcode, Value};

pub fn simplify(module: &Module) {
    for phi in module.instructions().filter(|it| it.opcode() == Opcode::PHI) {
        for latch in phi.block().predecessors() {
            let Some(condition) = latch.condition() else { continue };
            let next = phi.incoming_from(latch);
            let repeats_if_true = latch.successors().map(|it| it == phi.block()).eq([true, false]);
            let is_step =
                |it: Value| it.opcode() == Opcode::ZERO_EXTEND && it.operand(0) == condition;
            if repeats_if_true
                && next.opcode() == Opcode::ADD
                && next.operand(0) == phi
                && is_step(next.operand(1))
            {
                let stepped =
                    module.builder_before(next).apply(Opcode::ADD, phi, phi.ty().constant(1));
                phi.set_incoming_from(latch, stepped);
            }
        }
    }
}
