//! How one row is divided into vectors.
//!
//! A row consists of a head, whole vectors and a tail. The head and the tail are each shorter than a
//! vector, and a row whose length is a multiple of the vector's has neither.

use ferrokern_abi::rows::lanes;

use super::team::Team;
use crate::platform;

/// All of this is worked out once for a row, so that each pass has the very same loads.
#[derive(Clone, Copy)]
pub struct Vectors {
    pub(super) team: Team,
    /// The number of columns.
    pub len: usize,
    /// How many columns the head lacks of a vector, or 0 if there is none. With that, the vectors are
    /// aligned in any contiguous array of this shape.
    pub shift: usize,
    /// The bits that can be set in the `shift` of any row.
    pub shift_bits: usize,
    /// The start of this thread's first vector.
    pub first: usize,
    /// The distance between this thread's vectors.
    step: usize,
    /// A vector is whole if it starts below this.
    whole_end: usize,
    /// Whether the vector in question is known to be whole.
    is_certain: bool,
}

impl Vectors {
    #[inline(always)]
    pub(super) fn of<T>(team: Team, row: usize, len: usize) -> Self {
        let lanes = lanes(size_of::<T>());
        let shift_bits = if team.is_chosen { team.edge_bits as usize } else { 0 };
        let mask = if team.is_below(len, lanes) { 0 } else { shift_bits };
        let shift = (row.wrapping_mul(len) & mask) % lanes;
        let first = team.narrow(team.rank as usize * lanes + shift.wrapping_neg() % lanes);
        let whole_end = if team.is_below(len, lanes) { 0 } else { len - (lanes - 1) };
        Self {
            team,
            len,
            shift,
            shift_bits,
            first,
            step: team.size as usize * lanes,
            whole_end,
            is_certain: false,
        }
    }

    /// The same for asking about this thread's vector of that `index`. It counts as whole only if it is
    /// held, and the test folds away where the launch settles it.
    #[inline(always)]
    pub fn for_held(self, index: usize) -> Self {
        let Team { held, certain, .. } = self.team;
        let whole_end = if index < held as usize { self.whole_end } else { 0 };
        Self { whole_end, is_certain: index < certain as usize, ..self }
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
        self.is_certain | self.team.is_below(column, self.whole_end)
    }
}
