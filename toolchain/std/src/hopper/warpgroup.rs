//! Warpgroups: four neighbouring warps, the first at a multiple of four, that act as one.

use super::{named_barrier, shared_address};

/// The number of threads in a warpgroup.
pub const THREADS: u32 = 128;

/// Waits for this warpgroup's threads only, at the block's barrier number `id`.
///
/// # Safety
/// All of the warpgroup must make this call. `id` must be in `1..16`, and in use by no one else.
#[inline(always)]
pub unsafe fn sync(id: u32) {
    // SAFETY: the caller guarantees that the whole warpgroup makes this call, with an unused `id`.
    unsafe { named_barrier::sync(id, THREADS) }
}

/// Gives up registers, down to `REGISTERS` per thread, for other warpgroups to take. That is a
/// multiple of 8, from 24 to 256.
///
/// # Safety
/// All of the warpgroup must make this call, in a kernel with `block` or `max_block_threads`.
#[inline(always)]
pub unsafe fn release_registers<const REGISTERS: u32>() {
    const { check_register_count(REGISTERS) };
    // SAFETY: the caller guarantees that the whole warpgroup makes this call, under a launch bound.
    unsafe { ptx!("setmaxnreg.dec.sync.aligned.u32 {};", const REGISTERS) }
}

/// Waits until this warpgroup can have `REGISTERS` per thread.
///
/// # Safety
/// As for [`release_registers`], and others must release enough.
#[inline(always)]
pub unsafe fn claim_registers<const REGISTERS: u32>() {
    const { check_register_count(REGISTERS) };
    // SAFETY: the caller guarantees that the whole warpgroup is here, and that others release enough.
    unsafe { ptx!("setmaxnreg.inc.sync.aligned.u32 {};", const REGISTERS) }
}

const fn check_register_count(registers: u32) {
    assert!(
        matches!(registers, 24..=256) && registers.is_multiple_of(8),
        "a thread's registers must be a multiple of 8, from 24 to 256"
    );
}

/// Stores four 8 x 8 matrices of 16-bit values, which a warp holds as it holds accumulators:
/// `pairs[i]` of lane `l` is row `l / 4` of matrix `i`, at columns `2 * (l % 4)` and the next.
///
/// # Safety
/// All of the warp must make this call. Lane `l` gives the place of row `l % 8` of matrix
/// `l / 8`: 16 aligned bytes of shared memory.
#[inline(always)]
pub unsafe fn store_matrices<T>(row: *mut T, pairs: [u32; 4]) {
    let row = shared_address(row);
    // SAFETY: the caller guarantees that the whole warp is here, each lane with an aligned row.
    unsafe {
        ptx!(
            "stmatrix.sync.aligned.m8n8.x4.shared.b16 [{}], {{{}, {}, {}, {}}};",
            in(reg32) row,
            in(reg32) pairs[0], in(reg32) pairs[1], in(reg32) pairs[2], in(reg32) pairs[3]
        )
    }
}
