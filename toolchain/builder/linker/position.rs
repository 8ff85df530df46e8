//! Tells the host which kernels can tell how their work is shared out among threads.
//!
//! One that reads its position gets a thread for each element of its output. That one, and one that
//! uses a barrier or a warp operation, also keeps the plainest mapping of items and rows to threads.
//!
//! The device library does both too, to share out an `Output` or to reduce a row, but any mapping will do
//! for that. So only its public functions call a marker, which is gone before anything is optimised.

use crate::calls::dependents;
use crate::llvm::{Module, Value};
use crate::signature::Signature;

/// Each has the marker `ferrokern_LINE`.
const LINES: [&str; 4] = ["reads_position", "cooperates", "tiled", "shares_origins"];

pub fn note_readers(module: &Module, kernels: &mut [Signature]) {
    for line in LINES {
        let Some(marker) = module.function(&format!("ferrokern_{line}")) else { continue };
        let readers = dependents(marker);
        for kernel in &mut *kernels {
            if module.function(&kernel.symbol).is_some_and(|function| readers.contains(&function)) {
                kernel.add_line(line);
            }
        }
        marker.users().for_each(Value::erase_instruction);
    }
    note_grid_strides(module, kernels);
}

/// A grid-stride loop reads its position too, but covers its range with any grid.
fn note_grid_strides(module: &Module, kernels: &mut [Signature]) {
    let Some(marker) = module.function("ferrokern_grid_stride") else { return };
    let readers = dependents(marker);
    for kernel in kernels.iter_mut().filter(|kernel| !kernel.has("reads_position")) {
        if module.function(&kernel.symbol).is_some_and(|function| readers.contains(&function)) {
            kernel.add_line("reads_position");
            if !kernel.has("cooperates") {
                kernel.add_line("any_grid");
            }
        }
    }
    marker.users().for_each(Value::erase_instruction);
}
