//! Leads a thread that has reported a panic to where its warpgroup leaves together.
//!
//! After a panic in a closure, the thread jumps to that closure's end. Had it waited for the others where it
//! was, they might be waiting for it in turn, at the place where ptxas has the lanes of a warp reconverge.
//! Any other panic is one of all threads.

use std::collections::{HashMap, HashSet};

use super::{AFTER_PANIC, HAS_PANICKED, STARTS, calls_of, functions, region};
use crate::Result;
use crate::calls::dependents;
use crate::copying::Copies;
use crate::llvm::{Comparison, FUNCTION, Machine, Module, Value};
use crate::panics::REPORTER;
use crate::signature::Signature;

/// Divides the `reports` of `kernel` into those that may share their code: the reports of one closure, or of
/// one role, since the roles have different numbers of registers.
pub fn group_reports(kernel: Value, mut reports: Vec<Value>) -> Vec<Vec<Value>> {
    let releases =
        |call: Value| call.callee().assembly_text().is_some_and(|it| it.contains("setmaxnreg.dec"));
    let mut groups = Vec::new();
    for start in kernel.calls().filter(|&call| call.is_call_of(STARTS) || releases(call)) {
        let inside: HashSet<_> = region(start, HAS_PANICKED).0.into_iter().collect();
        groups.push(reports.extract_if(.., |report| inside.contains(report)).collect());
    }
    groups.push(reports);
    groups
}

/// Replaces the last markers. This must come after the reports are inlined.
pub fn route_panics(module: &Module, machine: &Machine, kernels: &[Signature]) -> Result<()> {
    if module.function(AFTER_PANIC).is_none() {
        return Ok(());
    }
    module.run_passes(c"globaldce", None)?;
    let pipelined = functions(module, kernels);
    let callers = module.function(REPORTER).map(dependents).unwrap_or_default();
    if pipelined.iter().any(|kernel| callers.contains(kernel)) {
        return Err("in a kernel that has `Products`, a function that can panic must be inlined. So it cannot be \
                    recursive, or be called through a pointer or as `dyn`"
            .into());
    }
    if !calls_of(module, STARTS).is_empty() {
        // A new edge skips the rest of a closure, whose values must therefore be variables for now.
        module.run_passes(c"function(reg2mem)", None)?;
        rejoin_closures(module);
        module.run_passes(c"function(simplifycfg,sroa,instsimplify,simplifycfg)", None)?;
    }
    for marker in calls_of(module, AFTER_PANIC) {
        // The module's other kernels have the same reporter, but their threads just exit.
        if marker.enclosing_function().is_some_and(|it| pipelined.contains(&it)) {
            let leave = module.builder_before(marker).call(marker.operand(0), &[]);
            leave.set_attribute(FUNCTION, "alwaysinline", 0);
        }
        marker.erase_instruction();
    }
    module.run_passes(c"always-inline,globaldce", Some(machine))
}

fn rejoin_closures(module: &Module) {
    let (mut flags, byte) = (HashMap::new(), module.int_type(8));
    for end in calls_of(module, HAS_PANICKED) {
        let builder = module.builder_at_end(module.start_block_at(end));
        let flag = module.add_local(&builder, 1);
        module.builder_before(builder.block().terminator()).store(byte.constant(0), flag);
        flags.insert(end, flag);
    }
    for start in calls_of(module, STARTS) {
        let (inside, ends) = region(start, HAS_PANICKED);
        if let Some(&end) = ends.first() {
            for marker in copy_panics(module, &inside, &ends) {
                let block = marker.block();
                let rest: Vec<_> = block.contents().skip_while(|&it| it != marker).collect();
                rest.into_iter().rev().for_each(Value::erase_instruction);
                let builder = module.builder_at_end(block);
                builder.store(byte.constant(1), flags[&end]);
                builder.jump(end.block());
            }
        }
        start.erase_instruction();
    }
    for (end, flag) in flags {
        let builder = module.builder_before(end);
        end.replace_instruction(builder.compare(
            Comparison::EQUAL,
            builder.load(byte, flag),
            byte.constant(1),
        ));
    }
}

/// Gives a closure its own copy of the blocks that lead only to a panic, and returns the markers in those.
/// The copies of a closure in an unrolled loop share such blocks, but each has another end.
fn copy_panics(module: &Module, inside: &[Value], ends: &[Value]) -> Vec<Value> {
    let blocks: Vec<_> =
        inside.iter().filter(|&&it| it == it.block().terminator()).map(|it| it.block()).collect();
    let mut going_on: HashSet<_> = ends.iter().map(|end| end.block()).collect();
    let mut pending = Vec::from_iter(going_on.clone());
    while let Some(block) = pending.pop() {
        pending
            .extend(block.predecessors().filter(|it| blocks.contains(it) && going_on.insert(*it)));
    }
    let (kept, panicking): (Vec<_>, Vec<_>) =
        blocks.into_iter().partition(|it| going_on.contains(it));
    let pairs: Vec<_> =
        panicking.into_iter().map(|block| (block, module.block_before(block))).collect();
    let copies = Copies::default().fill(module, &pairs);
    for block in kept {
        pairs.iter().for_each(|&(old, new)| block.terminator().replace_operand(old, new));
    }
    copies.into_iter().map(|(_, copy)| copy).filter(|copy| copy.is_call_of(AFTER_PANIC)).collect()
}
