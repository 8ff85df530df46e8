//! Memory straight from the driver or the operating system.

use std::alloc::{self, Layout};

use crate::base::{Device, Result};

/// The alignment that the driver gives, and that DLPack recommends.
const ALIGNMENT: usize = 256;
const PAGE: usize = 4096;
/// From this size on, page faults cost more than the arithmetic on the data. NumPy does the same.
const HUGE_PAGES_FROM: usize = 4 << 20;

/// The address of `bytes` new bytes, or `None` if there is no room. `bytes` is not zero.
pub fn allocate(device: Device, bytes: usize) -> Result<Option<usize>> {
    if let Some(gpu) = device.gpu() {
        return gpu.allocate(bytes);
    }
    let Ok(layout) = Layout::from_size_align(bytes, ALIGNMENT) else { return Ok(None) };
    // SAFETY: the pool never asks for zero bytes.
    let address = unsafe { alloc::alloc(layout) } as usize;
    if address != 0 && bytes >= HUGE_PAGES_FROM {
        // SAFETY: the range lies inside the new block, and this advice changes no contents.
        unsafe {
            libc::madvise(address.next_multiple_of(PAGE) as _, bytes - PAGE, libc::MADV_HUGEPAGE)
        };
    }
    Ok(Some(address).filter(|&address| address != 0))
}

/// # Safety
/// `address` must come from [`allocate`] with the same `device` and `bytes`, and nothing may use
/// the block any more.
pub unsafe fn free(device: Device, address: usize, bytes: usize) -> Result<()> {
    // SAFETY: the caller guarantees that the block is idle and that `allocate` returned it, so it
    // has this size and alignment.
    unsafe {
        match device.gpu() {
            Some(gpu) => return gpu.free(address),
            None => {
                alloc::dealloc(address as _, Layout::from_size_align_unchecked(bytes, ALIGNMENT))
            }
        }
    }
    Ok(())
}

/// The free and the total bytes of the whole device.
pub fn capacity(device: Device) -> Result<(usize, usize)> {
    if let Some(gpu) = device.gpu() {
        return gpu.memory();
    }
    // SAFETY: `sysconf` takes no pointer, and accepts any name.
    let ask = |name| unsafe { libc::sysconf(name) }.max(0) as usize;
    let page = ask(libc::_SC_PAGESIZE);
    Ok((ask(libc::_SC_AVPHYS_PAGES) * page, ask(libc::_SC_PHYS_PAGES) * page))
}
