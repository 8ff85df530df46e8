//! Optimises a module for one architecture, and rewrites what the NVPTX back end would get wrong.

use crate::arch::Arch;
use crate::findings::{self, Finding};
use crate::llvm::{FUNCTION, Machine, Module, Opcode, Ordering, Value};
use crate::long::LongKernels;
use crate::signature::Signature;
use crate::{
    Result, atomics, bools, counters, fast_math, held, in_place, inlining, launch_constants, loops,
    not_null, pairs, panics, pipeline, stack, tiles, uniformity, unroll, versions,
};

/// What the driver provides to every module.
const DRIVER_FUNCTIONS: [&str; 4] = ["vprintf", "malloc", "free", "__assertfail"];

/// The largest `memcpy`, in bytes, that is expanded into loads and stores.
const LARGEST_COPY: u64 = 1024;

/// Returns the checks that remain, which can be told apart only before the reporter is inlined.
pub fn finish(
    module: &Module,
    machine: &Machine,
    arch: Arch,
    kernels: &mut [Signature],
) -> Result<Vec<Finding>> {
    fast_math::relax(module, kernels)?;
    set_architecture(module, arch);
    // A long kernel's panics are hidden while it is optimised, and a pipeline must see them.
    let is_pipelined = kernels.iter().any(pipeline::is_used_by);
    let long = LongKernels::find(module).filter(|_| !is_pipelined);
    pipeline::prepare(module);
    tiles::localise_pages(module)?;
    versions::prepare(module);
    launch_constants::prepare(module);
    loops::prepare(module);
    not_null::prepare(module);
    unroll::unroll(module, machine, is_pipelined)?;
    if let Some(long) = &long {
        long.rejoin_panics(module, machine)?;
    }
    module.run_passes(c"default<O3>", Some(machine))?;
    if inlining::mark_remaining_calls(module) {
        module.run_passes(c"default<O3>", Some(machine))?;
    }
    tiles::settle_memory(module, kernels)?;
    pipeline::answer_other_kernels(module, kernels, long.is_none());
    pipeline::settle(module, kernels)?;
    not_null::finish(module)?;
    fast_math::use_reciprocal_roots(module);
    // A pipeline spends its time on products, which a second version would only repeat.
    let is_split = versions::split(module, long.is_none() && !is_pipelined);
    if (long.is_none() && loops::straighten(module, kernels)?) || is_split {
        module.run_passes(c"verify,default<O3>", Some(machine))?;
    }
    // The driver would take too long over each variant of a long kernel.
    launch_constants::describe(module, if long.is_none() { kernels } else { &[] });
    kernels.iter_mut().for_each(|kernel| bools::normalise(module, kernel));
    globalise_parameters(module);
    fence_atomics(module);
    relax_private_reads(module);
    held::merge_loads(module, kernels)?;
    match long {
        Some(_) => loops::replace_markers(module),
        None => loops::transform(module, kernels)?,
    }
    module.run_passes(c"default<O3>", Some(machine))?;
    if let Some(long) = &long {
        long.restore_panics(module, machine)?;
    }
    pairs::join_conversions(module)?;
    counters::simplify(module);
    in_place::hoist_other_uses(module);
    thaw_addresses(module);
    vectorise_copies(module);
    split_copies(module);
    atomics::specialise(module);
    let checks = findings::remaining_checks(module);
    stack::guard(module, machine)?;
    panics::pass_tickets(module, machine, kernels)?;
    if let Some(long) = &long {
        long.prepare_for_back_end(module);
    }
    // The fault record's absence tells the host that these kernels cannot panic.
    module.globals().filter(|global| !global.is_used()).for_each(Value::delete_global);
    check_resolved(module).map(|()| checks)
}

pub fn set_target(module: &Module, arch: Arch) {
    for function in module.definitions() {
        function.set_text_attribute(FUNCTION, "target-cpu", &arch.to_string());
        function.set_text_attribute(FUNCTION, "target-features", Machine::FEATURES);
    }
}

fn set_architecture(module: &Module, arch: Arch) {
    set_target(module, arch);
    let facts =
        [("FERROKERN_ARCH", arch.number()), ("FERROKERN_HAS_WGMMA", (arch == Arch::SM_90A).into())];
    for (name, value) in facts {
        if let Some(global) = module.globals().find(|global| global.name() == name) {
            let value = module.int_type(32).constant(value.into());
            global.define(value);
            // The code for other architectures is then gone before anything is inlined.
            let loads = global.users().filter(|user| user.opcode() == Opcode::LOAD);
            loads.for_each(|load| load.replace_instruction(value));
        }
    }
}

/// rustc passes a struct as integers. A pointer made straight from one of them is to global
/// memory, and saying so gives `LDG` rather than a generic load.
fn globalise_parameters(module: &Module) {
    let from_parameter = |mut value: Value| {
        while [Opcode::EXTRACT_VALUE, Opcode::FREEZE].contains(&value.opcode()) {
            value = value.operand(0);
        }
        value.is_parameter()
    };
    let kernels = module.definitions().filter(|function| function.is_kernel());
    for old in kernels.flat_map(Value::instructions) {
        if old.opcode() == Opcode::INT_TO_POINTER && from_parameter(old.operand(0)) {
            old.replace_instruction(module.builder_before(old).global_pointer(old.operand(0)));
        }
    }
}

/// LLVM moves a guard's `freeze` back to the address of an array, which is never poison. There it would
/// hide the address space from the back end.
fn thaw_addresses(module: &Module) {
    for freeze in module.instructions().filter(|it| it.opcode() == Opcode::FREEZE) {
        if freeze.operand(0).opcode() == Opcode::SPACE_CAST {
            freeze.replace_instruction(freeze.operand(0));
        }
    }
}

/// The back end drops the memory ordering of read-modify-write atomics such as `fetch_add`, so
/// fences around them must carry it.
fn fence_atomics(module: &Module) {
    for atomic in module.instructions().filter(|old| old.opcode() == Opcode::ATOMIC_RMW) {
        let (before, after) = match atomic.ordering() {
            Ordering::ACQUIRE => (None, Some(Ordering::ACQUIRE)),
            Ordering::RELEASE => (Some(Ordering::RELEASE), None),
            Ordering::ACQ_REL => (Some(Ordering::RELEASE), Some(Ordering::ACQUIRE)),
            Ordering::SEQ_CST => (Some(Ordering::SEQ_CST), Some(Ordering::ACQUIRE)),
            _ => continue,
        };
        atomic.set_ordering(Ordering::RELAXED);
        for (ordering, place) in [(before, atomic), (after, atomic.next_instruction())] {
            if let Some(ordering) = ordering {
                module.builder_before(place).fence(ordering);
            }
        }
    }
}

/// libm reads locals back as volatile, to raise floating-point flags that a GPU does not have.
/// That alone would give a kernel a stack.
fn relax_private_reads(module: &Module) {
    for load in module.instructions().filter(|old| old.opcode() == Opcode::LOAD) {
        if load.operand(0).opcode() == Opcode::ALLOCA {
            load.set_volatile(false);
        }
    }
}

/// The back end turns a `memcpy` of more than 64 bytes into a loop over single bytes. Splitting it
/// into copies of 64 bytes keeps the wide accesses. Above [`LARGEST_COPY`] the code would grow
/// too much.
fn split_copies(module: &Module) {
    const PIECE: u64 = 64;
    for copy in module.instructions().filter(|old| old.is_memcpy()) {
        let is_volatile = copy.operand(3).as_number() != Some(0);
        let size =
            copy.operand(2).as_number().filter(|size| (PIECE + 1..=LARGEST_COPY).contains(size));
        let Some(size) = size.filter(|_| !is_volatile) else { continue };
        let builder = module.builder_before(copy);
        for start in (0..size).step_by(PIECE as usize) {
            let [to, from] = [0, 1].map(|side| {
                let alignment = copy.attribute(side + 1, "align").unwrap_or(1).min(PIECE);
                (builder.offset(copy.operand(side), start), alignment as u32)
            });
            builder.memcpy(to, from, PIECE.min(size - start));
        }
        copy.erase_instruction();
    }
}

/// The back end copies 8 bytes at a time, even where 16 would do.
fn vectorise_copies(module: &Module) {
    const VECTOR: u64 = 16;
    for copy in module.instructions().filter(|old| old.is_memcpy() || old.is_memmove()) {
        let is_aligned = |side: u32| copy.attribute(side, "align").unwrap_or(1) >= VECTOR;
        let suits = is_aligned(1) && is_aligned(2) && copy.operand(3).as_number() == Some(0);
        let size =
            copy.operand(2).as_number().filter(|&size| size <= LARGEST_COPY && size % VECTOR == 0);
        let Some(size) = size.filter(|_| suits) else { continue };
        module.builder_before(copy).copy_vectors(copy.operand(0), copy.operand(1), size);
        copy.erase_instruction();
    }
}

/// The functions that `module` uses, and that neither it, LLVM nor the driver defines.
fn unresolved(module: &Module) -> impl Iterator<Item = String> {
    let declared = module.functions().filter(|it| it.is_declaration() && it.is_used());
    let is_provided = |name: &str| name.starts_with("llvm.") || DRIVER_FUNCTIONS.contains(&name);
    declared.map(Value::name).filter(move |name| !is_provided(name))
}

/// Whether a module that is not yet optimised uses a function that [`finish`] will not supply.
pub fn may_be_unresolved(module: &Module) -> bool {
    let supplied = [
        launch_constants::MARKER,
        launch_constants::IS_ALWAYS_MULTIPLE,
        not_null::MARKER,
        panics::TICKET,
        tiles::MEMORY,
        tiles::RULE,
        unroll::MARKER,
        versions::MARKER,
        loops::LANES,
        loops::NEXT_ITEM,
    ];
    let is_supplied = |name: &str| {
        [&supplied[..], &uniformity::MARKERS, &pipeline::MARKERS].concat().contains(&name)
    };
    unresolved(module).any(|name| !is_supplied(&name))
}

/// The driver would only say that the PTX is invalid, without naming the function.
fn check_resolved(module: &Module) -> Result<()> {
    let missing: Vec<_> = unresolved(module).collect();
    if missing.is_empty() {
        return Ok(());
    }
    Err(format!("a kernel calls functions that do not exist on a GPU: {}", missing.join(", ")))
}
