//! Gives a kernel that uses tiles its block, and works out how much shared memory they take.
//!
//! The device library allocates that memory as the kernel runs, from a bitmap that each thread keeps. Once
//! everything is inlined and the bitmap is a local variable, each address folds to a constant.

use std::collections::HashSet;
use std::ffi::CStr;

use crate::calls::dependents;
use crate::findings::Place;
use crate::llvm::{FUNCTION, Module, Opcode, Ordering, Value};
use crate::signature::Signature;
use crate::{Result, describe, limits, panics, pipeline};

#[path = "../../abi/src/tiles.rs"]
mod abi;

// The device library's `platform/gpu/tiles.rs` has these.
const PAGES: &str = "FERROKERN_TILE_PAGES";
pub const MEMORY: &str = "ferrokern_tile_memory";
pub const RULE: &str = "ferrokern_tile_rule";

/// This is in the symbol of each function of the device library's `tile`.
const LIBRARY: &str = "13ferrokern_std4tile";

/// Inlining before the simplification would multiply the code for other architectures, and many local variables.
const INLINE: &CStr = c"function(sroa,early-cse,simplifycfg),globaldce,always-inline,globaldce";

/// Adds the lines `block` and `runs_as_loops` to the signatures of the kernels that use tiles.
pub fn describe(module: &Module, kernels: &mut [Signature]) -> Result<()> {
    let printing = module.globals().filter(|global| global.name() == "FERROKERN_PRINT_QUEUE");
    let has_effects: Vec<_> =
        describe::mutable_statics(module).chain(printing).flat_map(dependents).collect();
    let block = format!("{} 1 1", abi::THREADS);
    for kernel in kernels.iter_mut().filter(|it| it.has("tiled") && !pipeline::is_used_by(it)) {
        let is_other = |option: &&str| kernel.field(option).is_some_and(|value| value != block);
        if let Some(option) =
            ["block", "max_block_threads", "shared_bytes"].into_iter().find(is_other)
        {
            return Err(format!(
                "the kernel `{}` uses tiles, which settle its block of {} threads and its shared \
                 memory; leave out `{option}`",
                kernel.symbol,
                abi::THREADS
            ));
        }
        if kernel.field("block").is_none() {
            kernel.add_line(&format!("block {block}"));
        }
        let has_effects = |it| has_effects.contains(&it) || uses_atomics(it, &mut HashSet::new());
        if !module.function(&kernel.symbol).is_some_and(has_effects) && !can_observe_threads(kernel)
        {
            kernel.add_line("runs_as_loops");
        }
    }
    Ok(())
}

/// Whether the signature allows for code that could tell if one thread stood for the whole block.
fn can_observe_threads(kernel: &Signature) -> bool {
    let written = kernel.parameters().filter(|(_, parameter)| parameter.mode.is_written());
    !kernel.has("safe")
        || kernel.has("reads_position")
        || kernel.has("cooperates")
        || written.count() > kernel.fields("tile").count()
}

/// Whether `function` can write an atomic, other than to report a panic or for the tile library.
fn uses_atomics(function: Value, seen: &mut HashSet<Value>) -> bool {
    let name = function.name();
    let is_exempt =
        name == panics::REPORTER || name.contains(LIBRARY) && name.contains("12add_in_block");
    !is_exempt
        && seen.insert(function)
        && function.instructions().any(|it| match it.opcode() {
            Opcode::ATOMIC_RMW | Opcode::COMPARE_EXCHANGE => true,
            Opcode::STORE => it.ordering() != Ordering::NOT_ATOMIC,
            Opcode::CALL => match it.callee().assembly_text() {
                Some(text) => text.contains("atom."),
                // A call through a pointer may reach anything.
                None => !it.callee().is_function() || uses_atomics(it.callee(), seen),
            },
            _ => false,
        })
}

fn pages(module: &Module) -> Option<Value> {
    module.globals().find(|global| global.name() == PAGES)
}

/// Whether a `module` that is not yet optimised computes with tiles.
pub fn are_used(module: &Module) -> bool {
    pages(module).is_some_and(Value::is_used)
}

/// Makes the bitmap a local variable of each kernel. This must come before any optimisation.
pub fn localise_pages(module: &Module) -> Result<()> {
    let Some(original) = pages(module) else { return Ok(()) };
    // The library's closures get a tile's layout as a value, which is a constant only in their callers.
    let library = module.definitions().filter(|function| function.name().contains(LIBRARY));
    let helpers = dependents(original).into_iter().chain(library);
    for helper in helpers.filter(|it| it.is_function() && !it.is_kernel()) {
        helper.remove_attribute(FUNCTION, "noinline");
        helper.set_attribute(FUNCTION, "alwaysinline", 0);
    }
    for marker in [MEMORY, RULE].into_iter().filter_map(|name| module.function(name)) {
        marker.promise_no_visible_writes();
        // Merging two calls would make their constants variable.
        for attribute in ["nomerge", "nounwind", "willreturn"] {
            marker.set_attribute(FUNCTION, attribute, 0);
        }
    }
    module.run_passes(INLINE, None)?;
    let Some(pages) = pages(module) else { return Ok(()) };
    let users: Vec<_> = pages.users().collect();
    for function in module.definitions() {
        let own: Vec<_> =
            users.iter().filter(|user| user.enclosing_function() == Some(function)).collect();
        let Some(first) = function.instructions().next().filter(|_| !own.is_empty()) else {
            continue;
        };
        if !function.is_kernel() {
            return Err(
                "a function that uses tiles must be inlined, so it cannot be recursive, or be \
                        called through a pointer or as `dyn`"
                    .into(),
            );
        }
        let builder = module.builder_before(first);
        let local = module.add_local(&builder, 16);
        builder.store(module.int_type(128).constant(0), local);
        own.into_iter().for_each(|user| user.replace_operand(pages, local));
    }
    module.run_passes(c"function(sroa,early-cse,simplifycfg)", None)
}

/// Removes the markers, and adds the line `tile_bytes` to each kernel that needs shared memory for tiles.
/// `module` must be optimised.
pub fn settle_memory(module: &Module, kernels: &mut [Signature]) -> Result<()> {
    let at = |call: Value| {
        let place = Place::in_constant(call.operand(0));
        place.map_or(String::new(), |Place { file, line }| format!("{file}:{line}: "))
    };
    for kernel in kernels {
        let Some(function) = module.function(&kernel.symbol) else { continue };
        let calls_of =
            |name| function.calls().filter(|call| call.is_call_of(name)).collect::<Vec<_>>();
        let mut bytes = 0;
        for call in calls_of(MEMORY) {
            let end = call.operand(1).as_number().ok_or_else(|| {
                format!(
                    "{}the place of this tile in shared memory is not a constant, because it depends on \
                     which other shared tiles are alive. Drop each in the loop or branch that made it, and do \
                     not swap two; `Shared::replace` changes a tile's items in place",
                    at(call)
                )
            })?;
            if end > limits::MOST_SHARED_BYTES {
                return Err(format!(
                    "{}with this tile the kernel `{}` needs {end} bytes of shared memory, but no GPU has \
                     more than {} for a block",
                    at(call),
                    kernel.symbol,
                    limits::MOST_SHARED_BYTES
                ));
            }
            bytes = bytes.max(end);
            call.erase_instruction();
        }
        for call in calls_of(RULE) {
            if call.operand(1).as_number() != Some(1) {
                let text = call
                    .operand(2)
                    .constant_fields()
                    .and_then(|parts| parts.first()?.constant_text());
                // A message with numbers in it is padded with zeros.
                return Err(
                    at(call) + text.unwrap_or_default().split('\0').next().unwrap_or_default()
                );
            }
            call.erase_instruction();
        }
        if bytes > 0 {
            kernel.add_line(&format!("tile_bytes {bytes}"));
        }
    }
    Ok(())
}
