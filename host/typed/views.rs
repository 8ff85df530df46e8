//! Other arrangements of an array's elements. None of these copies any.

use std::ops::{Bound, RangeBounds};

use crate::base::{Error, Result, Tuple};
use crate::typed::access::{Access, Writable};
use crate::typed::array::{Array, ArrayView, ArrayViewMut};
use crate::typed::element::Element;

impl<T: Element, A: Writable> Array<T, A> {
    /// Borrows the elements for writing.
    pub fn view_mut(&mut self) -> ArrayViewMut<'_, T> {
        Array::wrap(self.untyped.clone())
    }
}

/// The methods that take `self` chain, and keep its access. To keep the array, start with a view:
///
/// ```
/// # let stream = ferrokern::Device::preferred()?.default_stream();
/// let x = ferrokern::Array::from_slice(&stream, &[0, 1, 2, 3, 4, 5], &[6])?;
/// let corner = x.view().reshape(&[2, 3])?.select(0, -1)?.step_by(0, -2)?;
/// assert_eq!(corner.to_vec(&stream)?, [5, 3]);
/// # Ok::<(), ferrokern::Error>(())
/// ```
impl<T: Element, A: Access> Array<T, A> {
    /// Borrows the elements for reading.
    pub fn view(&self) -> ArrayView<'_, T> {
        Array::wrap(self.untyped.clone())
    }

    /// A view with the axes in reverse order.
    pub fn t(&self) -> ArrayView<'_, T> {
        Array::wrap(self.untyped.transposed())
    }

    /// The axes in a new `order`, which names each of them once.
    pub fn permute(self, order: &[usize]) -> Result<Self> {
        self.untyped.permute(order).map(Self::wrap)
    }

    /// The same elements in row-major order, under a new shape. It is an error if strides cannot
    /// express that, which for a [`copy`](Self::copy) they always can.
    pub fn reshape(self, shape: &[usize]) -> Result<Self> {
        self.untyped.reshaped(shape)?.map(Self::wrap).ok_or_else(|| {
            let (from, to) = (Tuple(self.shape()), Tuple(shape));
            Error::Shape(format!("this view of shape {from} can get the shape {to} only by a copy"))
        })
    }

    /// The elements at `index` along `axis`, without that axis. A negative index counts from the end.
    pub fn select(self, axis: usize, index: isize) -> Result<Self> {
        self.untyped.select(axis, index).map(Self::wrap)
    }

    /// The elements in `range` along `axis`. The range must lie inside it.
    pub fn slice(self, axis: usize, range: impl RangeBounds<usize>) -> Result<Self> {
        let len = self.untyped.axis(axis)?.0;
        let start = match range.start_bound() {
            Bound::Included(&start) => start,
            Bound::Excluded(&before) => before.saturating_add(1),
            Bound::Unbounded => 0,
        };
        let end = match range.end_bound() {
            Bound::Included(&last) => last.saturating_add(1),
            Bound::Excluded(&end) => end,
            Bound::Unbounded => len,
        };
        if start > end || end > len {
            return Err(Error::Index(format!(
                "the range {start}..{end} does not fit an axis of size {len}"
            )));
        }
        self.untyped.slice(axis, start, 1, end - start).map(Self::wrap)
    }

    /// Every `step`th element along `axis`: from the first, or from the last if `step` is negative.
    pub fn step_by(self, axis: usize, step: isize) -> Result<Self> {
        let len = self.untyped.axis(axis)?.0;
        if step == 0 {
            return Err(Error::Index("`step` cannot be zero".into()));
        }
        let start = if step < 0 { len.saturating_sub(1) } else { 0 };
        self.untyped.slice(axis, start, step, len.div_ceil(step.unsigned_abs())).map(Self::wrap)
    }

    /// A new axis of length one, in front of `axis`.
    pub fn insert_axis(self, axis: usize) -> Result<Self> {
        self.untyped.insert_axis(axis).map(Self::wrap)
    }
}
