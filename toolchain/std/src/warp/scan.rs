//! Prefix sums, and other scans, over the lanes of a warp.

use super::{ALL_LANES, WARP_SIZE};
use crate::Plain;
use crate::platform::{self, Shuffle};
use crate::position::note_position_read;

/// Combines the values of this lane and all lower ones. With addition, this is a prefix sum.
///
/// `combine` must be associative, but need not commute: its first operand always comes from the lower
/// lanes. The order is fixed, and lanes that have exited are left out.
#[inline(always)]
pub fn inclusive_scan<T: Plain>(value: T, combine: impl Fn(T, T) -> T) -> T {
    note_position_read();
    match platform::is_converged() {
        true => scan(value, ALL_LANES, combine),
        false => scan(value, platform::ballot(ALL_LANES, true), combine),
    }
}

/// Like [`inclusive_scan`], but without this lane's own value. The lowest lane gets `identity`.
///
/// ```
/// use ferrokern_std::prelude::*;
///
/// /// Where each item starts, if those of one warp are packed one after another.
/// #[kernel]
/// pub fn offsets(lengths: &[u32], out: Output<u32>) {
///     for (i, slot) in out {
///         *slot = warp::exclusive_scan(lengths[i], 0, |a, b| a + b);
///     }
/// }
/// # fn main() {}
/// ```
#[inline(always)]
pub fn exclusive_scan<T: Plain>(value: T, identity: T, combine: impl Fn(T, T) -> T) -> T {
    note_position_read();
    let present = platform::ballot(ALL_LANES, true);
    let lower = present & !(ALL_LANES << platform::lane_id());
    let before = value_of_highest(lower, inclusive_scan(value, combine));
    if lower == 0 { identity } else { before }
}

/// Sklansky's scan over the lanes that are `present`. Each step joins pairs of adjacent runs of lanes
/// that are scanned already: the upper run takes in the total of the lower one. That total is in the lower
/// run's highest lane, whichever lanes are missing.
#[inline(always)]
fn scan<T: Plain>(mut value: T, present: u32, combine: impl Fn(T, T) -> T) -> T {
    let lane = platform::lane_id();
    for step in 0..WARP_SIZE.ilog2() {
        let run = 1 << step;
        let (before, is_found) = if present == ALL_LANES {
            (value_of((lane & !run) | (run - 1), value), true)
        } else {
            let lower = present & ALL_LANES >> (WARP_SIZE - run) << (lane & !(2 * run - 1));
            (value_of_highest(lower, value), lower != 0)
        };
        if is_found && lane & run != 0 {
            value = combine(before, value);
        }
    }
    value
}

/// The `value` of the highest lane in the mask `lanes`, or an arbitrary one if that is empty.
#[inline(always)]
fn value_of_highest<T: Plain>(lanes: u32, value: T) -> T {
    value_of((lanes | 1).ilog2(), value)
}

#[inline(always)]
fn value_of<T: Plain>(lane: u32, value: T) -> T {
    platform::shuffle(Shuffle::Index, ALL_LANES, value, lane, WARP_SIZE).0
}
