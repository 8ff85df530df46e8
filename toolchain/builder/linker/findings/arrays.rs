//! Finds the variables that stay in local memory, and the lines that keep them there.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use super::{Kind, Place, Spot, real_calls};
use crate::llvm::{Module, Opcode, Value};

/// Why a variable is not in registers.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Cause {
    Index,
    IndexIntoParameter,
    Address,
}

/// The variables that one line keeps in local memory. LLVM may have split an array into several.
#[derive(Default)]
struct Variables {
    count: usize,
    bytes: u64,
    other_places: BTreeSet<Place>,
}

/// The variables of `function` that are not in registers. One that is there only so that a call
/// can have its address is left out, because the call is reported.
pub fn find(module: &Module, function: Value) -> Vec<Spot> {
    let makes_calls = function.calls().any(real_calls::is_real);
    let mut found = BTreeMap::<_, Variables>::new();
    for variable in function.instructions().filter(|it| it.opcode() == Opcode::ALLOCA) {
        let mut culprits = accesses(variable);
        let cause = match culprits.iter().any(|&(_, is_indexed)| is_indexed) {
            true if function.is_kernel() && copies_parameter(&culprits) => {
                Cause::IndexIntoParameter
            }
            true => Cause::Index,
            false if makes_calls => continue,
            false => Cause::Address,
        };
        culprits.retain(|&(_, is_indexed)| is_indexed || cause == Cause::Address);
        let mut places: BTreeSet<_> = culprits.iter().filter_map(|it| Place::of(it.0)).collect();
        // A loop that only fills the array is seldom the one at fault, and it tends to come first.
        let variables = found.entry((places.pop_last(), cause)).or_default();
        variables.count += 1;
        variables.bytes += module.size_of_local(variable);
        variables.other_places.extend(places);
    }
    let spot = |((place, cause), variables): (_, Variables)| Spot {
        kind: Kind::Slow,
        local_bytes: variables.bytes,
        place,
        text: describe(cause, &variables),
    };
    found.into_iter().map(spot).collect()
}

/// This speaks only of the PTX, because the driver may still unroll a loop and free its array.
fn describe(cause: Cause, Variables { count, bytes, other_places }: &Variables) -> String {
    let what = match (cause, count) {
        (Cause::Address, 1) => format!("a variable of {bytes} bytes"),
        (Cause::Address, _) => format!("{bytes} bytes of variables"),
        (_, 1) => format!("an array of {bytes} bytes"),
        (_, _) => format!("{bytes} bytes of arrays"),
    };
    let others = Vec::from_iter(other_places.iter().map(|it| format!("{}:{}", it.file, it.line)));
    let also = match others.is_empty() {
        true => String::new(),
        false => format!(", here and at {}", others.join(", ")),
    };
    let why = match cause {
        Cause::Index => format!(
            "an index is not a constant{also}. If the index comes from a loop, put `#[unroll]` on \
             that loop, which the driver may or may not unroll by itself. Otherwise consider shared \
             memory, or a `match` over constant indices"
        ),
        Cause::IndexIntoParameter => format!(
            "an index is not a constant{also}. It is a copy of a parameter, so change that \
             parameter's type from `T` to `Constant<T>`, which is read in place"
        ),
        Cause::Address => {
            "the code needs an address. Pass the variable by value, or keep pointers \
                           to it out of other variables"
                .into()
        }
    };
    format!("its PTX keeps {what} in local memory, because {why}")
}

/// Whether these `accesses` write nothing to their variable but the parts of a by-value parameter.
fn copies_parameter(accesses: &[(Value, bool)]) -> bool {
    let is_copy = |&(write, is_indexed): &(Value, bool)| {
        !is_indexed && write.opcode() == Opcode::STORE && is_from_parameter(write.operand(0))
    };
    let mut writes = accesses.iter().filter(|it| it.0.opcode() != Opcode::LOAD).peekable();
    writes.peek().is_some() && writes.all(is_copy)
}

/// An array or a struct arrives as an array of integers. So does a `View` or an `Output`, which has
/// an address among them.
fn is_from_parameter(part: Value) -> bool {
    let is_address = |it: Value| it.users().any(|user| user.opcode() == Opcode::INT_TO_POINTER);
    part.opcode() == Opcode::EXTRACT_VALUE
        && part.operand(0).is_parameter()
        && !part.operand(0).users().any(is_address)
}

/// Each instruction that uses an address in `variable`, and whether the offset or the length of that
/// use is known only at run time.
fn accesses(variable: Value) -> Vec<(Value, bool)> {
    let (mut found, mut seen, mut pending) = (Vec::new(), HashSet::new(), vec![(variable, false)]);
    let is_variable = |operand: Value| operand.as_number().is_none();
    while let Some((address, is_indexed)) = pending.pop() {
        for user in address.users().filter(|&user| seen.insert((user, is_indexed))) {
            match user.opcode() {
                Opcode::ELEMENT_POINTER => {
                    pending.push((user, is_indexed || user.operands().skip(1).any(is_variable)));
                }
                Opcode::PHI | Opcode::SELECT => pending.push((user, true)),
                Opcode::SPACE_CAST => pending.push((user, is_indexed)),
                Opcode::COMPARE_INTEGERS => {}
                Opcode::CALL if user.callee().name().starts_with("llvm.lifetime") => {}
                Opcode::CALL if user.callee().name().starts_with("llvm.mem") => {
                    found.push((user, is_indexed || is_variable(user.operand(2))));
                }
                _ => found.push((user, is_indexed)),
            }
        }
    }
    found
}
