//! A pinned buffer for small copies from a GPU, such as that of `item()`.
//!
//! The driver completes a copy to pageable memory before it returns, and our wait for the stream
//! then takes a second round trip. A copy to pinned memory is only queued, so one wait serves both.

use std::sync::{Mutex, MutexGuard};

use crate::base::{Device, PerDevice};
use crate::driver::Gpu;

/// The sole use of a GPU's buffer, until it is dropped.
pub struct Readback(MutexGuard<'static, usize>);

impl Readback {
    const BYTES: usize = 4096;

    /// The buffer for a copy of `bytes`. There is none if they do not fit, if another thread has it, or
    /// if the host cannot pin memory.
    pub fn take(device: Device, bytes: usize) -> Option<Self> {
        static ALL: PerDevice<Option<Mutex<usize>>> = PerDevice::new();
        let gpu = device.gpu().filter(|_| bytes <= Self::BYTES)?;
        let address = ALL.get_or_init(device, || Self::allocate(gpu).map(Mutex::new));
        address.as_ref()?.try_lock().ok().map(Self)
    }

    #[cold]
    fn allocate(gpu: &Gpu) -> Option<usize> {
        // This may happen while another library captures a graph.
        let _loading = gpu.lock_for_loading().ok()?;
        gpu.pin(Self::BYTES).ok()
    }

    pub fn as_ptr(&self) -> *mut u8 {
        *self.0 as *mut u8
    }
}
