//! Output that whole blocks write, a row at a time.
//!
//! # Why it is sound
//!
//! As for [`Output`](crate::Output), no element may be handed out twice or outlive the launch.
//!
//! - Block `b` of `n` gets the rows `b`, `b + n` and so on, counted over all three axes of the grid.
//! - A row is divided into vectors, whose length depends only on `T`. Thread `t` of a block of `m`
//!   gets the vectors `t`, `t + m` and so on, whichever method it writes them with.
//! - A thread gets its [`Rows`] from the launch, once, and each [`Row`] from that, once. Neither has
//!   a constructor or `Clone`, and both hold raw pointers, so they are neither `Send` nor `Sync`.
//! - A [`PerRow`] is never read. Its element is written only for a `Row`, by the first thread of
//!   the block that owns that row. Every `Rows` distributes its rows in the same way, so that is
//!   always the same thread. The rows that [`PerRow::rows`] yields are also distributed in that
//!   way, and their elements are zero-sized.
//! - Inputs are checked against the row's length, and a `PerRow` against the number of rows.
//! - Threads that do not make the same reduction call wait at different barriers, which `cpu` and
//!   `sim` report. On a GPU they may hang or get arbitrary values. Those values are still valid,
//!   because their type is [`Plain`](crate::Plain).
//! - `#[kernel]` ties the lifetimes to a local of the entry point, and the host refuses overlap.

mod inputs;
mod per_row;
mod row;

use core::marker::PhantomData;

pub use inputs::Inputs;
pub use per_row::PerRow;
pub use row::{Columns, Row, RowSlots};

use crate::position::{Owner, ThreadPosition};
use crate::thread::GridStride;

/// An array in which each row belongs to exactly one block. A row runs along the last axis.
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

    /// The number of rows, over all blocks, and the length of each.
    #[inline(always)]
    pub fn shape(&self) -> [usize; 2] {
        self.shape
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

/// One block's rows of a [`Rows`].
pub struct RowsOfBlock<'launch, T> {
    data: *mut T,
    shape: [usize; 2],
    thread: ThreadPosition,
    indices: GridStride,
    launch: PhantomData<&'launch mut [T]>,
}

impl<T> RowsOfBlock<'_, T> {
    #[inline(always)]
    fn new(data: *mut T, shape: [usize; 2], thread: ThreadPosition) -> Self {
        let indices = GridStride::new(shape[0], thread.block_in_grid());
        Self { data, shape, thread, indices, launch: PhantomData }
    }
}

impl<'launch, T> Iterator for RowsOfBlock<'launch, T> {
    type Item = Row<'launch, T>;

    #[inline(always)]
    fn next(&mut self) -> Option<Row<'launch, T>> {
        let (index, [count, len]) = (self.indices.next()?, self.shape);
        let data = self.data.wrapping_add(index.wrapping_mul(len));
        Some(Row { data, index, count, len, thread: self.thread, launch: PhantomData })
    }
}
