//! Keeps the compile time of a very long kernel close to linear.
//!
//! Several of LLVM's passes take quadratic time in a function with thousands of bounds checks or
//! addresses. Other modules are compiled as if this file did not exist.

use std::collections::HashMap;
use std::ffi::CStr;

use crate::calls::dependents;
use crate::llvm::{self, FUNCTION, Machine, Module, Opcode, Value};
use crate::panics::{REPORTER, TICKET};
use crate::signature::Signature;
use crate::{Result, extract, inlining, tiles};

/// A kernel is long if one of its functions has more checks and indexed addresses than this. A line
/// with `x[i]` has one of each.
const MOST_IN_A_FUNCTION: usize = 400;

/// The same for the kernel with all its calls inlined. Much of that count is in library code that
/// folds away: the largest built-in kernel has 900.
const MOST_IN_ALL: usize = 1200;

/// What one pass over a `Row` counts as, once its loops over vectors and lanes have been simplified.
const ROW_PASS: usize = 60;

/// The limits are this many times higher with tiles. Each operation on one has hundreds of checks that fold
/// away once its layout is a constant.
const TILE_ALLOWANCE: usize = 8;

/// The first four compare each value with all similar ones. The other two walk the whole loop for
/// each instruction, and ptxas does their job again.
const SKIP_QUADRATIC_PASSES: &CStr =
    c"-opt-disable=slsr,nary-reassociate,gvn,slp-vectorizer,machine-sink,early-machinelicm";

/// Takes the place of [`REPORTER`] while the module is optimised.
const RETURNING_REPORTER: &str = "ferrokern_report_and_return";

/// Like [`extract::map`], but LLVM skips some passes for the modules with a long kernel. It can do
/// that only for the whole process and for good, so those modules come last.
pub fn map<T: Send>(
    bitcode: &[u8],
    modules: &[Vec<Signature>],
    work: impl Fn(Module, &[Signature]) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    let short = extract::map(bitcode, modules, |module, kernels| {
        LongKernels::find(&module).is_none().then(|| work(module, kernels)).transpose()
    })?;
    let left = modules.iter().zip(&short).filter(|(_, result)| result.is_none());
    let left: Vec<_> = left.map(|(kernels, _)| kernels.clone()).collect();
    let mut long = Vec::new().into_iter();
    if !left.is_empty() {
        llvm::set_options(&[SKIP_QUADRATIC_PASSES]);
        long = extract::map(bitcode, &left, work)?.into_iter();
    }
    Ok(short.into_iter().filter_map(|result| result.or_else(|| long.next())).collect())
}

pub struct LongKernels(Vec<Value>);

impl LongKernels {
    /// Those of a `module` that is not yet optimised, if it has any.
    pub fn find(module: &Module) -> Option<Self> {
        let kernels: Vec<_> = long_functions(module).filter(|it| it.is_kernel()).collect();
        (!kernels.is_empty()).then_some(Self(kernels))
    }

    /// Simplifies the short functions, and only then inlines them into the long ones.
    ///
    /// LLVM starts by inlining all that is `#[inline(always)]`, such as the index of a `View` with its
    /// loops over the axes. Unrolling each copy of such a loop then walks the whole kernel.
    fn inline_simplified(module: &Module, machine: &Machine) -> Result<()> {
        for function in long_functions(module) {
            function.set_attribute(FUNCTION, "optnone", 0);
            // LLVM would first optimise the kernel's body, and then find it too large to inline.
            if function.users().count() == 1 && function.attribute(FUNCTION, "noinline").is_none() {
                function.set_attribute(FUNCTION, "alwaysinline", 0);
            }
        }
        inlining::flatten_iterators(module, machine)?;
        let passes = c"cgscc(inline,function(sroa,early-cse,simplifycfg,instcombine<no-verify-fixpoint>,\
            loop(loop-rotate,indvars,loop-unroll-full),sroa,instcombine<no-verify-fixpoint>,simplifycfg))";
        module.run_passes(passes, Some(machine))?;
        module.definitions().for_each(|function| function.remove_attribute(FUNCTION, "optnone"));
        module.run_passes(c"function(sroa,early-cse,simplifycfg)", Some(machine))
    }

    /// Makes each panic seem to return to the code after its check.
    ///
    /// A panic leaves the loop that it is in, and the loop passes visit every exit for every value
    /// that some exit uses. Nothing can move above the check, since the call may still not return.
    pub fn rejoin_panics(&self, module: &Module, machine: &Machine) -> Result<()> {
        Self::inline_simplified(module, machine)?;
        let Some(reporter) = module.function(REPORTER) else { return Ok(()) };
        reporter.make_visible(); // It must keep its parameters, and outlast its calls.
        let returning = module.declare_function(RETURNING_REPORTER, reporter.value_type());
        returning.set_attribute(FUNCTION, "cold", 0);
        returning.set_attribute(FUNCTION, "nounwind", 0);
        for function in module.function(TICKET).into_iter().chain([returning]) {
            function.promise_no_visible_writes();
        }
        for function in module.definitions().filter(|&function| self.own(function)) {
            let calls: Vec<_> = function.calls().filter(|call| call.callee() == reporter).collect();
            for call in calls {
                let end = call.next_instruction();
                if end.opcode() == Opcode::UNREACHABLE && module.rejoin(end) {
                    let arguments: Vec<_> = call.arguments().collect();
                    module.builder_before(call).call(returning, &arguments);
                    call.erase_instruction();
                }
            }
        }
        Ok(())
    }

    /// Whether no short kernel uses `function`.
    fn own(&self, function: Value) -> bool {
        let users = dependents(function).into_iter().chain([function]);
        users.filter(|it| it.is_function() && it.is_kernel()).all(|it| self.0.contains(&it))
    }

    /// Undoes [`rejoin_panics`](Self::rejoin_panics), and removes the checks that others imply.
    pub fn restore_panics(&self, module: &Module, machine: &Machine) -> Result<()> {
        let Some(reporter) = module.function(REPORTER) else { return Ok(()) };
        if let Some(returning) = module.function(RETURNING_REPORTER) {
            returning.replace_uses(reporter);
        }
        reporter.make_internal();
        let passes = c"function(simplifycfg,early-cse,constraint-elimination,simplifycfg,adce)";
        module.run_passes(passes, Some(machine))
    }

    /// Spares the back end its quadratic work. This must come after the last optimisation.
    pub fn prepare_for_back_end(&self, module: &Module) {
        // At each call of an internal function, it looks through all the other calls.
        if let Some(reporter) = module.function(REPORTER).filter(|it| it.is_used()) {
            reporter.make_visible();
        }
        let divisions = self.0.iter().flat_map(|kernel| kernel.instructions());
        for (count, division) in (1..).zip(divisions.filter(|it| it.is_integer_division())) {
            // The vectoriser would subtract the formula of each address from those of the others.
            module.wrap_result(division, |builder| builder.freeze(division));
            // Each 64-bit division gets a branch to a 32-bit one, which moves the rest of the block.
            if count % 64 == 0 {
                module.start_block_at(division);
            }
        }
    }
}

fn long_functions(module: &Module) -> impl Iterator<Item = Value> {
    let mut lengths = HashMap::new();
    let allowance = if tiles::are_used(module) { TILE_ALLOWANCE } else { 1 };
    module.definitions().filter(move |&function| {
        length(function, allowance, &mut lengths) > allowance * MOST_IN_ALL
    })
}

/// The checks and indexed addresses in `function` and in all that it calls, or more than
/// any limit if one function has too many.
fn length(function: Value, allowance: usize, known: &mut HashMap<Value, usize>) -> usize {
    if let Some(&length) = known.get(&function) {
        return length;
    }
    known.insert(function, 0); // A recursive call adds nothing.
    let (mut own, mut called) = (0, 0_usize);
    for instruction in function.instructions() {
        match instruction.opcode() {
            Opcode::CALL if instruction.callee().never_returns() => own += 1,
            Opcode::CALL if is_view_access(instruction.callee()) => own += 2,
            Opcode::CALL if is_row_pass(instruction.callee()) => {
                called = called.saturating_add(ROW_PASS)
            }
            Opcode::CALL if instruction.callee().is_function() => {
                called = called.saturating_add(length(instruction.callee(), allowance, known));
            }
            Opcode::ELEMENT_POINTER => {
                own +=
                    usize::from(instruction.operands().skip(1).any(|it| it.as_number().is_none()));
            }
            _ => {}
        }
    }
    let length =
        if own > allowance * MOST_IN_A_FUNCTION { usize::MAX } else { called.saturating_add(own) };
    known.insert(function, length);
    length
}

/// Whether `function` reads an item of a `View`. It has dozens of checks for its loops over the axes,
/// but those are gone before it is inlined, and then it is as long as `x[i]`.
fn is_view_access(function: Value) -> bool {
    // This part of a symbol means a method of a generic type in the device library's `view`.
    function.name().contains("13ferrokern_std4viewINtB")
        && function.attribute(FUNCTION, "inlinehint").is_some()
}

fn is_row_pass(function: Value) -> bool {
    function.name().contains("13ferrokern_std4rows4passINtB")
        && function.attribute(FUNCTION, "inlinehint").is_some()
}
