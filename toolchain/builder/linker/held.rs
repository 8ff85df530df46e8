//! Keeps a row in registers from one pass to the next.
//!
//! Each pass of the device library's `Row` starts with the same predicated loads. Between them are
//! barriers and stores, so LLVM must assume that the memory has changed. But an input never does.

use crate::Result;
use crate::arrays::Arrays;
use crate::llvm::{FUNCTION, Module, Space, Value};
use crate::signature::Signature;

/// The device library's `platform::load_if` ends with this.
const LOAD_IF: &str = "// load_if";

/// Merges equal loads from the inputs of the `kernels`, and makes them use the read-only cache.
pub fn merge_loads(module: &Module, kernels: &[Signature]) -> Result<()> {
    let mut has_any = false;
    for signature in kernels {
        let Some(kernel) = module.function(&signature.symbol) else { continue };
        let arrays = Arrays::of(kernel, signature);
        for (load, text) in kernel.calls().filter_map(with_text) {
            if arrays.containing(load.operand(0)).is_some_and(|array| !array.is_owned()) {
                let builder = module.builder_before(load);
                let address = builder.cast(load.operand(0), module.pointer_type(Space::Global));
                let text = text.replace(" ld.", " ld.global.nc.");
                let pure = builder.assembly_like(
                    load,
                    &text,
                    &[address, load.operand(1), load.operand(2)],
                );
                for attribute in ["memory", "nounwind", "willreturn"] {
                    pure.set_attribute(FUNCTION, attribute, 0);
                }
                load.replace_instruction(pure);
                has_any = true;
            }
        }
    }
    if has_any {
        // LLVM merges no convergent calls, and the addresses have products in inline PTX.
        let calls = module.definitions().flat_map(Value::calls);
        let products = calls.filter(|it| it.is_wide_product());
        products.for_each(|product| product.remove_attribute(FUNCTION, "convergent"));
        module.run_passes(c"function(early-cse,gvn<no-pre>)", None)?;
        // This keeps LLVM from moving each load down to where its vector is used.
        let loads = module.definitions().flat_map(Value::calls).filter_map(with_text);
        loads.for_each(|(load, _)| load.set_attribute(FUNCTION, "convergent", 0));
    }
    Ok(())
}

fn with_text(call: Value) -> Option<(Value, String)> {
    let text = call.callee().assembly_text()?;
    text.ends_with(LOAD_IF).then_some((call, text))
}
