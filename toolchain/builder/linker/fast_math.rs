//! `#[kernel(fast_math)]`: lets LLVM rewrite the float arithmetic of one kernel.
//!
//! The flags are those of Rust's safe `algebraic_*` operations, with approximation added for `f32`.
//! None of them makes a NaN or an infinity undefined. They are set before anything is optimised, so
//! LLVM knows from the start that it cannot predict a result, and removes no bounds check on the
//! strength of such a prediction.

use std::collections::HashMap;

use crate::llvm::{FastMath, Module, Opcode, Value};
use crate::signature::Signature;
use crate::{Result, versions};

/// Tells the copy of a function or static from its original, while a module has both.
const COPY: &str = ".fast_math";

/// Relaxes the arithmetic of the `kernels` that ask for it, and of all that they call. Other kernels
/// and the math library may call the same functions, so it changes copies of them.
pub fn relax(module: &Module, kernels: &[Signature]) -> Result<()> {
    let fast = kernels.iter().filter(|kernel| kernel.has("fast_math"));
    let fast: Vec<_> = fast.map(|kernel| kernel.symbol.as_str()).collect();
    if fast.is_empty() {
        return Ok(());
    }
    module.link_copy(|copy| set_apart(copy, &fast))?;
    let copies = || {
        let original_name = |copy: Value| Some((copy, copy.name().strip_suffix(COPY)?.to_owned()));
        symbols(module).filter_map(original_name)
    };
    for (copy, name) in copies() {
        let original = module.symbol(&name).expect("each copy has an original");
        if !copy.is_function() {
            if !copy.is_immutable() {
                copy.replace_uses(original);
                copy.make_internal();
            }
        } else if copy.is_kernel() {
            original.make_internal();
            relax_function(copy);
        } else if stays_exact(&name) {
            fence_results(module, copy);
            copy.replace_uses(original);
        } else {
            relax_function(copy);
        }
    }
    module.run_passes(c"globaldce", None)?;
    copies().for_each(|(copy, name)| copy.rename(&name));
    Ok(())
}

fn symbols(module: &Module) -> impl Iterator<Item = Value> {
    module.functions().chain(module.globals()).filter(|symbol| !symbol.is_declaration())
}

/// Renames all that `copy` defines, and hides all but `kernels`, so that only what they use is linked.
fn set_apart(copy: &Module, kernels: &[&str]) {
    for symbol in symbols(copy).filter(|symbol| !symbol.name().is_empty()) {
        let name = symbol.name();
        if !kernels.contains(&name.as_str()) {
            symbol.make_internal();
        }
        symbol.rename(&(name + COPY));
    }
}

/// Whether the function of this name, and all that it calls, depends on exact rounding. That holds
/// for the device library's `float::exact::exactly`, for the functions that it gives the link step,
/// such as `%`, and for `libm`.
fn stays_exact(name: &str) -> bool {
    name.starts_with("ferrokern_")
        || name.contains("13ferrokern_std5float5exact7exactly")
        || name.contains("4libm4math")
}

/// Some of LLVM's rewrites look at the flags of one operation only, and would merge it with the last
/// steps of an exact `function`.
fn fence_results(module: &Module, function: Value) {
    let calls = function.users().filter(|user| user.opcode() == Opcode::CALL);
    // A pair of results, as of `sin_cos`, is taken apart before any arithmetic.
    let parts = |call: Value| call.users().filter(|user| user.opcode() == Opcode::EXTRACT_VALUE);
    let results: Vec<_> = calls.flat_map(|call| parts(call).chain([call])).collect();
    for result in results.into_iter().filter(|result| result.ty().float_bits().is_some()) {
        let fence = module.intrinsic("llvm.arithmetic.fence", &[result.ty()]);
        module.wrap_result(result, |builder| builder.call(fence, &[result]));
    }
}

fn relax_function(function: Value) {
    const ARITHMETIC: [Opcode; 5] =
        [Opcode::FNEG, Opcode::FADD, Opcode::FSUB, Opcode::FMUL, Opcode::FDIV];
    for operation in function.instructions() {
        if ARITHMETIC.contains(&operation.opcode()) || is_square_root(operation) {
            // The GPU's approximate division of doubles is no more precise than that of floats.
            let is_single = operation.ty().float_bits() == Some(32);
            operation.allow(if is_single { FastMath::APPROXIMATE } else { FastMath::ALGEBRAIC });
        }
    }
}

fn is_square_root(value: Value) -> bool {
    value.opcode() == Opcode::CALL && value.callee().name().starts_with("llvm.sqrt.")
}

/// Turns a relaxed `a / b.sqrt()` into `a * rsqrt(b)`. The root and the division may come from
/// different functions, so this must follow inlining. It must come before [`versions::split`].
pub fn use_reciprocal_roots(module: &Module) {
    for division in module.instructions().filter(|it| it.opcode() == Opcode::FDIV) {
        let (dividend, root) = (division.operand(0), division.operand(1));
        let is_relaxed = |operation: Value| operation.allows(FastMath::ALGEBRAIC);
        if !(is_square_root(root) && is_relaxed(root) && is_relaxed(division)) {
            continue;
        }
        let name = match root.ty().float_bits() {
            Some(32) => RSQRT,
            Some(64) => "llvm.nvvm.rsqrt.approx.d",
            _ => continue,
        };
        let builder = module.builder_before(division);
        let reciprocal = builder.call(module.intrinsic(name, &[]), &[root.operand(0)]);
        let product = builder.multiply_floats(dividend, reciprocal);
        product.allow(FastMath::ALGEBRAIC);
        division.replace_instruction(product);
    }
    skip_rescaling(module);
}

/// The device library's `rsqrt` for an `f32`, with or without `fast_math`.
pub const RSQRT: &str = "llvm.nvvm.rsqrt.approx.f";

/// The form of [`RSQRT`] that flushes subnormals is one instruction, and not four. It gives the same
/// bits where the argument cannot be subnormal.
fn skip_rescaling(module: &Module) {
    let roots: Vec<_> = module.function(RSQRT).into_iter().flat_map(Value::users).collect();
    for root in roots {
        let Some(bound) = lower_bound(root.operand(0)) else { continue };
        let builder = module.builder_before(root);
        let [flushing, general] = ["llvm.nvvm.rsqrt.approx.ftz.f", RSQRT]
            .map(|name| builder.call(module.intrinsic(name, &[]), &[root.operand(0)]));
        let is_normal = builder.is_at_least(bound, f32::MIN_POSITIVE.into());
        let is_usual = builder.call(versions::marker(module), &[is_normal]);
        root.replace_instruction(builder.select(is_usual, flushing, general));
    }
}

/// The `epsilon` of a sum such as `x * x + y * y + epsilon`: a term that is the same for the whole
/// launch, where all other terms are squares.
fn lower_bound(sum: Value) -> Option<Value> {
    const MOST_STEPS: usize = 64;
    let (mut open, mut known, mut bound) = (vec![sum], HashMap::new(), None);
    for _ in 0..MOST_STEPS {
        let Some(term) = open.pop() else { return bound };
        let is_square = || term.operand(0) == term.operand(1);
        if bound.is_none() && versions::is_uniform(term, &mut known) {
            bound = Some(term);
        } else if term.opcode() == Opcode::FADD {
            open.extend(term.operands());
        } else if term.is_call_of("llvm.fma.f32") && is_square() {
            open.push(term.operand(2));
        } else if !(term.opcode() == Opcode::FMUL && is_square()) {
            break;
        }
    }
    None
}
