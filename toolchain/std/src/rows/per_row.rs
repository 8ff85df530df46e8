//! One value for each row.

use core::marker::PhantomData;
use core::ptr::NonNull;

use super::{Row, RowsOfBlock};
use crate::seat::Seat;

/// An array with one element for each row of a [`Rows`](super::Rows), in any shape.
///
/// It needs no `Rows` beside it:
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
    /// The array, for one simulated thread.
    ///
    /// # Safety
    /// `data` must point at `len` elements. Nothing else may use them during the lifetime, but for
    /// one such `PerRow` of each other thread of the launch.
    #[doc(hidden)]
    #[cfg(not(target_os = "cuda"))]
    pub unsafe fn from_raw_parts(data: *mut T, len: usize) -> Self {
        Self { data, len, launch: PhantomData }
    }

    /// This block's rows, of `len` columns that hold nothing, for a kernel that only reduces.
    #[inline(always)]
    pub fn rows(&self, len: usize) -> RowsOfBlock<'static, ()> {
        // No input is longer, and column numbers must not wrap.
        let shape = [self.len, len.min(isize::MAX as usize)];
        RowsOfBlock::new(NonNull::dangling().as_ptr(), shape, Seat::current())
    }

    /// Writes the element for `row`. The value of the block's first thread counts.
    ///
    /// # Panics
    /// If there are not as many elements as rows.
    #[inline(always)]
    #[track_caller]
    pub fn set<U>(&mut self, row: &Row<'_, U>, value: T) {
        let (len, count) = (self.len, row.count);
        check!(len == count, "there are {} rows, but {} values for them", count, len);
        if row.seat.in_block().0 == 0 {
            // SAFETY: the index is below the length, and no other thread writes this element.
            unsafe { self.data.add(row.index).write(value) };
        }
    }
}
