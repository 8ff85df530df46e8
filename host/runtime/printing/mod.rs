//! Brings what kernels print to standard output.
//!
//! A kernel sends the messages of [`ferrokern_abi::print`]. Those of a GPU arrive through `reader`,
//! and those of `cpu` and `sim` through [`receive`]. `decode` and `render` make text of them, which
//! waits in [`output`] until it is written.

mod decode;
pub mod output;
mod reader;
mod render;

pub use reader::{connect, wait_for_gpus};

use crate::base::Device;

/// Writes all that the finished launches on `device` have printed. Each of our waits ends with this.
pub fn deliver(device: Device) {
    reader::collect(device);
    output::flush();
}

/// Takes a message from a kernel on the CPU.
///
/// # Safety
/// `message` must point at `len` bytes.
pub unsafe extern "C" fn receive(message: *const u8, len: usize) {
    // SAFETY: the caller guarantees the length.
    output::push(&render::text_of(unsafe { std::slice::from_raw_parts(message, len) }));
}
