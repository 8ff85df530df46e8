//! Finds the panics that the optimiser could not rule out.

use std::collections::HashSet;

use super::{Finding, Kind, Place, kernels, reachable};
use crate::calls::CallGraph;
use crate::llvm::{Module, Opcode, Value};
use crate::panics;

/// Every check in the optimised `module`. The reporter must not have been inlined yet.
pub fn remaining_checks(module: &Module) -> Vec<Finding> {
    let Some(reporter) = module.function(panics::REPORTER) else { return Vec::new() };
    let (graph, mut findings) = (CallGraph::new(module), Vec::new());
    for kernel in kernels(module) {
        let calls = reachable(kernel, &graph, |_| true).into_iter().flat_map(Value::calls);
        for call in calls.filter(|call| call.callee() == reporter) {
            for (place, text) in checks_of(call) {
                let kernel = kernel.name();
                findings.push(Finding { kernel, kind: Kind::Check, place, local_bytes: 0, text });
            }
        }
    }
    findings
}

/// The place and the message of each check that ends in `call`. LLVM merges the calls of several
/// checks, whose locations and messages then arrive through `phi` and `select`.
fn checks_of(call: Value) -> Vec<(Place, String)> {
    let (mut found, mut seen) = (Vec::new(), HashSet::new());
    let pointers = call.arguments().filter(|argument| argument.is_pointer());
    let mut pending = vec![(pointers.collect::<Vec<_>>(), Place::of(call))];
    while let Some((values, own_line)) = pending.pop() {
        let merges =
            values.iter().filter(|it| [Opcode::PHI, Opcode::SELECT].contains(&it.opcode()));
        let Some(&merge) = merges.max_by_key(|merge| is_last(**merge, &values)) else {
            found.push(describe(&values, own_line));
            continue;
        };
        for (choice, origin) in choices(merge) {
            let chosen = |&value: &Value| choose(value, merge, choice).unwrap_or(value);
            let values: Vec<_> = values.iter().map(chosen).collect();
            if seen.insert((values.clone(), origin)) {
                pending.push((values, Place::of(origin).or_else(|| own_line.clone())));
            }
        }
    }
    found
}

/// Whether `merge` is in the block that is nearest to the call, which must be taken apart first.
fn is_last(merge: Value, values: &[Value]) -> bool {
    merge.opcode() == Opcode::SELECT
        || !values.iter().any(|other| {
            other.opcode() == Opcode::PHI && other.incoming().any(|(_, from)| from == merge.block())
        })
}

/// One way through a merge.
#[derive(Clone, Copy)]
enum Choice {
    /// A `phi` takes the value from this block.
    From(Value),
    /// A `select` takes this operand.
    Operand(u32),
}

/// Each way through `merge`, with the instruction that takes it.
fn choices(merge: Value) -> Vec<(Choice, Value)> {
    match merge.opcode() {
        Opcode::PHI => {
            merge.incoming().map(|(_, from)| (Choice::From(from), from.terminator())).collect()
        }
        _ => vec![(Choice::Operand(1), merge), (Choice::Operand(2), merge)],
    }
}

/// What `value` becomes if `merge` makes this `choice`, provided that it makes the same one.
fn choose(value: Value, merge: Value, choice: Choice) -> Option<Value> {
    if value.opcode() != merge.opcode() {
        return None;
    }
    match choice {
        Choice::From(block) if value.block() == merge.block() => {
            value.incoming().find(|&(_, from)| from == block).map(|(value, _)| value)
        }
        Choice::Operand(at) if value.operand(0) == merge.operand(0) => Some(value.operand(at)),
        _ => None,
    }
}

/// `values` hold the location and the message of one check.
fn describe(values: &[Value], own_line: Option<Place>) -> (Place, String) {
    let stated = values.iter().find_map(|&value| Place::in_constant(value));
    // A message that needs formatting has been removed.
    let text = values.iter().find_map(|it| it.constant_text()).unwrap_or("a panic".into());
    (Place::choose(stated, own_line).unwrap_or_default(), text)
}
