//! Output that teams of threads write, a row at a time.
//!
//! A team is a whole block, or for a short row a warp or a part of one.
//!
//! # Why it is sound
//!
//! As for [`Output`](crate::Output), no element may be handed out twice or outlive the launch.
//!
//! - Team `t` of `n` gets the rows `t`, `t + n` and so on, counted over all axes of the launch. The host
//!   asks for teams smaller than a block in all parameters of a launch, or in none.
//! - A row is divided into vectors, in a way that depends only on `T`, its index and its length. Thread
//!   `t` of a team of `m` gets the vectors `t`, `t + m` and so on, whichever method it writes them with.
//!   A tail counts as the last vector, and a head belongs to the last thread. Only a reduction, which
//!   reads inputs and writes nothing, may share those two out in another way.
//! - A thread gets its [`Rows`] from the launch, once, and each [`Row`] from that, once. Neither has
//!   a constructor or `Clone`, and both hold raw pointers, so they are neither `Send` nor `Sync`.
//! - A [`PerRow`] is never read. Its element is written only for a `Row`, by the first thread of
//!   the team that owns that row. Every `Rows` distributes its rows in the same way, so that is
//!   always the same thread. The rows that [`PerRow::rows`] yields are also distributed in that
//!   way, and their elements are zero-sized.
//! - Inputs are checked against the row's length, and a `PerRow` against the number of rows.
//! - Threads that do not make the same reduction call wait at different barriers, which `cpu` and
//!   `sim` report. On a GPU they may hang or get arbitrary values. Those values are still valid,
//!   because their type is [`Plain`](crate::Plain).
//! - `#[kernel]` ties the lifetimes to a local of the entry point, and the host refuses overlap.

mod edges;
mod inputs;
mod pass;
mod per_row;
mod row;
mod team;
mod vectors;
mod visitors;

use core::marker::PhantomData;

pub use inputs::{Column, Inputs};
pub use per_row::PerRow;
pub use row::{Columns, Row, RowSlots};

use self::team::Team;
use self::vectors::Vectors;
use crate::position::{Owner, ThreadPosition};
use crate::thread::GridStride;

/// An array in which each row belongs to exactly one team of threads: a block, or a part of one. A row runs along the last axis.
///
/// ```
/// use ferrokern_std::prelude::*;
///
/// #[kernel]
/// pub fn centre(x: View<f32, 2>, out: Rows<f32>, mut means: PerRow<f32>) {
///     for row in out {
///         let x = x.row(row.index());
///         let mean = row.sum_of(x, |value| value) / row.len() as f32;
///         means.set(&row, mean);
///         row.fill(x, |value| value - mean);
///     }
/// }
/// # fn main() {}
/// ```
#[repr(C)]
pub struct Rows<'launch, T> {
    data: *mut T,
    shape: [usize; 2],
    owner: Owner,
    launch: PhantomData<&'launch mut [T]>,
}

impl<T> Rows<'_, T> {
    /// Makes the `Rows` of the simulated thread that is running.
    ///
    /// # Safety
    /// `data` must point at the elements of `shape`. Nothing else may access them during the
    /// lifetime, except through one such `Rows` for each other thread of the launch.
    #[doc(hidden)]
    #[cfg(not(target_os = "cuda"))]
    pub unsafe fn from_raw_parts(data: *mut T, shape: [usize; 2]) -> Self {
        Self { data, shape, owner: Owner::current(), launch: PhantomData }
    }

    /// The number of rows, over all teams, and the length of each.
    #[inline(always)]
    pub fn shape(&self) -> [usize; 2] {
        [team::count(self.shape[0]), self.shape[1]]
    }
}

impl<'launch, T> IntoIterator for Rows<'launch, T> {
    type Item = Row<'launch, T>;
    type IntoIter = RowsOfBlock<'launch, T>;

    #[inline(always)]
    fn into_iter(self) -> RowsOfBlock<'launch, T> {
        RowsOfBlock::new(self.data, self.shape, self.owner.position())
    }
}

/// One team's rows of a [`Rows`].
pub struct RowsOfBlock<'launch, T> {
    data: *mut T,
    shape: [usize; 2],
    team: Team,
    indices: GridStride,
    launch: PhantomData<&'launch mut [T]>,
}

impl<T> RowsOfBlock<'_, T> {
    #[inline(always)]
    fn new(data: *mut T, [rows, len]: [usize; 2], thread: ThreadPosition) -> Self {
        let ((team, place), count) = (Team::of(thread, data, [rows, len]), team::count(rows));
        let indices = GridStride::new(count, place);
        Self { data, shape: [count, team.narrow(len)], team, indices, launch: PhantomData }
    }
}

impl<'launch, T> Iterator for RowsOfBlock<'launch, T> {
    type Item = Row<'launch, T>;

    #[inline(always)]
    fn next(&mut self) -> Option<Row<'launch, T>> {
        let (index, [count, len]) = (self.indices.next()?, self.shape);
        let data = self.data.wrapping_add(index.wrapping_mul(len));
        let vectors = Vectors::of::<T>(self.team, index, len);
        Some(Row {
            data,
            index,
            count,
            vectors,
            has_shown_order: false.into(),
            launch: PhantomData,
        })
    }
}
