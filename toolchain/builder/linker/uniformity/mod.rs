//! The markers of operations that all threads of a block must reach together.

use crate::llvm::{Module, Value};

/// The device library's `note_block_wide` calls this.
const BLOCK_WIDE: &str = "ferrokern_block_wide";

pub fn remove_markers(module: &Module) {
    let calls = module.function(BLOCK_WIDE).into_iter().flat_map(Value::users);
    calls.for_each(Value::erase_instruction);
}
