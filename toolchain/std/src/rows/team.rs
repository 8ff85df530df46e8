//! The threads that share a row, and their reductions.

use ferrokern_abi::rows::{IN_TEAMS, held_vectors, lanes};

use crate::platform::launch_constant;
use crate::position::{ThreadPosition, assume_uniform, nested, note_barrier};
use crate::warp::{self, WARP_SIZE};
use crate::{Plain, block, platform};

#[derive(Clone, Copy)]
pub(super) struct Team {
    /// This thread's index in the team, and the number of threads.
    pub rank: u32,
    pub size: u32,
    /// Whether the host has chosen it. Otherwise it is the whole block, of any shape.
    pub is_chosen: bool,
    /// If set, the team has at most one row, whose vectors are aligned and whose columns fit 32 bits.
    pub is_usual: bool,
    /// How many of its vectors a thread keeps in registers, at most.
    pub held: u32,
    /// How many of those every thread has in every row.
    pub certain: u32,
    /// Whether a thread may have more vectors than that.
    pub is_long: bool,
    /// The bits that can be set in the length of a row's head or tail.
    pub edge_bits: u32,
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
        let lanes = lanes(size_of::<T>());
        let has_heads = is_chosen & (len >= lanes);
        let is_aligned = ((size_of::<T>() == 0) | data.addr().is_multiple_of(16))
            & (has_heads | len.is_multiple_of(lanes));
        let is_covered = (count(rows) as u64 <= teams) & (teams < 1 << 31);
        let is_usual = platform::is_usual(is_flat & is_covered & is_aligned & (len < 1 << 30));
        let size = launch_constant(if is_chosen { threads.x } else { thread.in_block().1 });
        let is_chosen = launch_constant(is_chosen.into()) != 0;
        let (rank, place) = match (is_usual, is_chosen) {
            // A step that passes every row lets the compiler remove the loop over them.
            (true, _) => (at.x, ((block.x * threads.y + at.y).into(), 1 << 63)),
            (_, true) => (at.x, nested(thread.block_in_grid(), thread.along_y_and_z()[1])),
            (_, false) => (thread.in_block().0, thread.block_in_grid()),
        };
        // A multiple of `len` has no bit below the lowest of `len`.
        let edge_bits = launch_constant(((len | len.wrapping_neg()) % lanes) as u32);
        let (len, lanes, most) = (len as u32, lanes as u32, held_vectors(size_of::<T>()) as u32);
        let each = (len / lanes).div_ceil(size.max(1));
        // A long row leaves half of the registers to the vectors that it loads for each pass.
        let held = if each > most { most / 2 } else { each };
        let certain = held.min(len.saturating_sub(edge_bits) / lanes / size.max(1));
        let [held, certain] =
            [held, certain].map(|it| if is_usual { launch_constant(it) } else { 0 });
        let is_long = !is_usual || launch_constant((each > most).into()) != 0;
        (
            Self { rank, size, is_chosen, is_usual, held, certain, is_long, edge_bits },
            assume_uniform(place),
        )
    }

    /// Tells the compiler when a column fits 32 bits.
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
        // A team of several warps is the whole block.
        assume_uniform(if is_in_a_warp {
            part
        } else {
            block::reduce_warps(part, (self.rank, self.size), combine)
        })
    }
}

/// The number of rows, without the bit for teams.
#[inline(always)]
pub(super) fn count(rows: usize) -> usize {
    rows & !IN_TEAMS
}
