//! Lets the host make constants of values that follow from a launch, such as the size of a row's team.
//!
//! The device library marks them with `launch_constant(value)`. Each becomes a `mov` from the computed
//! value, so the PTX runs as it is under any loader. A comment on that line has the value's formula, which
//! the host's `launch/formula.rs` describes. ferrokern's loader evaluates it, and puts the result in the `mov`.

mod choice;
mod formula;
mod multiples;

use std::collections::HashMap;

use choice::Choice;
use formula::{Formula, readable_parameters};

use crate::llvm::{Builder, Comparison, FUNCTION, Module, Value};
use crate::signature::Signature;

/// The device library's `platform::launch_constant` calls this.
pub const MARKER: &str = "ferrokern_launch_constant";

/// `ferrokern_is_always_multiple(value, factor)` may be true only if `value` is a multiple of `factor`.
pub const IS_ALWAYS_MULTIPLE: &str = "ferrokern_is_always_multiple";

/// This must come before the module is optimised.
pub fn prepare(module: &Module) {
    markers(module).for_each(Value::promise_purity);
}

/// Marks a condition of the link step's own.
pub fn mark(module: &Module, builder: &Builder<'_>, condition: Value) -> Value {
    let word = module.int_type(32);
    let declare = || module.declare_function(MARKER, word.function_of(&[word]));
    let marker = module.function(MARKER).unwrap_or_else(declare);
    marker.promise_purity();
    let number = builder.select(condition, word.constant(1), word.constant(0));
    builder.compare(Comparison::EQUAL, builder.call(marker, &[number]), word.constant(1))
}

/// Replaces every marker. Only those in `kernels` get a formula.
pub fn describe(module: &Module, kernels: &[Signature]) {
    let mut formulas = HashMap::new();
    for signature in kernels.iter().filter(|_| markers(module).any(Value::is_used)) {
        let Some(kernel) = module.function(&signature.symbol) else { continue };
        let parameters = readable_parameters(kernel, signature);
        let choice = Choice::of(kernel);
        for call in kernel.calls() {
            let mut formula = Formula::new(&parameters);
            let result = if call.is_call_of(MARKER) && call.operand(0).as_number().is_none() {
                formula.step_of(call.operand(0))
            } else if call.is_call_of(IS_ALWAYS_MULTIPLE) {
                multiples::test(module, &mut formula, call.operand(0), call.operand(1))
            } else {
                None
            };
            let Some(result) = result else { continue };
            let masked = choice.as_ref().and_then(|it| it.mask(&mut formula, call, result));
            formulas.insert(call, formula.text(masked.unwrap_or(result)));
        }
    }
    let word = module.int_type(32);
    for call in markers(module).flat_map(Value::users) {
        let (builder, is_number) = (module.builder_before(call), call.is_call_of(MARKER));
        // Under another loader, nothing is known to be a multiple.
        let mut value = if is_number { call.operand(0) } else { word.constant(0) };
        if let Some(formula) = formulas.get(&call) {
            value = builder
                .word_assembly(&format!("mov.b32 $0, $1; //launch constant: {formula}"), value);
            for attribute in ["memory", "nounwind", "willreturn"] {
                value.set_attribute(FUNCTION, attribute, 0);
            }
        }
        if !is_number {
            value = builder.compare(Comparison::EQUAL, value, word.constant(1));
        }
        call.replace_instruction(value);
    }
}

fn markers(module: &Module) -> impl Iterator<Item = Value> {
    [MARKER, IS_ALWAYS_MULTIPLE].into_iter().filter_map(|name| module.function(name))
}
