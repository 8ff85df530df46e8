//! Keeps a kernel from testing the address of an array's item for null.
//!
//! An `Option` of a reference is null for `None`. To match on one, a kernel would check the index,
//! select the address or null, and then test that. The device library computes the address before the
//! check, and passes it through a marker whose result means "not null, or else never used".

use crate::Result;
use crate::llvm::Module;

/// The device library's `platform::pointer_if` calls this. It returns its argument.
pub const MARKER: &str = "ferrokern_not_null";

/// This must come before the module is optimised.
pub fn prepare(module: &Module) {
    if let Some(marker) = module.function(MARKER) {
        marker.promise_purity();
        // Among LLVM's attributes, position zero is the result.
        marker.set_attribute(0, "nonnull", 0);
    }
}

/// Removes the tests for null that are left, and then the markers. `module` must be inlined.
pub fn finish(module: &Module) -> Result<()> {
    let Some(marker) = module.function(MARKER).filter(|it| it.is_used()) else { return Ok(()) };
    // LLVM skips this pass on a GPU, so it is not told the target. It copies no convergent call.
    module.run_passes(c"function(jump-threading)", None)?;
    marker.users().for_each(|call| call.replace_instruction(call.operand(0)));
    Ok(())
}
