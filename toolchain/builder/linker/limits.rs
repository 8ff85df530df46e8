//! Refuses kernels that no GPU could load or launch. Otherwise they would pass on `cpu` and `sim`,
//! and fail only on a machine that has one.

use std::collections::HashMap;

use crate::Result;
use crate::arch::Arch;
use crate::calls::{CallGraph, dependents};
use crate::llvm::{Module, Opcode, Space, Value};
use crate::signature::Signature;

/// The options of `#[kernel]` that count something, and the range of each. The first two
/// only guide the use of registers, and ptxas ignores a value that the GPU cannot reach.
const OPTIONS: [(&str, u32, u32); 3] = [
    ("max_block_threads", 1, i32::MAX as u32),
    ("min_blocks", 0, i32::MAX as u32),
    ("cluster_blocks", 1, 8),
];

const KIB: u64 = 1024;
/// Only `sm_90a` allows more in statics.
const MOST_STATIC_SHARED_BYTES: u64 = 48 * KIB;
pub const MOST_SHARED_BYTES: u64 = 227 * KIB;
const MOST_LOCAL_BYTES: u64 = 512 * KIB;

pub fn check_options(kernel: &Signature) -> Result<()> {
    for (option, least, most) in OPTIONS {
        if let Some(value) = kernel.field(option)
            && !value.parse().is_ok_and(|count| (least..=most).contains(&count))
        {
            return Err(format!(
                "the kernel `{}` has `{option} = {value}`, but it must be from {least} to {most}",
                kernel.symbol
            ));
        }
    }
    // No signature can state such a block, so this cannot wait for a candidate to be refused.
    let is_empty = |block: &str| block.split(' ').any(|len| !matches!(len.parse(), Ok(1u32..)));
    if kernel.field("block").is_some_and(is_empty) { check_fit(kernel) } else { Ok(()) }
}

/// Fails if the block or the shared memory that the kernel states is too much for any GPU.
pub fn check_fit(kernel: &Signature) -> Result<()> {
    if let Some(block) = kernel.field("block") {
        let axes: Vec<u64> = block.split(' ').flat_map(str::parse).collect();
        if !matches!(axes[..], [x @ 1..=1024, y @ 1..=1024, z @ 1..=64] if x * y * z <= 1024) {
            return Err(format!(
                "the kernel `{}` has `block = ({})`, but a block has from 1 to 1024 threads, and at \
                 most 64 along z",
                kernel.symbol,
                block.replace(' ', ", ")
            ));
        }
    }
    if let Some(bytes) = kernel.field("shared_bytes")
        && !bytes.parse().is_ok_and(|bytes: u64| bytes <= MOST_SHARED_BYTES)
    {
        return Err(format!(
            "the kernel `{}` has `shared_bytes = {bytes}`, but no GPU has more than \
             {MOST_SHARED_BYTES} for a block",
            kernel.symbol
        ));
    }
    Ok(())
}

/// Whether a module that is not yet optimised has so much shared or local memory that a kernel may
/// be over a limit. It is an estimate: inlining, for one, can multiply local variables.
pub fn may_be_exceeded(module: &Module) -> bool {
    let statics = module.globals().filter(|global| global.is_in(Space::Shared));
    let padded = |global: Value| module.size_of_global(global) + u64::from(global.alignment());
    let locals = module.instructions().filter(|it| it.opcode() == Opcode::ALLOCA);
    statics.map(padded).fold(0, u64::saturating_add) > MOST_STATIC_SHARED_BYTES
        || locals.map(|it| module.size_of_local(it)).fold(0, u64::saturating_add) > MOST_LOCAL_BYTES
}

/// `module` must be optimised, since a static that is never used takes no room.
pub fn check_shared_memory(module: &Module, arch: Arch) -> Result<()> {
    let most = if arch == Arch::SM_90A { MOST_SHARED_BYTES } else { MOST_STATIC_SHARED_BYTES };
    let statics = module.globals().filter(|global| global.is_in(Space::Shared));
    let statics: Vec<_> = statics
        .filter(|global| !global.is_declaration())
        .map(|global| (global, dependents(global)))
        .collect();
    for kernel in module.definitions().filter(|function| function.is_kernel()) {
        let used = statics.iter().filter(|(_, dependents)| dependents.contains(&kernel));
        let bytes = used.fold(0u64, |end, &(global, _)| {
            end.next_multiple_of(global.alignment().max(1).into()) + module.size_of_global(global)
        });
        if bytes > most {
            return Err(format!(
                "the kernel `{}` has {bytes} bytes of static shared memory, but the limit is {} KiB \
                 ({most} bytes). For more, use `dynamic_shared_mem` and `shared_bytes`",
                kernel.name(),
                most / KIB
            ));
        }
    }
    Ok(())
}

/// The bytes of each function's stack frame, if it has one. `ptx` is what `module` became. Only it
/// has those sizes, because the back end lets locals with separate lifetimes share their room.
pub fn frames(module: &Module, ptx: &str) -> HashMap<Value, u64> {
    // The back end numbers the frames as the module orders its functions.
    let functions: Vec<_> = module.definitions().collect();
    let frame = |line: &str| {
        let (_, name) = line.strip_prefix("\t.local")?.split_once("__local_depot")?;
        let (number, bytes) = name.strip_suffix("];")?.split_once('[')?;
        Some((*functions.get(number.parse::<usize>().ok()?)?, bytes.parse().ok()?))
    };
    ptx.lines().filter_map(frame).collect()
}

/// `ptx` is what `module` became.
pub fn check_local_memory(module: &Module, ptx: &str) -> Result<()> {
    let (graph, frames, mut known) = (CallGraph::new(module), frames(module, ptx), HashMap::new());
    for kernel in module.definitions().filter(|function| function.is_kernel()) {
        let bytes = deepest_stack(kernel, &graph, &frames, &mut known);
        if bytes > MOST_LOCAL_BYTES {
            return Err(format!(
                "the kernel `{}` has {bytes} bytes of local variables, but the limit on a thread's \
                 local memory is {} KiB ({MOST_LOCAL_BYTES} bytes). Pass large arrays as arguments",
                kernel.name(),
                MOST_LOCAL_BYTES / KIB
            ));
        }
    }
    Ok(())
}

/// The bytes of the longest chain of calls from `function`. A recursive call counts as nothing.
fn deepest_stack(
    function: Value,
    graph: &CallGraph,
    frames: &HashMap<Value, u64>,
    known: &mut HashMap<Value, u64>,
) -> u64 {
    if let Some(&bytes) = known.get(&function) {
        return bytes;
    }
    known.insert(function, 0);
    let below = graph.callees(function).map(|f| deepest_stack(f, graph, frames, known)).max();
    let bytes = frames.get(&function).unwrap_or(&0) + below.unwrap_or(0);
    known.insert(function, bytes);
    bytes
}
