//! Other views of the same memory. None of these touches an element.

use super::DynArray;
use crate::base::shape::broadcasts_to;
use crate::base::{DType, Error, Layout, MAX_RANK, Result, Tuple, per_axis};

impl DynArray {
    #[inline(always)]
    fn view(&self, offset: isize, change: impl FnOnce(&mut Layout)) -> Self {
        let mut view = self.clone();
        change(&mut view.layout);
        // An empty array has no first element to move to.
        if !view.layout.is_empty() {
            view.address = self.address.wrapping_add_signed(offset);
        }
        view
    }

    /// The length and the stride of an axis.
    pub(crate) fn axis(&self, axis: usize) -> Result<(usize, isize)> {
        self.layout.axes().nth(axis).ok_or(Error::Axis { axis: axis as isize, rank: self.rank() })
    }

    /// The elements at `index` along `axis`, without that axis. A negative index counts from the end.
    pub fn select(&self, axis: usize, index: isize) -> Result<Self> {
        let (len, stride) = self.axis(axis)?;
        let position = if index < 0 { index + len as isize } else { index };
        if !(0..len as isize).contains(&position) {
            return Err(Error::Index(format!(
                "index {index} is out of bounds for an axis of size {len}"
            )));
        }
        Ok(self.view(position * stride, |layout| {
            layout.shape.remove(axis);
            layout.strides.remove(axis);
        }))
    }

    /// `count` elements along `axis`, from `start` on and `step` apart.
    pub fn slice(&self, axis: usize, start: usize, step: isize, count: usize) -> Result<Self> {
        let (len, stride) = self.axis(axis)?;
        let last = start as i128 + step as i128 * (count as i128 - 1);
        if count > 0 && (step == 0 || start >= len || !(0..len as i128).contains(&last)) {
            return Err(Error::Index(format!(
                "{count} elements from {start} in steps of {step} do not fit an axis of size {len}"
            )));
        }
        let offset = if count > 0 { start as isize * stride } else { 0 };
        Ok(self.view(offset, |layout| {
            layout.shape[axis] = count;
            layout.strides[axis] = if count > 1 { stride * step } else { stride };
        }))
    }

    /// A new axis of length one, in front of `axis`.
    pub fn insert_axis(&self, axis: usize) -> Result<Self> {
        if axis > self.rank() {
            return Err(Error::Axis { axis: axis as isize, rank: self.rank() + 1 });
        }
        if self.rank() == MAX_RANK {
            return Err(Error::Index(format!("an array has at most {MAX_RANK} axes")));
        }
        Ok(self.with_unit_axis(axis))
    }

    /// The axes in reverse order.
    pub fn transposed(&self) -> Self {
        self.permuted((0..self.rank()).rev())
    }

    /// The axes in a new `order`, which names each of them once.
    pub fn permute(&self, order: &[usize]) -> Result<Self> {
        let rank = self.rank();
        if order.len() != rank || !(0..rank).all(|axis| order.contains(&axis)) {
            let order = Tuple(order);
            return Err(Error::Shape(format!("the axes {order} do not match an array of {rank}")));
        }
        Ok(self.permuted(order.iter().copied()))
    }

    /// The elements repeated to fill `shape`, by NumPy's rule. It cannot be written.
    pub fn broadcast_to(&self, shape: &[usize]) -> Result<Self> {
        Layout::contiguous(shape, self.dtype.size())?;
        if !broadcasts_to(self.shape(), shape) {
            let (from, to) = (Tuple(self.shape()), Tuple(shape));
            return Err(Error::Shape(format!("could not broadcast shape {from} to shape {to}")));
        }
        Ok(Self { writable: false, ..self.broadcast(shape) })
    }

    /// The same elements in row-major order under a new shape, or `None` if that needs a copy.
    pub fn reshaped(&self, shape: &[usize]) -> Result<Option<Self>> {
        let len = self.layout.len();
        if Layout::contiguous(shape, self.dtype.size())?.len() != len {
            let shape = Tuple(shape);
            return Err(Error::Shape(format!(
                "cannot reshape array of size {len} into shape {shape}"
            )));
        }
        Ok(self.layout.reshaped(shape)?.map(|new| self.view(0, |layout| *layout = new)))
    }

    /// The real part and the imaginary part, if the dtype is complex.
    pub fn parts(&self) -> Option<[Self; 2]> {
        let dtype = self.dtype.real();
        let part =
            |offset| Self { dtype, ..self.view(offset, |layout| layout.item_size = dtype.size()) };
        self.dtype.is_complex().then(|| [part(0), part(dtype.size() as isize)])
    }

    /// The same bytes as elements of `dtype`. If that has another size, the last axis changes its length to match,
    /// and must be contiguous.
    pub fn viewed_as(&self, dtype: DType) -> Result<Self> {
        let (from, to) = (self.dtype.size(), dtype.size());
        if from == to {
            return Ok(self.reinterpreted(dtype));
        }
        let refuse =
            |why| Err(Error::Invalid(format!("cannot view {} as {dtype}: {why}", self.dtype)));
        let last = self.rank().wrapping_sub(1);
        let len = match self.axis(last) {
            Err(_) => return refuse("the array has no axis whose length could change"),
            Ok((len, stride)) if len > 1 && stride != from as isize && !self.layout.is_empty() => {
                return refuse("the last axis is not contiguous");
            }
            Ok((len, _)) if !(len * from).is_multiple_of(to) => {
                return refuse("the last axis does not hold a whole number of those");
            }
            Ok((len, _)) => len * from / to,
        };
        let view = self.view(0, |layout| {
            (layout.shape[last], layout.strides[last], layout.item_size) = (len, to as isize, to);
        });
        Ok(Self { dtype, ..view })
    }

    /// The parts of complex elements, along one more axis.
    pub(crate) fn with_part_axis(&self) -> Self {
        self.with_unit_axis(self.rank())
            .viewed_as(self.dtype.real())
            .expect("an element holds whole parts")
    }

    /// The same elements with `axis` as the last, and the others in their order.
    pub(crate) fn with_last_axis(&self, axis: usize) -> Self {
        self.permuted((0..self.rank()).filter(|&other| other != axis).chain([axis]))
    }

    /// As [`insert_axis`](Self::insert_axis), for internal views, which may pass the rank's limit.
    pub(crate) fn with_unit_axis(&self, axis: usize) -> Self {
        self.view(0, |layout| {
            layout.shape.insert(axis, 1);
            layout.strides.insert(axis, layout.item_size as isize);
        })
    }

    /// Like [`permute`](Self::permute), for an `order` that is known to name each axis once.
    pub(crate) fn permuted(&self, order: impl Iterator<Item = usize>) -> Self {
        let Layout { shape, strides, .. } = &self.layout;
        self.view(0, |new| (new.shape, new.strides) = order.map(|i| (shape[i], strides[i])).unzip())
    }

    /// Repeats the elements to fill `shape`, which they must broadcast to.
    pub(crate) fn broadcast(&self, shape: &[usize]) -> Self {
        let strides = (0..shape.len()).map(|axis| self.layout.broadcast_stride(axis, shape.len()));
        self.view(0, |layout| (layout.shape, layout.strides) = (shape.into(), strides.collect()))
    }

    /// Undoes broadcasting: each axis that only repeats gets length one.
    pub(crate) fn distinct(&self) -> Self {
        let shape =
            self.layout.axes().map(|(len, stride)| if stride == 0 { len.min(1) } else { len });
        self.view(0, |layout| layout.shape = shape.collect())
    }

    /// The elements' bytes, along one more axis. Bytes are never misaligned.
    pub(crate) fn as_bytes(&self) -> Self {
        // SAFETY: the layout reaches exactly the bytes of the elements.
        unsafe { self.retyped(DType::U8, self.layout.clone().into_bytes()) }
    }

    /// Applies `change`, which may only make views, as if each row were one element. The array must be
    /// one of bytes, whose last axis is contiguous.
    pub(crate) fn rearrange_rows(
        &self,
        change: impl FnOnce(&Self) -> Result<Self>,
    ) -> Result<Self> {
        let rows = self.view(0, |layout| {
            assert_eq!((layout.item_size, layout.strides.pop()), (1, Some(1)));
            layout.item_size = layout.shape.remove(layout.strides.len());
        });
        change(&rows).map(|rows| rows.as_bytes())
    }

    /// The same memory with another dtype, and a layout for that.
    ///
    /// # Safety
    /// The layout must reach only bytes of this array's elements.
    pub(crate) unsafe fn retyped(&self, dtype: DType, layout: Layout) -> Self {
        Self { dtype, layout, ..self.clone() }
    }

    /// The same bits as elements of another dtype of the same size.
    pub(crate) fn reinterpreted(&self, dtype: DType) -> Self {
        assert_eq!(dtype.size(), self.dtype.size());
        Self { dtype, ..self.clone() }
    }

    /// A view that starts `offset` bytes from the first element, and has these lengths and strides.
    ///
    /// # Safety
    /// Every element of the view must be an element of this array, or padding that was allocated
    /// with it and that nothing else uses.
    #[inline]
    pub(crate) unsafe fn rearranged(&self, offset: isize, axes: &[(usize, isize)]) -> Self {
        self.view(offset, |layout| {
            layout.shape = per_axis(axes.len(), |axis| axes[axis].0);
            layout.strides = per_axis(axes.len(), |axis| axes[axis].1);
        })
    }
}
