//! Finds the block-wide operations that only some threads of a block may reach.
//!
//! A value is *uniform* if all threads of a block have the same, and *divergent* if they may not. The
//! device library calls a marker at each block-wide operation. That call must not be control dependent
//! on a branch with a divergent condition.
//!
//! LLVM's C interface does not expose its own uniformity analysis. This one works on a simplified copy
//! of the module, so it has no effect on the PTX. A module without a marker is not even copied.

mod behaviour;
mod divergence;
mod flow;
mod locals;
mod program;
mod simplify;
mod violation;

use std::collections::HashSet;

pub use violation::refuse;

use self::divergence::Divergent;
use self::program::Program;
use self::violation::Violation;
use crate::Result;
use crate::findings::Finding;
use crate::llvm::{Module, Opcode, Value};

/// These two take the `Location` of an operation. The device library's `position.rs` calls all markers.
const BLOCK_WIDE: &str = "ferrokern_block_wide";
const BARRIER: &str = "ferrokern_barrier";
/// This takes a `Location`, and a value that must be uniform.
const SAME_IN_BLOCK: &str = "ferrokern_same_in_block";
/// This takes the address and the size of a value that the library knows to be uniform.
const ASSUME_UNIFORM: &str = "ferrokern_assume_uniform";

pub const MARKERS: [&str; 4] = [BLOCK_WIDE, BARRIER, SAME_IN_BLOCK, ASSUME_UNIFORM];

/// Which threads must reach an operation together.
#[derive(Clone, Copy, PartialEq)]
enum Rule {
    /// All that have not panicked. This is for tile operations, and breaking it is an error.
    WholeBlock,
    /// All that have not left the kernel. This is for barriers and reductions, and gives a warning.
    RunningThreads,
}

impl Rule {
    fn markers(self) -> &'static [&'static str] {
        match self {
            Self::WholeBlock => &[BLOCK_WIDE, SAME_IN_BLOCK],
            Self::RunningThreads => &[BARRIER],
        }
    }

    fn applies_to(self, module: &Module) -> bool {
        self.markers().iter().any(|name| module.function(name).is_some_and(Value::is_used))
    }
}

/// The tile operations that not all threads may reach. This spoils `module`, which is not yet optimised.
pub fn errors(module: Module) -> Result<Vec<Violation>> {
    if !Rule::WholeBlock.applies_to(&module) {
        return Ok(Vec::new());
    }
    // A barrier that only some threads reach would be paired with one of a tile's in the others.
    if let Some((barrier, block_wide)) = module.function(BARRIER).zip(module.function(BLOCK_WIDE)) {
        barrier.replace_uses(block_wide);
    }
    violations(&module, Rule::WholeBlock)
}

/// The barriers and reductions that may hang. `module` must not yet be optimised.
pub fn warnings(module: &Module) -> Result<Vec<Finding>> {
    if !Rule::RunningThreads.applies_to(module) {
        return Ok(Vec::new());
    }
    let copy = Module::parse_kernels(&module.to_bitcode(), |_| true)?;
    Ok(violations(&copy, Rule::RunningThreads)?.into_iter().map(Violation::into_warning).collect())
}

pub fn remove_markers(module: &Module) {
    MARKERS.into_iter().for_each(|marker| remove_calls(module, marker));
}

fn remove_calls(module: &Module, name: &str) {
    module.function(name).into_iter().flat_map(Value::users).for_each(Value::erase_instruction);
}

/// A call of a marker that breaks its rule.
struct Fault {
    kernel: Value,
    call: Value,
    /// Absent if it is the call's operand that is divergent.
    branch: Option<Value>,
    source: Value,
}

/// The operations that break `rule`. Of those under one branch, only the first is given.
///
/// Most kernels are cleared once they are inlined. The others get a second look with their loops
/// unrolled, which tells the elements of a local array apart. Either look is enough to clear an operation.
fn violations(module: &Module, rule: Rule) -> Result<Vec<Violation>> {
    let key = |fault: &Fault| (fault.kernel, fault.call.operand(0));
    simplify::inline(module)?;
    let faults = analyse(module, rule);
    if faults.is_empty() {
        return Ok(Vec::new());
    }
    let violations: Vec<_> = faults.iter().map(Violation::new).collect();
    // Optimising replaces the calls, so the first argument of each becomes a number by which to know it.
    // That must look like an aligned address.
    for (number, Fault { call, .. }) in (1..).zip(&faults) {
        let builder = module.builder_before(*call);
        call.set_operand(
            0,
            builder.int_to_pointer(builder.number(8 * number), call.operand(0).ty()),
        );
    }
    let suspects: Vec<_> = faults.iter().map(|fault| (key(fault), fault.branch)).collect();
    simplify::unroll(module)?;
    let confirmed: HashSet<_> = analyse(module, rule).iter().map(key).collect();
    let mut named = HashSet::new();
    let found = suspects.into_iter().zip(violations).filter(|&((key @ (kernel, _), branch), _)| {
        confirmed.contains(&key) && branch.is_none_or(|branch| named.insert((kernel, branch)))
    });
    Ok(found.map(|(_, violation)| violation).collect())
}

fn analyse(module: &Module, rule: Rule) -> Vec<Fault> {
    let mut faults = Vec::new();
    for kernel in module.definitions().filter(|function| function.is_kernel()) {
        let program = Program::new(module, kernel, rule);
        let Divergent { blocks, values } = divergence::find(module, &program);
        for call in program.instructions().filter(|it| it.opcode() == Opcode::CALL) {
            let cause = match &*call.callee().name() {
                name if !rule.markers().contains(&name) => None,
                SAME_IN_BLOCK => values.get(&call.operand(1)).map(|&source| (None, source)),
                _ => blocks.get(&call.block()).map(|split| (Some(split.branch), split.source)),
            };
            faults.extend(cause.map(|(branch, source)| Fault { kernel, call, branch, source }));
        }
    }
    faults
}
