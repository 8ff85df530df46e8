//! Tells the host which kernels can read their position, so that it gives those a thread for each
//! element of their output.
//!
//! The device library reads the position too, to share out an `Output`, but any grid will do for
//! that. So only its public functions call a marker, which is gone before anything is optimised.

use crate::calls::dependents;
use crate::llvm::{Module, Value};
use crate::signature::Signature;

const MARKER: &str = "ferrokern_reads_position";

pub fn note_readers(module: &Module, kernels: &mut [Signature]) {
    let Some(marker) = module.function(MARKER) else { return };
    let readers = dependents(marker);
    for kernel in kernels {
        if module.function(&kernel.symbol).is_some_and(|function| readers.contains(&function)) {
            kernel.add_line("reads_position");
        }
    }
    marker.users().for_each(Value::erase_instruction);
}
