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
    // SAFETY: as for `barrier`, and the kernel passes two live strings.
    unsafe { pause(Pause::Panic(locate(site), text(message, message_len))) };
}

/// # Safety
/// The site's file name must still be there.
pub unsafe fn locate(site: &Site) -> Location {
    // SAFETY: the caller's promise.
    let file = unsafe { text(site.file, site.file_len) };
    Location { file, line: site.line, column: site.column }
}

unsafe fn text(data: *const u8, len: usize) -> String {
    // SAFETY: the callers pass a live string.
    String::from_utf8_lossy(unsafe { std::slice::from_raw_parts(data, len) }).into_owned()
}
