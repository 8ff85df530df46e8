//! Reductions over the threads of a block.

use core::ops::Add;

use crate::atomic::{AtomicU32, Ordering};
use crate::position::{ThreadPosition, note_position_read};
use crate::{Plain, platform, thread, warp};

/// The shared memory in which each warp leaves its partial result.
#[repr(C, align(16))]
pub(crate) struct Scratch {
    values: [[u8; LARGEST]; warp::WARP_SIZE as usize],
    /// One bit for each warp that has written its value.
    present: u32,
    /// Nonzero if any of those warps has fewer than 32 running lanes.
    any_partial: u32,
}

const LARGEST: usize = 32;

/// Combines the values of all threads of the block that have not exited, in a fixed order, and
/// returns the result to each of them. They must all make the same call. `T` can be at most 32
/// bytes.
#[inline(always)]
#[cfg_attr(not(target_os = "cuda"), track_caller)]
pub fn reduce<T: Plain>(value: T, combine: impl Fn(T, T) -> T) -> T {
    note_position_read();
    reduce_threads(value, combine)
}

/// Like [`reduce`], but it does not call [`note_position_read`], so the kernel's default grid is
/// unaffected.
#[inline(always)]
#[cfg_attr(not(target_os = "cuda"), track_caller)]
pub(crate) fn reduce_threads<T: Plain>(value: T, combine: impl Fn(T, T) -> T) -> T {
    const { assert!(size_of::<T>() <= LARGEST && align_of::<T>() <= 16, "the type is too large") };
    let of_warp = warp::reduce_lanes(value, &combine);
    let lanes = warp::ballot(true);
    let is_first_lane = lanes.trailing_zeros() == platform::lane_id();
    let number = ThreadPosition::current().in_block().0 / warp::WARP_SIZE;
    let scratch = platform::block_scratch();
    // SAFETY: a block has at most 32 warps, and each has its own slot. Barriers separate the
    // previous call's reads, the clearing of the flags, the writes, and this call's reads. Every
    // reduction uses the same scratch memory, so no reference to it leaves this function.
    unsafe {
        let slots = (&raw mut (*scratch).values).cast::<[u8; LARGEST]>();
        let slot = |warp: u32| slots.add(warp as usize).cast::<T>();
        let present = AtomicU32::from_ptr(&raw mut (*scratch).present);
        let any_partial = AtomicU32::from_ptr(&raw mut (*scratch).any_partial);
        thread::sync_threads();
        if is_first_lane {
            present.store(0, Ordering::Relaxed);
            any_partial.store(0, Ordering::Relaxed);
        }
        thread::sync_threads();
        if is_first_lane {
            slot(number).write(of_warp);
            present.fetch_or(1 << number, Ordering::Relaxed);
            if lanes != u32::MAX {
                any_partial.fetch_or(1, Ordering::Relaxed);
            }
        }
        thread::sync_threads();
        // All threads must take the same branch here, or their results would round differently.
        let warps = present.load(Ordering::Relaxed);
        let count = warps.count_ones();
        if any_partial.load(Ordering::Relaxed) == 0
            && count.is_power_of_two()
            && warps.trailing_ones() == count
        {
            return warp::reduce_groups(
                slot(platform::lane_id() & (count - 1)).read(),
                count,
                combine,
            );
        }
        warp::set_bits(warps).map(|warp| slot(warp).read()).reduce(combine).unwrap_or(of_warp)
    }
}

/// The sum over the block. See [`reduce`].
#[inline(always)]
#[cfg_attr(not(target_os = "cuda"), track_caller)]
pub fn sum<T: Plain + Add<Output = T>>(value: T) -> T {
    reduce(value, Add::add)
}
