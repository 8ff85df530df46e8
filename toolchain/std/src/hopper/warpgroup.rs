//! Warpgroups: four neighbouring warps, the first at a multiple of four, that act as one.

use super::{named_barrier, shared_address};

/// The number of threads in a warpgroup.
pub const THREADS: u32 = 128;

/// Waits for this warpgroup's threads only, at the block's barrier number `id`.
///
/// # Safety
/// All of the warpgroup must make this call. `id` must be in `1..16`, and in use by no one else.
#[inline(always)]
#[cfg_attr(not(target_os = "cuda"), track_caller)]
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
#[cfg_attr(not(target_os = "cuda"), track_caller)]
pub unsafe fn release_registers<const REGISTERS: u32>() {
    const { check_register_count(REGISTERS) };
    // SAFETY: the caller guarantees that the whole warpgroup makes this call, under a launch bound.
    unsafe {
        instruction!(
            SetRegisters { count: REGISTERS } =>
            "setmaxnreg.dec.sync.aligned.u32 {};", const REGISTERS
        )
    }
}

/// Waits until this warpgroup can have `REGISTERS` per thread.
///
/// # Safety
/// As for [`release_registers`], and others must release enough.
#[inline(always)]
#[cfg_attr(not(target_os = "cuda"), track_caller)]
pub unsafe fn claim_registers<const REGISTERS: u32>() {
    const { check_register_count(REGISTERS) };
    // SAFETY: the caller guarantees that the whole warpgroup is here, and that others release enough.
    unsafe {
        instruction!(
            SetRegisters { count: REGISTERS } =>
            "setmaxnreg.inc.sync.aligned.u32 {};", const REGISTERS
        )
    }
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
#[cfg_attr(not(target_os = "cuda"), track_caller)]
pub unsafe fn store_matrices<T>(row: *mut T, pairs: [u32; 4]) {
    // SAFETY: the caller guarantees that the whole warp is here, each lane with an aligned row.
    #[cfg(target_os = "cuda")]
    unsafe {
        ptx!(
            "stmatrix.sync.aligned.m8n8.x4.shared.b16 [{}], {{{}, {}, {}, {}}};",
            in(reg32) shared_address(row),
            in(reg32) pairs[0], in(reg32) pairs[1], in(reg32) pairs[2], in(reg32) pairs[3]
        )
    }
    // SAFETY: the caller guarantees 16 aligned bytes.
    #[cfg(not(target_os = "cuda"))]
    unsafe {
        crate::vector::store(row.cast(), own_row(shared_address(row), pairs))
    }
}

/// The row that this lane writes to `address` in the simulator's `stmatrix`.
#[cfg(not(target_os = "cuda"))]
#[track_caller]
fn own_row(address: u32, pairs: [u32; 4]) -> [u32; 4] {
    use crate::platform::{gather, lane_id, require_arch};
    require_arch(90);
    assert!(address.is_multiple_of(16), "each row of a matrix must be aligned to 16 bytes");
    let pairs_of = gather(u32::MAX, pairs);
    assert!(
        (0..32).all(|lane| pairs_of(lane).is_some()),
        "`stmatrix` needs all 32 lanes of the warp"
    );
    let (matrix, row) = (lane_id() / 8, lane_id() % 8);
    [0, 1, 2, 3].map(|pair| pairs_of(4 * row + pair).unwrap_or_default()[matrix as usize])
}
