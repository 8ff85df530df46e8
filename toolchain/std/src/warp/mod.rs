//! Exchanges between the 32 threads, or lanes, of a warp.
//!
//! Every lane that has not ended must make the same call. A value read from a lane that has
//! ended, or that the block is too small to have, is arbitrary.

mod masked;

use core::ops::Add;

pub use masked::*;

use crate::Plain;
use crate::platform::{self, Shuffle};
use crate::seat::note_position_read;

/// The number of lanes in a warp.
pub const WARP_SIZE: u32 = 32;

const ALL_LANES: u32 = u32::MAX;

/// This thread's position in its warp.
#[inline(always)]
pub fn lane_id() -> u32 {
    note_position_read();
    platform::lane_id()
}

/// Waits for the lanes whose bits are set in `mask`, and orders their memory accesses.
///
/// A lane whose own bit is not set takes no part, and returns at once.
#[inline(always)]
pub fn sync_warp(mask: u32) {
    // PTX leaves the instruction undefined for such a lane. The first test folds away the second.
    if mask == ALL_LANES || mask.wrapping_shr(platform::lane_id()) & 1 == 1 {
        platform::sync_warp(mask);
    }
}

/// A word whose bit `i` is lane `i`'s `predicate`.
#[inline(always)]
pub fn ballot(predicate: bool) -> u32 {
    platform::ballot(ALL_LANES, predicate)
}

/// The `value` of lane `source % 32`, so that `lane_id() + 1` rotates the values.
#[inline(always)]
pub fn shuffle<T: Plain>(value: T, source: u32) -> T {
    platform::shuffle(Shuffle::Index, ALL_LANES, value, source, WARP_SIZE).0
}

/// The `value` of the lane `distance` below this one, or its own where there is none.
#[inline(always)]
pub fn shuffle_up<T: Plain>(value: T, distance: u32) -> T {
    shuffle_relative(Shuffle::Up, ALL_LANES, value, distance, WARP_SIZE).0
}

/// The `value` of the lane `distance` above this one, or its own where there is none.
#[inline(always)]
pub fn shuffle_down<T: Plain>(value: T, distance: u32) -> T {
    shuffle_relative(Shuffle::Down, ALL_LANES, value, distance, WARP_SIZE).0
}

/// The `value` of the lane whose number differs from this one's in the bits of `flip`, or its own
/// where there is none.
#[inline(always)]
pub fn shuffle_xor<T: Plain>(value: T, flip: u32) -> T {
    shuffle_relative(Shuffle::Xor, ALL_LANES, value, flip, WARP_SIZE).0
}

/// A shuffle that finds its source lane from the caller's, and stays within a group of `width`.
///
/// The instruction reads only the low five bits of `by`, and lets an exclusive or reach into an
/// earlier group. From `width` on no lane has a source, so each reads its own value instead.
#[inline(always)]
fn shuffle_relative<T: Plain>(how: Shuffle, mask: u32, value: T, by: u32, width: u32) -> (T, bool) {
    let is_near = by < width;
    let (value, found) = platform::shuffle(how, mask, value, if is_near { by } else { 0 }, width);
    (value, found && is_near)
}

/// Combines the values of each group of `width` neighbouring lanes, in a fixed order, and gives
/// every lane its group's result. `width` is a power of two up to 32, and the warp must be full.
#[inline(always)]
pub fn reduce_groups<T: Plain>(mut value: T, width: u32, combine: impl Fn(T, T) -> T) -> T {
    let mut flip = 1;
    while flip < width {
        let (other, _) = platform::shuffle(Shuffle::Xor, ALL_LANES, value, flip, WARP_SIZE);
        // Both lanes put the lower one first, so they agree even if `combine` does not commute.
        let (low, high) =
            if platform::lane_id() & flip == 0 { (value, other) } else { (other, value) };
        value = combine(low, high);
        flip *= 2;
    }
    value
}

/// Combines the values of all lanes that have not ended, in a fixed order, and gives each the result.
#[inline(always)]
pub fn reduce<T: Plain>(value: T, combine: impl Fn(T, T) -> T) -> T {
    note_position_read();
    reduce_lanes(value, combine)
}

/// [`reduce`], without its effect on the default grid.
#[inline(always)]
pub(crate) fn reduce_lanes<T: Plain>(value: T, combine: impl Fn(T, T) -> T) -> T {
    match ballot(true) {
        ALL_LANES => reduce_groups(value, WARP_SIZE, combine),
        // An absent lane cannot pass values on, so each of the others reads them all itself.
        present => {
            set_bits(present).map(|lane| shuffle(value, lane)).reduce(combine).unwrap_or(value)
        }
    }
}

/// The sum over the warp. See [`reduce`].
#[inline(always)]
pub fn sum<T: Plain + Add<Output = T>>(value: T) -> T {
    reduce(value, Add::add)
}

/// The positions of the ones in `mask`, lowest first.
#[inline(always)]
pub(crate) fn set_bits(mut mask: u32) -> impl Iterator<Item = u32> {
    core::iter::from_fn(move || {
        let lowest = (mask != 0).then(|| mask.trailing_zeros())?;
        mask &= mask - 1;
        Some(lowest)
    })
}
