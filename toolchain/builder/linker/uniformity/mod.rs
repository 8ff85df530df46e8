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
/// These two take the address and the size of a value that the library knows to be uniform.
const ASSUME_UNIFORM: &str = "ferrokern_assume_uniform";
const ASSUME_UNIFORM_IN_TEAM: &str = "ferrokern_assume_uniform_in_team";

pub const MARKERS: [&str; 5] =
    [BLOCK_WIDE, BARRIER, SAME_IN_BLOCK, ASSUME_UNIFORM, ASSUME_UNIFORM_IN_TEAM];

/// Which threads must reach an operation together.
#[derive(Clone, Copy, PartialEq)]
enum Rule {
    /// All that have not panicked. This is for tile operations, and breaking it is an error.
    WholeBlock,
    /// All that have not left the kernel. This is for barriers and reductions, and gives a warning.
    ///
    /// What the team of a `Row` agrees on is uniform too: a reduction of the row involves only that
    /// team, and in a kernel with any other barrier the team is the whole block.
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
    match Rule::WholeBlock.applies_to(&module) {
        true => violations(&module, Rule::WholeBlock),
        false => Ok(Vec::new()),
    }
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

/// The first operation under each divergent branch.
///
/// Most kernels are cleared once they are inlined. The others get a second look with their loops
/// unrolled, which tells the elements of a local array apart. Either look is enough to clear an operation.
fn violations(module: &Module, rule: Rule) -> Result<Vec<Violation>> {
    simplify::inline(module, rule)?;
    let mut found = analyse(module, rule);
    if !found.is_empty() {
        simplify::unroll(module)?;
        let key = |it: &Violation| (it.kernel.clone(), it.place.clone());
        let remaining: HashSet<_> = analyse(module, rule).iter().map(key).collect();
        // Optimisation can lose a line, and an operation without one might be any of them.
        let is_confirmed = |it: &Violation| {
            remaining.contains(&key(it)) || remaining.contains(&(it.kernel.clone(), None))
        };
        found.retain(is_confirmed);
    }
    let mut named = HashSet::new();
    found.retain(|it| named.insert((it.kernel.clone(), it.cause.clone())));
    Ok(found)
}

fn analyse(module: &Module, rule: Rule) -> Vec<Violation> {
    let mut found = Vec::new();
    for kernel in module.definitions().filter(|function| function.is_kernel()) {
        let program = Program::new(module, kernel, rule);
        let Divergent { blocks, values } = divergence::find(module, &program);
        for call in program.instructions().filter(|it| it.opcode() == Opcode::CALL) {
            let name = call.callee().name();
            found.extend(match &*name {
                name if !rule.markers().contains(&name) => None,
                SAME_IN_BLOCK => values
                    .get(&call.operand(1))
                    .map(|&source| Violation::new(kernel, call, None, source)),
                _ => blocks
                    .get(&call.block())
                    .map(|split| Violation::new(kernel, call, Some(split.branch), split.source)),
            });
        }
    }
    found
}
