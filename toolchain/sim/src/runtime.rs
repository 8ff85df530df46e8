//! The table of C functions through which a kernel reaches the simulator.

use ferrokern_abi::hopper::Request;
use ferrokern_abi::sim::{Runtime, Site};

use crate::Location;
use crate::fiber::{Gather, Pause, pause};
use crate::hopper::Call;

pub static RUNTIME: Runtime = Runtime { barrier, warp_gather, spin, hopper, panicked };

/// # Safety
/// The caller must run on a fiber, and the site's file name must be a static string.
unsafe extern "C" fn barrier(site: &Site) -> bool {
    // SAFETY: only kernels get this table, and they run on fibers.
    unsafe { pause(Pause::Barrier(*site)) }
}

/// # Safety
/// The caller must run on a fiber. `value` must point at `size` bytes, and `gathered` at room for
/// 32 times as many.
unsafe extern "C" fn warp_gather(
    mask: u32,
    value: *const u8,
    size: usize,
    gathered: *mut u8,
    present: &mut u32,
) -> bool {
    // SAFETY: only kernels get this table, and they run on fibers.
    unsafe { pause(Pause::Warp(Gather { mask, value, size, gathered, present })) }
}

/// # Safety
/// The caller must run on a fiber.
unsafe extern "C" fn spin() -> bool {
    // SAFETY: only kernels get this table, and they run on fibers.
    unsafe { pause(Pause::Spinning) }
}

/// # Safety
/// The caller must run on a fiber, and the pointers must be valid as [`Runtime::hopper`] requires.
unsafe extern "C" fn hopper(request: *mut Request, sums: *mut u32) -> bool {
    // SAFETY: only kernels get this table, and they run on fibers.
    unsafe { pause(Pause::Hopper(Call { request, sums })) }
}

/// # Safety
/// The caller must run on a fiber. The site's file name and the message must stay readable during
/// the call.
unsafe extern "C" fn panicked(site: &Site, message: *const u8, message_len: usize) {
    // The scheduler copies the strings. Allocating here could overflow the stack inside `malloc`.
    let message = std::ptr::slice_from_raw_parts(message, message_len);
    // SAFETY: only kernels get this table, and they run on fibers.
    unsafe { pause(Pause::Panic(*site, message)) };
}

/// # Safety
/// The site's file name must still be readable.
pub unsafe fn locate(site: &Site) -> Location {
    // SAFETY: the caller guarantees that the file name's bytes are still readable.
    let file = unsafe { text(std::ptr::slice_from_raw_parts(site.file, site.file_len)) };
    Location { file, line: site.line, column: site.column }
}

/// # Safety
/// `bytes` must be readable.
pub unsafe fn text(bytes: *const [u8]) -> String {
    // SAFETY: the caller guarantees that the bytes are readable.
    String::from_utf8_lossy(unsafe { &*bytes }).into_owned()
}
