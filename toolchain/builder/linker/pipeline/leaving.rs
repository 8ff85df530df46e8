//! Leads a thread that has reported a panic to where its warpgroup leaves together.
//!
//! After a panic in a closure, the thread jumps to that closure's end. Had it waited for the others where it
//! was, they might be waiting for it in turn, at the place where ptxas has the lanes of a warp reconverge.
//! Any other panic is one of all threads.

use std::collections::HashSet;

use super::{AFTER_PANIC, HAS_PANICKED, STARTS, calls_of, region};
use crate::Result;
use crate::llvm::{FUNCTION, Machine, Module, Value};
use crate::panics::REPORTER;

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
pub fn route_panics(module: &Module, machine: &Machine) -> Result<()> {
    if module.function(AFTER_PANIC).is_none() {
        return Ok(());
    }
    module.run_passes(c"globaldce", None)?;
    if !calls_of(module, REPORTER).is_empty() {
        return Err("in a kernel that has `Products`, a function that can panic must be inlined. So it cannot be \
                    recursive, or be called through a pointer or as `dyn`"
            .into());
    }
    if !calls_of(module, STARTS).is_empty() {
        // A new edge skips the rest of a closure, whose values must therefore be variables for now.
        module.run_passes(c"function(reg2mem)", None)?;
        rejoin_closures(module);
        module.run_passes(c"function(mem2reg,instsimplify,simplifycfg)", None)?;
    }
    for marker in calls_of(module, AFTER_PANIC) {
        module.builder_before(marker).call(marker.operand(0), &[]).set_attribute(
            FUNCTION,
            "alwaysinline",
            0,
        );
        marker.erase_instruction();
    }
    module.run_passes(c"always-inline,globaldce", Some(machine))
}

fn rejoin_closures(module: &Module) {
    let mut jumps = Vec::new();
    for start in calls_of(module, STARTS) {
        let (inside, ends) = region(start, HAS_PANICKED);
        let markers = inside.into_iter().filter(|it| it.is_call_of(AFTER_PANIC));
        jumps.extend(markers.filter_map(|marker| Some((marker, *ends.first()?))));
        start.erase_instruction();
    }
    let mut done = HashSet::new();
    for end in calls_of(module, HAS_PANICKED) {
        let usual = module.start_block_at(end);
        let has_panicked = module.builder_before(end).phi(end.ty());
        has_panicked.add_incoming(end.ty().constant(0), usual);
        for &(marker, _) in jumps.iter().filter(|&&(marker, to)| to == end && done.insert(marker)) {
            let block = marker.block();
            let rest: Vec<_> = block.contents().skip_while(|&it| it != marker).collect();
            rest.into_iter().rev().for_each(Value::erase_instruction);
            module.builder_at_end(block).jump(end.block());
            has_panicked.add_incoming(end.ty().constant(1), block);
        }
        end.replace_instruction(has_panicked);
    }
}
