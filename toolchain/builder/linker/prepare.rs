//! Gives LLVM the facts about a GPU that rustc cannot express: address spaces, launch bounds and
//! convergence. All of it must happen before any optimisation.

use crate::calls::reaching_assembly;
use crate::llvm::{FUNCTION, Module, Opcode, Space, Value};
use crate::mode::{Mode, ParameterLine, TENSOR_MAP_ALIGN, TENSOR_MAP_SIZE};
use crate::panics::{self, FAULT_RECORD};
use crate::signature::Signature;
use crate::{Result, arrays, pipeline};

pub fn prepare(module: &Module, kernels: &[Signature]) -> Result<()> {
    place_shared_statics(module)?;
    define_shared_address(module);
    make_remainders_exact(module);
    define_wide_conversions(module);
    convert_halves_in_hardware(module);
    panics::prepare(module);
    let reallocating = reaching_assembly(module, "setmaxnreg.");
    for kernel in kernels {
        let function = module.function(&kernel.symbol);
        let function = function.ok_or(format!("the kernel `{}` has no code", kernel.symbol))?;
        set_launch_bounds(function, kernel, reallocating.contains(&function));
        describe_parameters(module, function, kernel);
    }
    for function in module.definitions() {
        mark_convergent(function);
        if !function.is_kernel() && !crate::stack::needs(function) {
            function.make_internal();
        }
    }
    // No kernel reads the fault record, so LLVM would delete the stores to it if it were internal.
    let defined = module.globals().filter(|global| global.initializer().is_some());
    defined.filter(|global| global.name() != FAULT_RECORD).for_each(Value::make_internal);
    module.run_passes(c"globaldce", None)
}

/// Only a global in the shared address space gives `LDS` and `STS`, rather than generic accesses.
fn place_shared_statics(module: &Module) -> Result<()> {
    for old in module.globals() {
        let name = old.name();
        let new = if name == "FERROKERN_DYNAMIC_SHARED" {
            // TMA's swizzled tiles need this alignment.
            module.add_global("dynamic_shared", module.bytes_type(0), Space::Shared, 1024)
        } else if old.section() == ".shared" {
            if !old.initializer().is_some_and(Value::is_undefined) {
                return Err(format!(
                    "the shared static `{}` has an initial value, which shared memory cannot \
                     have; make it `MaybeUninit`",
                    last_identifier(&name)
                ));
            }
            let new_name = format!("{name}_shared");
            let new =
                module.add_global(&new_name, old.value_type(), Space::Shared, old.alignment());
            new.define(old.value_type().undefined());
            new
        } else {
            continue;
        };
        old.replace_uses(new.constant_cast(old.ty()));
        old.delete_global();
    }
    Ok(())
}

/// `TILE` for `_RNvNvCs1a2b_6kernel4scan4TILE`: a mangled path ends with a name, after its length.
fn last_identifier(symbol: &str) -> &str {
    let tails = (1..symbol.len()).rev().filter_map(|start| symbol.split_at_checked(start));
    let mut names = tails.filter(|(head, name)| {
        !name.starts_with(|c: char| c.is_ascii_digit())
            && head.trim_end_matches('_').ends_with(&name.len().to_string())
    });
    names.next().map_or(symbol, |(_, name)| name)
}

/// Defines the conversion from a generic pointer to a shared-memory address. As an address-space
/// cast, it folds into a constant for a static, which inline assembly would not.
fn define_shared_address(module: &Module) {
    if let Some(function) = module.function("ferrokern_shared_address") {
        let builder = module.builder_for_body(function);
        let shared = builder.cast(function.parameter(0), module.pointer_type(Space::Shared));
        builder.ret(builder.pointer_to_int(shared, module.int_type(32)));
    }
}

/// The back end computes `a - trunc(a / b) * b`, which is wrong for large quotients.
fn make_remainders_exact(module: &Module) {
    let exact = ["f32", "f64"].map(|ty| module.function(&format!("ferrokern_remainder_{ty}")));
    for old in module.instructions().filter(|old| old.opcode() == Opcode::FREM) {
        if let Some(function) = exact.iter().flatten().find(|f| f.parameter(0).ty() == old.ty()) {
            let call =
                module.builder_before(old).call(*function, &[old.operand(0), old.operand(1)]);
            old.replace_instruction(call);
        }
    }
}

/// The back end has no way to make a 128-bit integer from a float.
fn define_wide_conversions(module: &Module) {
    for (conversion, integer) in [("fptosi", "i128"), ("fptoui", "u128")] {
        for float in ["f32", "f64"] {
            let intrinsic = module.function(&format!("llvm.{conversion}.sat.i128.{float}"));
            if let Some((old, new)) =
                intrinsic.zip(module.function(&format!("ferrokern_{integer}_from_{float}")))
            {
                old.replace_uses(new);
            }
        }
    }
}

/// The crate `half` converts an `f16` by some fifty integer instructions, in its operators too. The GPU's
/// one instruction gives the same numbers.
fn convert_halves_in_hardware(module: &Module) {
    for name in ["f16_to_f32", "f32_to_f16"] {
        let Some(new) = module.function(&format!("ferrokern_{name}")) else { continue };
        let mangled = format!("4half8binary164arch19{name}_fallback");
        let old = module.functions().filter(|old| old.name().ends_with(&mangled));
        old.for_each(|old| old.replace_uses(new));
    }
}

/// A kernel that `reallocates` registers between its warpgroups needs a bound, or else ptxas does not
/// know how many they start with, and ignores `setmaxnreg`.
fn set_launch_bounds(function: Value, kernel: &Signature, reallocates: bool) {
    /// A block of this many threads fits on a multiprocessor, however many registers each takes.
    const ALWAYS_FITS: u64 = 256;
    // Given a bound, ptxas spends up to half as many registers again, and fewer blocks are resident.
    // Stating the block should not change a kernel's speed, so it is a bound only if it has to be.
    let min_blocks = kernel.field("min_blocks").filter(|&blocks| blocks != "0");
    let needs_bound = |axes: &&str| {
        let threads: u64 = axes.split(' ').flat_map(str::parse::<u64>).product();
        threads > ALWAYS_FITS || min_blocks.is_some() || reallocates
    };
    let exact = kernel.field("block").filter(needs_bound).map(|axes| ("nvvm.reqntid", axes));
    let largest = kernel.field("max_block_threads").map(|threads| ("nvvm.maxntid", threads));
    if let Some((attribute, threads)) = exact.or(largest) {
        function.set_text_attribute(FUNCTION, attribute, &threads.replace(' ', ","));
        function.set_text_attribute(FUNCTION, "nvvm.minctasm", min_blocks.unwrap_or("1"));
    }
    // With any other block, threads would share an item of a tile.
    if let Some(block) =
        kernel.field("block").filter(|_| kernel.has("tiled") || pipeline::is_used_by(kernel))
    {
        function.set_text_attribute(FUNCTION, "nvvm.reqntid", &block.replace(' ', ","));
    }
    if let Some(blocks) = kernel.field("cluster_blocks").filter(|&blocks| blocks != "1") {
        function.set_text_attribute(FUNCTION, "nvvm.cluster_dim", &format!("{blocks},1,1"));
    }
}

/// rustc sees a `Constant<T>` or a tensor map as a pointer. This makes what it points to a grid
/// constant among the launch parameters.
fn describe_parameters(module: &Module, function: Value, kernel: &Signature) {
    for (index, ParameterLine { mode, size, align, item, .. }) in kernel.parameters() {
        // Among LLVM's attributes, position zero is the result.
        let position = index + 1;
        let constant = match mode {
            Mode::Constant => Some((size, align)),
            _ => mode.is_tensor_map().then_some((TENSOR_MAP_SIZE, TENSOR_MAP_ALIGN)),
        };
        if let Some((size, align)) = constant {
            function.set_type_attribute(position, "byval", module.bytes_type(size as u64));
            function.set_attribute(position, "align", align as u64);
            function.set_attribute(position, "readonly", 0);
            function.set_text_attribute(position, "nvvm.grid_constant", "");
        }
        // rustc says so of a slice's parts. Otherwise a guard that reads these must freeze them.
        if [Mode::View, Mode::Output, Mode::Rows, Mode::PerRow].contains(&mode) {
            function.set_attribute(position, "noundef", 0);
        }
        // Nothing changes a slice during the launch, which allows the read-only cache.
        if mode == Mode::Slice && arrays::is_immutable(item) {
            function.set_attribute(position, "noalias", 0);
            function.set_attribute(position, "readonly", 0);
        }
    }
}

/// Otherwise LLVM may copy a barrier into both arms of a branch. It drops the mark again from
/// functions that turn out to have no barrier.
fn mark_convergent(function: Value) {
    function.set_attribute(FUNCTION, "convergent", 0);
    for call in function.calls().filter(|call| call.callee().is_inline_assembly()) {
        call.set_attribute(FUNCTION, "convergent", 0);
    }
}
