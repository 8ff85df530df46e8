//! Fences, shared memory and vector accesses.

use core::sync::atomic::{Ordering, fence};

use ferrokern_abi::hopper::SharedMemory;
use ferrokern_abi::sim::{BlockScratch, Thread};

use super::running;
use crate::Plain;
use crate::block::Scratch;

#[inline]
#[track_caller]
pub fn shared_address<T>(pointer: *const T) -> u32 {
    address_in_block(pointer.cast())
}

#[inline(never)]
#[track_caller]
fn address_in_block(pointer: *const u8) -> u32 {
    let Thread { shared, shared_bytes, .. } = running().thread;
    let memory = SharedMemory::new(shared, shared_bytes, crate::entry::shared_statics());
    memory.address_of(pointer).expect("this address is not in the block's shared memory")
}

/// A block's threads all run on one system thread, so only the compiler could reorder their accesses.
#[inline]
pub fn block_fence() {
    core::sync::atomic::compiler_fence(Ordering::AcqRel);
    #[cfg(ferrokern_loaded)]
    crate::entry::traced::report_block_fence();
}

#[inline]
pub fn device_fence() {
    fence(Ordering::AcqRel);
}

#[inline]
pub fn dynamic_shared() -> *mut u8 {
    running().thread.shared
}

#[inline]
pub fn dynamic_shared_bytes() -> u32 {
    running().thread.shared_bytes
}

#[inline]
pub fn block_scratch() -> *mut Scratch {
    const { assert!(size_of::<Scratch>() <= size_of::<BlockScratch>()) };
    running().thread.scratch.cast()
}

/// Copies a `V`, and checks the alignment without which a GPU would fault.
///
/// # Safety
/// `from` must be readable and `to` writable for a `V`, and the two must not overlap.
#[inline(always)]
#[track_caller]
pub unsafe fn copy_vector<V>(from: *const V, to: *mut V) {
    let alignment = crate::vector::alignment(size_of::<V>());
    assert!((from.addr() | to.addr()).is_multiple_of(alignment), "misaligned vector access");
    // SAFETY: the caller guarantees that both pointers are valid for a `V` and do not overlap.
    unsafe { to.copy_from_nonoverlapping(from, 1) }
}

/// # Safety
/// If `condition` holds, `source` must be readable for `N` elements, and be aligned as `offset` says.
#[inline(always)]
#[track_caller]
pub unsafe fn load_if<T: Plain, const N: usize, const IN_PARTS: bool>(
    source: *const T,
    offset: u32,
    condition: bool,
) -> [T; N] {
    let (bytes, part) = (size_of::<[T; N]>(), offset as usize % 16);
    if IN_PARTS && bytes.is_multiple_of(16) && condition && matches!(part, 2 | 4 | 8) {
        let is_aligned = source.addr() % part.max(4) == part % 4;
        assert!(is_aligned, "misaligned vector access");
        // SAFETY: the caller guarantees the vector.
        return unsafe { source.cast::<[T; N]>().read() };
    }
    let condition = condition & part.is_multiple_of(crate::vector::alignment(bytes));
    // SAFETY: the caller guarantees the vector if it is loaded, and zeros are a valid `Plain`.
    unsafe { if condition { crate::vector::load(source) } else { core::mem::zeroed() } }
}
