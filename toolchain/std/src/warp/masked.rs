//! Shuffles and votes among a subset of a warp's lanes, with the names that rust-cuda gives them.

use super::{exchange, shuffle_relative, vote};
use crate::Plain;
use crate::platform::{self, Shuffle};
use crate::position::note_cooperation;

macro_rules! shuffles {
    ($(#[doc = $doc:literal] $name:ident($by:ident) = $shuffle:path, $how:ident;)*) => {$(
        #[doc = $doc]
        ///
        /// The warp is divided into groups of `width` lanes. If the source lane is outside the
        /// caller's group, the result is the caller's own value and `false`.
        ///
        /// # Safety
        /// `mask` must include the calling lane, and every lane in it that has not exited must make
        /// the same call. `width` must be a power of two up to 32.
        #[inline(always)]
        pub unsafe fn $name<T: Plain>(mask: u32, value: T, $by: u32, width: u32) -> (T, bool) {
            $shuffle(Shuffle::$how, mask, value, $by, width)
        }
    )*};
}

shuffles! {
    /// The value of lane `index % width` of the caller's group.
    warp_shuffle_idx(index) = exchange, Index;
    /// The value of the lane `delta` below.
    warp_shuffle_up(delta) = shuffle_relative, Up;
    /// The value of the lane `delta` above.
    warp_shuffle_down(delta) = shuffle_relative, Down;
    /// The value of the lane whose number differs in the bits of `flip`.
    warp_shuffle_xor(flip) = shuffle_relative, Xor;
}

macro_rules! votes {
    ($(#[doc = $doc:literal] $name:ident($mask:ident, $predicate:ident) -> $ty:ty = $body:expr;)*) => {$(
        #[doc = $doc]
        ///
        /// # Safety
        /// `mask` must include the calling lane, and every lane in it that has not exited must make
        /// this call.
        #[inline(always)]
        pub unsafe fn $name($mask: u32, $predicate: bool) -> $ty {
            $body
        }
    )*};
}

votes! {
    /// A word whose bit `i` is lane `i`'s `predicate`.
    warp_vote_ballot(mask, predicate) -> u32 = vote(mask, predicate);
    /// Whether any lane's `predicate` holds.
    warp_vote_any(mask, predicate) -> bool = vote(mask, predicate) != 0;
    /// Whether every lane's `predicate` holds.
    warp_vote_all(mask, predicate) -> bool = vote(mask, !predicate) == 0;
}

/// The mask of the lanes that happen to run this instruction together. On the simulator, those are
/// all the lanes that have not exited, so there they must all make the call.
#[inline(always)]
pub fn activemask() -> u32 {
    note_cooperation();
    platform::active_lanes()
}
