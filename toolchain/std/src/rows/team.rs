//! The threads that share a row, and their reductions.

use ferrokern_abi::rows::{IN_TEAMS, held_vectors, lanes};

use crate::position::{ThreadPosition, assume_uniform_in_team, nested, note_barrier};
use crate::warp::{self, WARP_SIZE};
use crate::{Plain, block, platform};

#[derive(Clone, Copy)]
pub(super) struct Team {
    /// This thread's index in the team, and the number of threads.
    pub rank: u32,
    pub size: u32,
    /// Whether the host has chosen it. Otherwise it is the whole block, of any shape.
    pub is_chosen: bool,
    /// If set, the team has at most one row. That consists of whole, aligned vectors, and few enough of
    /// them to keep in registers.
    pub is_usual: bool,
}

impl Team {
    /// A thread's team, and that team's index among all of the launch, with the step to its next row.
    /// `rows` is the number of rows as the launch has passed it.
    #[inline(always)]
    pub fn of<T>(
        thread: ThreadPosition,
        data: *const T,
        [rows, len]: [usize; 2],
    ) -> (Self, (u64, u64)) {
        let is_chosen = rows & IN_TEAMS != 0;
        let ThreadPosition { thread: at, threads, block, blocks } = thread;
        let is_flat = (blocks.y | blocks.z | threads.z == 1) & (is_chosen | (threads.y == 1));
        let teams = u64::from(blocks.x) * u64::from(threads.y);
        let (lanes, held) = (lanes(size_of::<T>()), held_vectors(size_of::<T>()));
        let is_aligned = (size_of::<T>() == 0) | data.addr().is_multiple_of(16);
        let is_held = len.is_multiple_of(lanes) & (len <= threads.x as usize * held * lanes);
        let is_covered = (count(rows) as u64 <= teams) & (teams < 1 << 31);
        let is_usual = platform::is_usual(is_flat & is_covered & is_aligned & is_held);
        let ((rank, size), place) = match (is_usual, is_chosen) {
            // A step that passes every row lets the compiler remove the loop over them.
            (true, _) => ((at.x, threads.x), ((block.x * threads.y + at.y).into(), 1 << 63)),
            (_, true) => {
                ((at.x, threads.x), nested(thread.block_in_grid(), thread.along_y_and_z()[1]))
            }
            (_, false) => (thread.in_block(), thread.block_in_grid()),
        };
        (Self { rank, size, is_chosen, is_usual }, assume_uniform_in_team(place))
    }

    /// Tells the compiler when a column fits 32 bits. One that has wrapped below zero stays beyond the
    /// row's end, and wraps back when a step is added.
    #[inline(always)]
    pub fn narrow(self, column: usize) -> usize {
        if self.is_usual { column as u32 as usize } else { column }
    }

    /// Compares two columns, in 32 bits if they fit.
    #[inline(always)]
    pub fn is_below(self, column: usize, end: usize) -> bool {
        if self.is_usual { (column as u32) < end as u32 } else { column < end }
    }

    /// Combines one value from each thread, in a fixed order.
    #[inline(always)]
    #[track_caller]
    pub fn reduce<V: Plain>(self, value: V, combine: impl Fn(V, V) -> V) -> V {
        note_barrier();
        let is_in_a_warp = self.is_chosen & (self.size <= WARP_SIZE);
        let width = if is_in_a_warp { self.size } else { WARP_SIZE };
        let part = warp::reduce_own_group(value, width, &combine);
        assume_uniform_in_team(if is_in_a_warp { part } else { block::reduce_warps(part, combine) })
    }
}

/// The number of rows, without the bit for teams.
#[inline(always)]
pub(super) fn count(rows: usize) -> usize {
    rows & !IN_TEAMS
}
