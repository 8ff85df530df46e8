//! Shuffles, votes and reductions among the 32 threads, or lanes, of a warp.
//!
//! Every lane that has not exited must make the same call. A value that is read from a lane that
//! has exited, or that the block is too small to have, is arbitrary.

mod masked;
mod scan;

use core::ops::Add;

pub use masked::*;
pub use scan::{exclusive_scan, inclusive_scan};

use crate::Plain;
use crate::platform::{self, Shuffle};
use crate::position::{note_cooperation, note_position_read};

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
    note_cooperation();
    // PTX leaves the instruction undefined for such a lane. With a constant full mask, the first
    // test lets the compiler remove the second.
    if mask == ALL_LANES || mask.wrapping_shr(platform::lane_id()) & 1 == 1 {
        platform::sync_warp(mask);
    }
}

/// A word whose bit `i` is lane `i`'s `predicate`.
#[inline(always)]
pub fn ballot(predicate: bool) -> u32 {
    vote(ALL_LANES, predicate)
}

/// The `value` of lane `source % 32`, so that `lane_id() + 1` rotates the values.
#[inline(always)]
pub fn shuffle<T: Plain>(value: T, source: u32) -> T {
    exchange(Shuffle::Index, ALL_LANES, value, source, WARP_SIZE).0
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

/// A vote that the kernel's own code has asked for.
#[inline(always)]
fn vote(mask: u32, predicate: bool) -> u32 {
    note_cooperation();
    platform::ballot(mask, predicate)
}

/// A shuffle that the kernel's own code has asked for.
#[inline(always)]
fn exchange<T: Plain>(how: Shuffle, mask: u32, value: T, by: u32, width: u32) -> (T, bool) {
    note_cooperation();
    platform::shuffle(how, mask, value, by, width)
}

/// A shuffle whose source lane is relative to the calling lane, within a group of `width` lanes.
///
/// The instruction reads only the low five bits of `by`, and lets an XOR reach into an earlier
/// group. If `by` is `width` or more, no lane has a source in its group, so each reads its own
/// value instead.
#[inline(always)]
fn shuffle_relative<T: Plain>(how: Shuffle, mask: u32, value: T, by: u32, width: u32) -> (T, bool) {
    let is_near = by < width;
    let (value, found) = exchange(how, mask, value, if is_near { by } else { 0 }, width);
    (value, found && is_near)
}

/// Combines the values of each group of `width` adjacent lanes, in a fixed order, and returns to
/// every lane its group's result. `width` is a power of two up to 32, and all 32 lanes must be
/// running.
#[inline(always)]
pub fn reduce_groups<T: Plain>(value: T, width: u32, combine: impl Fn(T, T) -> T) -> T {
    note_cooperation();
    butterfly(value, width, width, combine)
}

/// Combines the first `count` values of each group of `width` lanes. All 32 lanes must be running.
#[inline(always)]
pub(crate) fn butterfly<T: Plain>(
    mut value: T,
    width: u32,
    count: u32,
    combine: impl Fn(T, T) -> T,
) -> T {
    let lane = platform::lane_id();
    // A fixed number of steps lets LLVM unroll them, so that a width that only ptxas knows costs no loop.
    for step in 0..WARP_SIZE.ilog2() {
        let flip = 1 << step;
        if flip >= width {
            break;
        }
        let (other, _) = platform::shuffle(Shuffle::Xor, ALL_LANES, value, flip, WARP_SIZE);
        if count == width || (lane | flip) & (width - flip) < count {
            value = in_order(value, other, lane & flip == 0, &combine);
        } else if lane & flip != 0 {
            value = other;
        }
    }
    value
}

/// Both lanes put the lower lane's value first, so they agree even if `combine` is not commutative.
#[inline(always)]
pub(crate) fn in_order<T>(own: T, other: T, is_lower: bool, combine: impl Fn(T, T) -> T) -> T {
    let (low, high) = if is_lower { (own, other) } else { (other, own) };
    combine(low, high)
}

/// Combines the values of all lanes that have not exited, in a fixed order, and returns the result
/// to each of them.
#[inline(always)]
pub fn reduce<T: Plain>(value: T, combine: impl Fn(T, T) -> T) -> T {
    note_position_read();
    reduce_own_group(value, WARP_SIZE, combine)
}

/// Like [`reduce`] within this lane's group of `width` lanes, which is a power of two. The other groups
/// need not make the call. The kernel's default grid is unaffected.
#[inline(always)]
pub(crate) fn reduce_own_group<T: Plain>(
    mut value: T,
    width: u32,
    combine: impl Fn(T, T) -> T,
) -> T {
    if platform::is_converged() {
        return butterfly(value, width, width, combine);
    }
    // The same butterfly, but each lane reads from any partner that is there: they all have the same value.
    let (lane, mut flip) = (platform::lane_id(), 1);
    let lanes_around =
        |lane: u32, width: u32| ALL_LANES >> (WARP_SIZE - width) << (lane & !(width - 1));
    let group = lanes_around(lane, width);
    let present = platform::ballot(group, true);
    while flip < width {
        platform::keep_rolled();
        let partners = present & lanes_around(lane ^ flip, flip);
        let source = if partners == 0 { lane } else { partners.trailing_zeros() };
        let (other, _) = platform::shuffle(Shuffle::Index, group, value, source, WARP_SIZE);
        if partners != 0 {
            value = in_order(value, other, lane & flip == 0, &combine);
        }
        flip *= 2;
    }
    value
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
        platform::keep_rolled();
        let lowest = (mask != 0).then(|| mask.trailing_zeros())?;
        mask &= mask - 1;
        Some(lowest)
    })
}
