//! Reports the panics of kernels that take no ticket, as those in PTX of format 1.

use ferrokern_abi::{FaultRecord, Ticket};
use ferrokern_std::prelude::*;

/// What to look at, and where to report.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Job {
    /// The global of the module whose kernel has just run.
    pub record: *mut FaultRecord,
    /// That launch's ticket.
    pub ticket: Ticket,
}

/// # Safety
/// The job must hold a module's record and a ticket from the host. The grid must have one thread.
#[kernel]
pub unsafe fn forward_panic(job: Constant<Job>) {
    #[cfg(target_os = "cuda")]
    // SAFETY: the caller guarantees both the record and the ticket.
    unsafe {
        ferrokern_std::entry::forward_panic(job.record, &job.ticket);
    }
    // On the CPU a panic unwinds to the launch, so there is never anything to forward.
    #[cfg(not(target_os = "cuda"))]
    let _ = job;
}
