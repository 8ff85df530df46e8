//! Reports the panics of kernels that take no ticket, as those in PTX of format 1. On the CPU a
//! panic unwinds to the launch, so only a GPU needs this.

use ferrokern_abi::{FaultRecord, Ticket};
use ferrokern_std::prelude::*;

/// Moves the `record` of the module whose kernel has just run to the mailbox of that launch.
///
/// # Safety
/// `record` must be a module's global of that type, and `ticket` must come from the host's panic
/// tracker. The grid must have one block.
#[kernel(block = 1)]
pub unsafe fn forward_panic(record: *mut FaultRecord, ticket: Constant<Ticket>) {
    // SAFETY: the caller guarantees both the record and the ticket.
    unsafe { ferrokern_std::entry::forward_panic(record, &ticket) }
}
