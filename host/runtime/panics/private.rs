//! A mailbox that the tracker does not know, so that no wait, monitor or exit handler raises its panics.

use ferrokern_abi::Ticket;

use super::inbox::{Inbox, TrackedKernel};
use crate::base::{Panic, Result};
use crate::driver::Gpu;

/// Its memory is never freed, so keep it for further launches.
pub struct PrivateMailbox(Inbox);

impl PrivateMailbox {
    pub fn new(gpu: &Gpu) -> Result<Self> {
        Ok(Self(Inbox::allocate(gpu)?.swap_remove(0)))
    }

    /// The ticket for any launch. Its number is above the mailbox's `wait_until` of zero, so a thread that
    /// panics does not wait for the host.
    pub fn ticket(&self) -> Ticket {
        Ticket { mailbox: self.0.address(), launch: 1, kernel: 0 }
    }

    /// Takes the panic of a launch that has ended, if there was one. The first of `kernels` is its kernel.
    pub fn take(&self, kernels: &[TrackedKernel]) -> Option<Panic> {
        let panic = self.0.is_full().then(|| self.0.read(kernels).0);
        self.0.clear();
        panic
    }
}
