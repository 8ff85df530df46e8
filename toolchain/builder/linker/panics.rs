//! Keeps panic paths from costing registers and a stack, and passes each panic the ticket that
//! identifies its launch.

use crate::calls::{CallGraph, dependents};
use crate::llvm::{FUNCTION, Machine, Module, Opcode, Space, Value};
use crate::signature::Signature;
use crate::{Result, pipeline};

/// A launch without a ticket leaves its panic in this global, which the host finds by name.
pub const FAULT_RECORD: &str = "FERROKERN_FAULT";

/// The device library's function that every panic ends in.
pub const REPORTER: &str = "ferrokern_report_panic";

/// The device library calls this for the address of the launch's ticket.
pub const TICKET: &str = "ferrokern_ticket";

/// The ticket is a launch parameter that ferrokern's loader adds, when it also makes an instruction
/// of the comment. Under any other loader the address is null. The names are those of `Ticket`.
const READ_TICKET: &str =
    "mov.b64 $0, 0;\n\t//with a ticket: cvta.param.u64 $0, __ferrokern_ticket;";

/// The functions of `core` that would format a message, by module and name. The device library has
/// one of each name that passes the parts on to the host.
const FORMATTING: [(&str, &str); 4] = [
    ("panicking", "panic_bounds_check"),
    ("index", "slice_index_fail"),
    ("option", "expect_failed"),
    ("result", "unwrap_failed"),
];

/// This must come before any optimisation.
pub fn prepare(module: &Module) {
    for (parent, name) in FORMATTING {
        let Some(new) = module.function(&format!("ferrokern_{name}")) else { continue };
        let mangled = format!("{}{parent}{}{name}", parent.len(), name.len());
        let is_cores = |symbol: String| symbol.contains("4core") && symbol.contains(&mangled);
        for old in module.functions().filter(|old| old.never_returns() && is_cores(old.name())) {
            old.replace_uses(new);
        }
    }
    // Once the panic handler is inlined, the formatting that it never asks for is dead code, and so
    // is `core::fmt`. A bounds check then costs a branch, rather than forty registers and a stack.
    let panicking = module.definitions().filter(|it| it.never_returns() && !it.is_kernel());
    panicking.filter(|function| function.name() != REPORTER).for_each(force_inlining);
}

/// Gives each remaining panic its ticket. This must come after the last inlining.
///
/// Only a kernel can name its parameters. If a function that it calls can panic, the kernel leaves
/// the address in shared memory. Each thread stores the same value, so no barrier is needed.
/// Where those 8 bytes might not be free, such functions are inlined instead.
pub fn pass_tickets(module: &Module, machine: &Machine, kernels: &[Signature]) -> Result<()> {
    let Some(ticket) = module.function(TICKET) else { return Ok(()) };
    let pointer = ticket.value_type().result();
    if may_fill_shared_memory(module) {
        let callers =
            dependents(ticket).into_iter().filter(|it| it.is_function() && !it.is_kernel());
        callers.filter(|caller| !caller.is_declaration()).for_each(force_inlining);
        module.run_passes(c"always-inline", Some(machine))?;
    }
    inline_reports(module, machine, kernels)?;
    pipeline::route_panics(module, machine, kernels)?;
    let place = module.add_global("ticket_address", pointer, Space::Shared, 8);
    place.define(pointer.undefined());
    for function in module.definitions() {
        for call in function.calls().filter(|call| call.callee().name() == TICKET) {
            let builder = module.builder_before(call);
            call.replace_instruction(match function.is_kernel() {
                true => builder.assembly(READ_TICKET, pointer),
                false => builder.load(pointer, place),
            });
        }
    }
    let mut readers = dependents(place);
    if !readers.is_empty() {
        // A function pointer may come from another kernel.
        readers.extend(CallGraph::new(module).unbounded());
    }
    for kernel in module.definitions().filter(|it| it.is_kernel() && readers.contains(it)) {
        let builder = module.builder_before(kernel.instructions().next().expect("a block ends"));
        builder.store(builder.assembly(READ_TICKET, pointer), place);
    }
    Ok(())
}

/// ptxas gives a kernel that makes a call, even one that never runs, fewer uniform registers and more of
/// the others. A stencil then loses about 4%. So the reporter is inlined too, unless a kernel is long.
fn inline_reports(module: &Module, machine: &Machine, kernels: &[Signature]) -> Result<()> {
    const MOST_COPIES: usize = 3;
    const MOST_JOINED: usize = 64;
    for kernel in module.definitions().filter(|function| function.is_kernel()) {
        let calls = kernel.calls().filter(|it| it.callee().name() == REPORTER).collect();
        let signature = kernels.iter().find(|it| it.symbol == kernel.name());
        // A call would also have ptxas run the products of `wgmma` one by one.
        let is_pipelined = signature.is_some_and(pipeline::is_used_by);
        let most_joined = if is_pipelined { usize::MAX } else { MOST_JOINED };
        for mut calls in pipeline::group_reports(kernel, calls) {
            let ends_block = |call: &Value| call.next_instruction().opcode() == Opcode::UNREACHABLE;
            let can_join = (MOST_COPIES + 1..=most_joined).contains(&calls.len())
                && calls.iter().all(ends_block);
            if can_join && !signature.is_some_and(|it| has_own_shuffles(kernel, it)) {
                calls = vec![join(module, &calls)];
            }
            for call in calls.iter().filter(|_| is_pipelined || calls.len() <= MOST_COPIES) {
                call.remove_attribute(FUNCTION, "noinline");
                call.set_attribute(FUNCTION, "alwaysinline", 0);
            }
        }
    }
    module.run_passes(c"always-inline", Some(machine))
}

/// ptxas may take the joined report for the place where a divergent loop's lanes reconverge. They then
/// come to a later shuffle one by one, which costs an SpMV 14%.
fn has_own_shuffles(kernel: Value, signature: &Signature) -> bool {
    let mut texts = kernel.calls().filter_map(|call| call.callee().assembly_text());
    (signature.has("cooperates") || signature.has("reads_position"))
        && texts.any(|text| text.contains("shfl."))
}

/// Replaces `calls` of the reporter, each of which ends its block, with jumps to a single one.
fn join(module: &Module, calls: &[Value]) -> Value {
    let last = calls[calls.len() - 1];
    let shared = module.block_before(last.block());
    let builder = module.builder_at_end(shared);
    let arguments: Vec<_> = last.arguments().map(|argument| builder.phi(argument.ty())).collect();
    let joined = builder.copy(last);
    (0..).zip(&arguments).for_each(|(index, &phi)| joined.set_operand(index, phi));
    builder.copy(last.block().terminator());
    for call in calls {
        let block = call.block();
        arguments
            .iter()
            .zip(call.arguments())
            .for_each(|(phi, value)| phi.add_incoming(value, block));
        block.terminator().erase_instruction();
        call.erase_instruction();
        let builder = module.builder_at_end(block);
        // Without this, the back end would set the arguments before the check's branch.
        builder.set_apart();
        builder.jump(shared);
    }
    joined
}

/// Whether a kernel may want every byte of shared memory for itself.
fn may_fill_shared_memory(module: &Module) -> bool {
    let shared = || module.globals().filter(|it| it.is_in(Space::Shared) && it.is_used());
    shared().any(Value::is_declaration)
        || shared().map(|global| module.size_of_global(global)).sum::<u64>() > 47 << 10
}

fn force_inlining(function: Value) {
    function.remove_attribute(FUNCTION, "noinline");
    function.set_attribute(FUNCTION, "alwaysinline", 0);
    for call in function.users().filter(|user| user.opcode() == Opcode::CALL) {
        call.remove_attribute(FUNCTION, "noinline");
    }
}
