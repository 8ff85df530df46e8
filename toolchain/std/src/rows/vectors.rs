//! How one row is divided into vectors.

use ferrokern_abi::rows::lanes;

use super::team::Team;
use crate::platform;

/// All of this is worked out once for a row, so that each pass has the very same loads.
#[derive(Clone, Copy)]
pub struct Vectors {
    pub(super) team: Team,
    /// The number of columns.
    pub len: usize,
    /// How many columns the first vector lacks. With that, the others are aligned in any contiguous array
    /// of this shape, even if a row is not a whole number of vectors.
    pub shift: usize,
    /// The start of this thread's first vector. If that is cut short, this has wrapped below zero.
    pub first: usize,
    /// The distance between this thread's vectors.
    step: usize,
    /// A vector is whole if it starts below this.
    whole_end: usize,
}

impl Vectors {
    #[inline(always)]
    pub(super) fn of<T>(team: Team, row: usize, len: usize) -> Self {
        let lanes = lanes(size_of::<T>());
        let shift = if team.is_chosen & !team.is_usual { row.wrapping_mul(len) % lanes } else { 0 };
        let first = team.narrow((team.rank as usize * lanes).wrapping_sub(shift));
        let whole_end = if team.is_below(len, lanes) { 0 } else { len - (lanes - 1) };
        Self { team, len, shift, first, step: team.size as usize * lanes, whole_end }
    }

    /// The start of this thread's vector that comes `count` after the one at `column`.
    #[inline(always)]
    pub fn after(self, column: usize, count: usize) -> usize {
        self.team.narrow(column.wrapping_add(count * self.step))
    }

    /// The bytes that come before `column` in a contiguous row of `T`.
    #[inline(always)]
    pub fn offset<T>(self, column: usize) -> isize {
        let is_short = self.team.is_usual & (size_of::<T>() <= i32::MAX as usize);
        platform::scale(column as isize, size_of::<T>() as isize, is_short)
    }

    /// Whether all of the vector that starts at `column` is in the row.
    #[inline(always)]
    pub fn is_whole(self, column: usize) -> bool {
        self.team.is_below(column, self.whole_end)
    }
}
