//! Unrolls a loop in which one thread walks through an input, as in a sparse matrix's row.

use super::affine::Affine;
use super::checks;
use super::group::Group;
use super::shape::Loop;
use crate::arrays::Arrays;
use crate::llvm::{Module, Opcode, Value};

/// A loop with more instructions has enough work to do while it waits for a load.
pub const LONGEST: usize = 64;

/// As many as NVIDIA's compiler takes. More would need more registers than they are worth.
pub const ITERATIONS: usize = 4;

/// Unrolls `body`, if that lets the loads of several iterations go out before their checks, and returns
/// whether it has.
pub fn unroll(module: &Module, body: &Loop, arrays: &Arrays) -> bool {
    let counters = counters(body);
    // With a longer step, the loop most likely shares out a range among threads, and is short.
    let reads_in_order = |load: Value| {
        let input = arrays.read_by(load)?;
        let address = Affine::of_address(module, arrays, load.operand(0));
        let step = address.and_then(|(_, address)| address.slope(body, &counters));
        Some(step.or_else(|| pointer_step(module, body, load.operand(0)))?.abs() == input.size)
    };
    if body.instructions().count() > LONGEST
        || !body.can_be_copied()
        || !body.instructions().any(|it| reads_in_order(it) == Some(true))
    {
        return false;
    }
    let Some(checks) = checks::find(body, arrays, &[]) else { return false };
    let can_panic = checks.iter().any(|check| check.is_panic);
    if can_panic {
        let mut group = Group::new(module, body, arrays, ITERATIONS);
        group.counters = counters;
        for reads_input in [false, true] {
            group.hoist(checks.iter().filter(|check| check.reads_input == reads_input));
        }
        group.copy_iterations();
    }
    can_panic
}

/// The values that each iteration of `body` changes by a constant, and those constants.
pub fn counters(body: &Loop) -> Vec<(Value, i64)> {
    let counter = |phi: Value| {
        let next = Affine::of(body.next_value(phi)?);
        (next.terms == [(phi, 1)]).then_some((phi, next.constant))
    };
    body.header().phis().filter_map(counter).collect()
}

/// The bytes by which each iteration moves `pointer`, if it is that of a slice's iterator.
fn pointer_step(module: &Module, body: &Loop, mut pointer: Value) -> Option<i64> {
    while pointer.opcode() == Opcode::ELEMENT_POINTER {
        pointer = pointer.operand(0);
    }
    let next = body.next_value(pointer).filter(|next| next.opcode() == Opcode::ELEMENT_POINTER)?;
    let (index, size) = module.scaled_index(next).filter(|_| next.operand(0) == pointer)?;
    index.as_signed_number()?.checked_mul(size)
}
