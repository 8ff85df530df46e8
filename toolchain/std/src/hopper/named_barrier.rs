//! Named barriers: a block's hardware barriers number 1 to 15, at which only some of its warps meet.
//!
//! A barrier opens when `threads` have come, whether by [`sync`] or by [`arrive`], and can then be
//! used again. Number 0 is that of `sync_threads`. Every GPU has them, not only Hopper.

/// Arrives at the barrier `id`, and waits until `threads` have. It orders their memory accesses.
///
/// # Safety
/// All 32 lanes of the warp must make this call, and `id` must be in `1..16`. Exactly `threads` must
/// arrive, which is a multiple of 32, and each of them must pass that same number.
#[inline(always)]
#[cfg_attr(not(target_os = "cuda"), track_caller)]
pub unsafe fn sync(id: u32, threads: u32) {
    // SAFETY: the caller guarantees that whole warps arrive, and as many as the barrier expects.
    unsafe {
        instruction!(
            NamedBarrier { id, threads, waits: true } =>
            "bar.sync {}, {};", in(reg32) id, in(reg32) threads
        )
    }
}

/// Arrives at the barrier `id` without waiting. Threads that [`sync`] there see this one's earlier
/// writes.
///
/// # Safety
/// As for `sync`. The warp must not arrive at this barrier again before it has opened.
#[inline(always)]
#[cfg_attr(not(target_os = "cuda"), track_caller)]
pub unsafe fn arrive(id: u32, threads: u32) {
    // SAFETY: the caller guarantees that whole warps arrive, and as many as the barrier expects.
    unsafe {
        instruction!(
            NamedBarrier { id, threads, waits: false } =>
            "bar.arrive {}, {};", in(reg32) id, in(reg32) threads
        )
    }
}
