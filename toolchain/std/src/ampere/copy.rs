//! Asynchronous copies from global to shared memory (`cp.async`), which bypass the registers.
//!
//! A thread [`start`]s some copies, [`commit`]s them as a group, and later [`wait`]s for the group.
//! Other threads see the bytes after a barrier that follows that wait. Until the wait, the
//! simulator fills the target with NaNs.

use super::current;

/// Starts to copy `BYTES`, which is 4, 8 or 16. Only the first `readable` of them come from
/// `source`, and the rest are zeros.
///
/// # Safety
/// `target` must point at `BYTES` bytes of shared memory that nothing else accesses until the wait.
/// `source` must point at `readable` bytes of global memory, and `readable` must be at most
/// `BYTES`. Both pointers must be aligned to `BYTES`.
#[inline(always)]
#[cfg_attr(not(target_os = "cuda"), track_caller)]
pub unsafe fn start<const BYTES: u32>(target: *mut u8, source: *const u8, readable: u32) {
    const { assert!(matches!(BYTES, 4 | 8 | 16), "a copy moves 4, 8 or 16 bytes") };
    // SAFETY: the caller guarantees that both pointers are valid and aligned, and that nothing
    // accesses the target until the wait.
    unsafe { current::start_copy::<BYTES>(target, source, readable) }
}

/// Closes a group of the copies that this thread has started since its last commit. The group may
/// be empty.
#[inline(always)]
pub fn commit() {
    current::commit_copies();
}

/// Waits until all but the last `PENDING` of this thread's groups are done.
#[inline(always)]
pub fn wait<const PENDING: u32>() {
    current::wait_for_copies::<PENDING>();
}
