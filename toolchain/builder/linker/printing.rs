//! Defines the two globals of the device library's `platform/print.rs`.

use crate::llvm::{Module, Value};

/// Says who formats the values of a `print!`. This must come before any optimisation, which then
/// removes the other way.
pub fn choose_formatter(module: &Module, formats_on_host: bool) {
    if let Some(global) = find(module, "FERROKERN_FORMATS_ON_HOST") {
        global.define(global.value_type().constant(formats_on_host.into()));
    }
}

/// Makes room for the address of the queue, which the host stores as it loads the module. `module`
/// must be optimised, so that it has the global only if it prints.
pub fn define_queue(module: &Module) {
    if let Some(global) = find(module, "FERROKERN_PRINT_QUEUE") {
        global.define_visibly(global.value_type().constant(0));
    }
}

fn find(module: &Module, name: &str) -> Option<Value> {
    module.globals().find(|global| global.name() == name)
}
