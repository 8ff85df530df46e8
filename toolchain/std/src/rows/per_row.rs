//! One value for each row.

use core::marker::PhantomData;
use core::ptr::NonNull;

use super::{Row, RowsOfBlock, team};
use crate::position::ThreadPosition;

/// An array with one element for each row of a [`Rows`](super::Rows), in any shape.
///
/// A kernel can take it without a `Rows`:
///
/// ```
/// use ferrokern_std::prelude::*;
///
/// #[kernel]
/// pub fn norms(x: View<f32, 2>, mut out: PerRow<f32>) {
///     for row in out.rows(x.shape()[1]) {
///         let squares = row.sum_of(x.row(row.index()), |value| value * value);
///         out.set(&row, squares.sqrt());
///     }
/// }
/// # fn main() {}
/// ```
#[repr(C)]
pub struct PerRow<'launch, T> {
    data: *mut T,
    len: usize,
    launch: PhantomData<&'launch mut [T]>,
}

impl<T> PerRow<'_, T> {
    /// Makes the `PerRow` of one simulated thread.
    ///
    /// # Safety
    /// `data` must point at `len` elements. Nothing else may access them during the lifetime,
    /// except through one such `PerRow` for each other thread of the launch.
    #[doc(hidden)]
    #[cfg(not(target_os = "cuda"))]
    pub unsafe fn from_raw_parts(data: *mut T, len: usize) -> Self {
        Self { data, len, launch: PhantomData }
    }

    /// This team's rows, for a kernel that only reduces. Each has `len` columns, but no elements
    /// to write.
    #[inline(always)]
    pub fn rows(&self, len: usize) -> RowsOfBlock<'static, ()> {
        // Clamping keeps column indices from overflowing, and no real input is longer.
        let shape = [self.len, len.min(isize::MAX as usize / 2)];
        RowsOfBlock::new(NonNull::dangling().as_ptr(), shape, ThreadPosition::current())
    }

    /// Writes the element for `row`. Only the value from the row's first thread is stored.
    ///
    /// # Panics
    /// If there are not as many elements as rows.
    #[inline(always)]
    #[track_caller]
    pub fn set<U>(&mut self, row: &Row<'_, U>, value: T) {
        let (len, count) = (team::count(self.len), row.count);
        check!(len == count, "there are {} rows, but {} values for them", count, len);
        if row.vectors.team.rank == 0 {
            // SAFETY: the index is below the length, and no other thread writes this element.
            unsafe { self.data.add(row.index).write(value) };
        }
    }
}
