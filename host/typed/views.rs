//! Other arrangements of an array's elements. None of these copies any.

use std::ops::{Bound, RangeBounds};

use ferrokern_std::Item;

use super::item;
use crate::base::{Error, Result, Tuple};
use crate::runtime::DynArray;
use crate::typed::access::{Access, Writable};
use crate::typed::array::{Array, ArrayView, ArrayViewMut};

impl<T: Item, A: Writable> Array<T, A> {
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
impl<T: Item, A: Access> Array<T, A> {
    /// Borrows the elements for reading.
    pub fn view(&self) -> ArrayView<'_, T> {
        Array::wrap(self.untyped.clone())
    }

    /// A view with the axes in reverse order.
    pub fn t(&self) -> ArrayView<'_, T> {
        self.view().rearranged(|items| Ok(items.transposed())).expect("any array has a transpose")
    }

    /// The axes in a new `order`, which names each of them once.
    pub fn permute(self, order: &[usize]) -> Result<Self> {
        self.rearranged(|items| items.permute(order))
    }

    /// The same elements in row-major order, under a new shape. It is an error if strides cannot
    /// express that, which for a [`copy`](Self::copy) they always can.
    pub fn reshape(self, shape: &[usize]) -> Result<Self> {
        let refusal = || {
            let (from, to) = (Tuple(self.shape()), Tuple(shape));
            Error::Shape(format!("this view of shape {from} can get the shape {to} only by a copy"))
        };
        self.rearranged(|items| items.reshaped(shape)?.ok_or_else(refusal))
    }

    /// The elements at `index` along `axis`, without that axis. A negative index counts from the end.
    pub fn select(self, axis: usize, index: isize) -> Result<Self> {
        self.rearranged(|items| items.select(axis, index))
    }

    /// The elements in `range` along `axis`. The range must lie inside it.
    pub fn slice(self, axis: usize, range: impl RangeBounds<usize>) -> Result<Self> {
        let len = self.axis_len(axis)?;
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
        self.rearranged(|items| items.slice(axis, start, 1, end - start))
    }

    /// Every `step`th element along `axis`: from the first, or from the last if `step` is negative.
    pub fn step_by(self, axis: usize, step: isize) -> Result<Self> {
        let len = self.axis_len(axis)?;
        if step == 0 {
            return Err(Error::Index("`step` cannot be zero".into()));
        }
        let start = if step < 0 { len.saturating_sub(1) } else { 0 };
        self.rearranged(|items| items.slice(axis, start, step, len.div_ceil(step.unsigned_abs())))
    }

    /// A new axis of length one, in front of `axis`.
    pub fn insert_axis(self, axis: usize) -> Result<Self> {
        self.rearranged(|items| items.insert_axis(axis))
    }

    fn axis_len(&self, axis: usize) -> Result<usize> {
        let rank = self.shape().len();
        self.shape().get(axis).copied().ok_or(Error::Axis { axis: axis as isize, rank })
    }

    /// Applies `change`, which makes a view, to the axes that the caller sees. The result has the access
    /// of `self`, which the caller must then drop.
    fn rearranged(&self, change: impl FnOnce(&DynArray) -> Result<DynArray>) -> Result<Self> {
        match item::is_bytes::<T>() {
            true => self.untyped.rearrange_rows(change).map(Self::wrap),
            false => change(&self.untyped).map(Self::wrap),
        }
    }
}
