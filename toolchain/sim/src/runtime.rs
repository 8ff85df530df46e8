//! The table of C functions through which a kernel reaches the simulator.

use ferrokern_abi::sim::{Runtime, Site};

use crate::Location;
use crate::fiber::{Gather, Pause, pause};

pub static RUNTIME: Runtime = Runtime { barrier, warp_gather, panicked };

unsafe extern "C" fn barrier(site: &Site) -> bool {
    // SAFETY: only kernels get this table, and they run on fibers.
    unsafe { pause(Pause::Barrier(*site)) }
}

unsafe extern "C" fn warp_gather(
    mask: u32,
    value: *const u8,
    size: usize,
    gathered: *mut u8,
    present: &mut u32,
) -> bool {
    // SAFETY: as for `barrier`.
    unsafe { pause(Pause::Warp(Gather { mask, value, size, gathered, present })) }
}

unsafe extern "C" fn panicked(site: &Site, message: *const u8, message_len: usize) {
    // The scheduler copies the strings. Allocating here could overflow the stack inside `malloc`.
    let message = std::ptr::slice_from_raw_parts(message, message_len);
    // SAFETY: as for `barrier`.
    unsafe { pause(Pause::Panic(*site, message)) };
}

/// # Safety
/// The site's file name must still be there.
pub unsafe fn locate(site: &Site) -> Location {
    // SAFETY: the caller's promise.
    let file = unsafe { text(std::ptr::slice_from_raw_parts(site.file, site.file_len)) };
    Location { file, line: site.line, column: site.column }
}

/// # Safety
/// The bytes must still be there.
pub unsafe fn text(bytes: *const [u8]) -> String {
    // SAFETY: the caller guarantees that the bytes are readable.
    String::from_utf8_lossy(unsafe { &*bytes }).into_owned()
}
