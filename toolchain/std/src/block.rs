//! Reductions over the threads of a block.

use core::ops::Add;

use crate::atomic::{AtomicU32, Ordering};
use crate::position::{ThreadPosition, assume_uniform, note_barrier, note_position_read};
use crate::{Plain, platform, warp};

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
#[track_caller]
pub fn reduce<T: Plain>(value: T, combine: impl Fn(T, T) -> T) -> T {
    note_position_read();
    note_barrier();
    let of_warp = warp::reduce_own_group(value, warp::WARP_SIZE, &combine);
    assume_uniform(reduce_warps(of_warp, ThreadPosition::current().in_block(), combine))
}

/// Combines one value from each warp, which all of its lanes must have. This does not call
/// [`note_position_read`], so the kernel's default grid is unaffected.
#[inline(always)]
#[cfg_attr(not(target_os = "cuda"), track_caller)]
pub(crate) fn reduce_warps<T: Plain>(
    of_warp: T,
    (thread, threads): (u32, u32),
    combine: impl Fn(T, T) -> T,
) -> T {
    const { assert!(size_of::<T>() <= LARGEST && align_of::<T>() <= 16, "the type is too large") };
    let (number, lane) = (thread / warp::WARP_SIZE, platform::lane_id());
    let scratch = platform::block_scratch();
    // SAFETY: a block has at most 32 warps, and each has its own slot. Barriers separate the
    // previous call's reads, the clearing of the flags, the writes, and this call's reads. Every
    // reduction uses the same scratch memory, so no reference to it leaves this function.
    unsafe {
        let slots = (&raw mut (*scratch).values).cast::<[u8; LARGEST]>();
        let slot = |warp: u32| slots.add(warp as usize).cast::<T>();
        let present = AtomicU32::from_ptr(&raw mut (*scratch).present);
        let any_partial = AtomicU32::from_ptr(&raw mut (*scratch).any_partial);
        let combine_first = |count: u32| {
            let width = count.next_power_of_two();
            let own = slot((lane & (width - 1)).min(count - 1)).read();
            warp::butterfly(own, width, count, &combine)
        };
        // All threads must take the same branches here, or their results would round differently.
        if platform::barrier_with_all(threads) & threads.is_multiple_of(warp::WARP_SIZE) {
            if lane == 0 {
                slot(number).write(of_warp);
            }
            platform::barrier();
            return combine_first(threads / warp::WARP_SIZE);
        }
        // Some threads may be missing, so the others say who is there.
        let lanes = platform::ballot(u32::MAX, true);
        let is_first_lane = lanes.trailing_zeros() == lane;
        if is_first_lane {
            present.store(0, Ordering::Relaxed);
            any_partial.store(0, Ordering::Relaxed);
        }
        platform::barrier();
        if is_first_lane {
            slot(number).write(of_warp);
            present.fetch_or(1 << number, Ordering::Relaxed);
            if lanes != u32::MAX {
                any_partial.fetch_or(1, Ordering::Relaxed);
            }
        }
        platform::barrier();
        let warps = present.load(Ordering::Relaxed);
        if any_partial.load(Ordering::Relaxed) != 0 || warps.trailing_ones() != warps.count_ones() {
            let values = warp::set_bits(warps).map(|warp| slot(warp).read());
            return values.reduce(&combine).unwrap_or(of_warp);
        }
        combine_first(warps.count_ones())
    }
}

/// The sum over the block. See [`reduce`].
#[inline(always)]
#[track_caller]
pub fn sum<T: Plain + Add<Output = T>>(value: T) -> T {
    reduce(value, Add::add)
}
