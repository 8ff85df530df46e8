//! Copies from global to shared memory that run in the background, past the registers.
//!
//! A thread [`start`]s some copies, [`commit`]s them as a group, and later [`wait`]s for the group.
//! Other threads see the bytes after a barrier that follows that wait. Until the wait, the
//! simulator fills the target with NaNs.

use super::current;

/// Starts to copy `BYTES`, which is 4, 8 or 16. Only the first `readable` of them come from
/// `source`, and the rest are zeros.
///
/// # Safety
/// `target` must be `BYTES` of shared memory that nothing else uses until the wait. `source` must
/// be `readable` bytes of global memory, at most `BYTES`. Both must be aligned to `BYTES`.
#[inline(always)]
#[cfg_attr(not(target_os = "cuda"), track_caller)]
pub unsafe fn start<const BYTES: u32>(target: *mut u8, source: *const u8, readable: u32) {
    const { assert!(matches!(BYTES, 4 | 8 | 16), "a copy moves 4, 8 or 16 bytes") };
    // SAFETY: the caller's promise.
    unsafe { current::start_copy::<BYTES>(target, source, readable) }
}

/// Makes a group of this thread's copies since the last one. It may be empty.
#[inline(always)]
pub fn commit() {
    current::commit_copies();
}

/// Waits until all but the last `PENDING` of this thread's groups are done.
#[inline(always)]
pub fn wait<const PENDING: u32>() {
    current::wait_for_copies::<PENDING>();
}
