//! Turns a stack overflow into a panic. On a GPU it would be an illegal address, which ends all
//! CUDA work in the process.
//!
//! ptxas works out the stack of a kernel without recursion, and the driver provides it. Such a
//! kernel is left as it is. Under any other, each function starts with a check of the stack pointer.
//! The device library's `platform/stack.rs` has that check, and says how the host takes part.

use std::collections::HashSet;
use std::iter::successors;

use crate::calls::CallGraph;
use crate::llvm::{FUNCTION, Location, Machine, Module, Opcode, Space, Value};
use crate::{Result, lines, panics};

const CHECK: &str = "ferrokern_stack_check";
const SET_FLOOR: &str = "ferrokern_stack_set_floor";
const FLOOR: &str = "FERROKERN_STACK_FLOOR";

/// Whether `function` must outlive the optimiser, although nothing calls it yet.
pub fn needs(function: Value) -> bool {
    [CHECK, SET_FLOOR].contains(&function.name().as_str())
}

/// `module` must be optimised: that turns much recursion into loops, and removes the formatting of
/// panic messages, whose indirect calls would count as recursion.
pub fn guard(module: &Module, machine: &Machine) -> Result<()> {
    let (Some(check), Some(set_floor)) = (module.function(CHECK), module.function(SET_FLOOR))
    else {
        return Err("the kernels do not use this version of ferrokern-std".into());
    };
    let guarded = functions_to_guard(module);
    check.make_internal();
    if guarded.is_empty() {
        set_floor.make_internal();
        // The second round drops the constants through which the check used the fault record.
        return module.run_passes(c"globaldce,globaldce", None);
    }
    set_floor.make_kernel();
    define_floor(module);
    // ptxas lets the call of a `.noreturn` function fall through, and so makes each caller save
    // more registers. Without the mark it sees the `exit` after the call, and frames do not grow.
    if let Some(reporter) = module.function(panics::REPORTER) {
        reporter.remove_attribute(FUNCTION, "noreturn");
    }
    check.set_attribute(FUNCTION, "alwaysinline", 0);
    for (function, place) in guarded {
        // LLVM gives a fixed place in the frame only to the locals of a function's first block.
        let mut instructions = function.instructions();
        let start = instructions.find(|it| it.opcode() != Opcode::ALLOCA).expect("a block ends");
        let call = module.builder_before(start).call(check, &[panic_location(module, place)]);
        if let Some(location) = function.instructions().find_map(Value::location) {
            call.set_location(location);
        }
    }
    module.run_passes(c"always-inline,globaldce", Some(machine))
}

/// Each function that a recursive kernel can call, and the place at which to report its overflow.
/// A function of `core` has none of its own, and takes that of its caller.
fn functions_to_guard(module: &Module) -> Vec<(Value, Option<Location>)> {
    let graph = CallGraph::new(module);
    let unbounded = graph.unbounded();
    let kernels = module.definitions().filter(|f| f.is_kernel() && unbounded.contains(f));
    let own_place = |function| place_in(function, &unbounded, lines::own_place);
    let mut found: Vec<_> = kernels.map(|kernel| (kernel, own_place(kernel))).collect();
    let (kernel_count, mut seen, mut next) = (found.len(), HashSet::new(), 0);
    while let Some(&(caller, place)) = found.get(next) {
        // An overflow ends in the reporter, which needs no stack.
        let callees = graph.callees(caller).filter(|callee| callee.name() != panics::REPORTER);
        let callees = callees.filter(|&callee| seen.insert(callee));
        found.extend(callees.map(|callee| (callee, own_place(callee).or(place))));
        next += 1;
    }
    // Full debug information does not tell the kernel crate's files from the others.
    let outermost = |at: Value| successors(at.location(), |frame| frame.caller()).last();
    let any_place = |function| place_in(function, &unbounded, outermost);
    found.drain(kernel_count..).map(|(f, place)| (f, place.or_else(|| any_place(f)))).collect()
}

/// The first call in `function` that may recurse, or else its first line.
fn place_in(
    function: Value,
    unbounded: &HashSet<Value>,
    place_of: fn(Value) -> Option<Location>,
) -> Option<Location> {
    let may_recurse = |callee: Value| {
        unbounded.contains(&callee) || !(callee.is_function() || callee.is_inline_assembly())
    };
    let candidates = || {
        function.calls().filter(|call| may_recurse(call.callee())).chain(function.instructions())
    };
    let has_line = |place: &Location| place.line() != 0;
    candidates().filter_map(place_of).find(has_line)
}

/// A `core::panic::Location`, which is the hidden last argument of a `#[track_caller]` function.
fn panic_location(module: &Module, place: Option<Location>) -> Value {
    let file = place.map_or("<unknown>".into(), Location::file);
    let file = file.trim_start_matches("./");
    let (line, column) = place.map_or((0, 0), |place| (place.line(), place.column()));
    let number = |bits, value| module.int_type(bits).constant(value);
    module.add_constant(module.structure(&[
        module.add_constant(module.terminated_text(file)),
        number(64, file.len() as u64),
        number(32, line.into()),
        number(32, column.into()),
    ]))
}

/// In constant memory, a check costs one comparison and no load from global memory. The floor stays
/// visible, for the host to find and so that nothing takes its zero for granted.
fn define_floor(module: &Module) {
    let Some(old) = module.globals().find(|global| global.name() == FLOOR) else { return };
    let new = module.add_global("", old.value_type(), Space::Constant, 4);
    new.define_visibly(old.value_type().constant(0));
    old.replace_uses(new.constant_cast(old.ty()));
    old.delete_global();
    new.rename(FLOOR);
}
