//! Shapes and strides.

use std::fmt;
use std::ops::Range;

use smallvec::SmallVec;

use crate::base::error::{Error, Result};

/// The most axes that an array can have, as in NumPy.
pub const MAX_RANK: usize = 64;

/// One value per axis.
pub(crate) type PerAxis<T> = SmallVec<[T; 4]>;

/// The `value` of each of `rank` axes. For the usual ranks, this needs neither a loop nor `memcpy`.
#[inline]
pub(crate) fn per_axis<T: Default>(rank: usize, value: impl Fn(usize) -> T) -> PerAxis<T> {
    if rank > PerAxis::<T>::new().inline_size() {
        return PerAxis::from_vec((0..rank).map(value).collect());
    }
    let values = std::array::from_fn(|axis| if axis < rank { value(axis) } else { T::default() });
    PerAxis::from_buf_and_len(values, rank)
}

/// Says where an array's elements are, relative to the first one.
///
/// Every array has one, and each was checked when it was made: no count or offset in it overflows
/// a signed 64-bit number.
#[derive(Debug, PartialEq, Eq)]
pub struct Layout {
    pub(crate) shape: PerAxis<usize>,
    /// The strides are in bytes, not in elements.
    pub(crate) strides: PerAxis<isize>,
    pub(crate) item_size: usize,
}

impl Clone for Layout {
    #[inline]
    fn clone(&self) -> Self {
        let (shape, strides) = (self.shape(), self.strides());
        Self {
            shape: per_axis(shape.len(), |axis| shape[axis]),
            strides: per_axis(strides.len(), |axis| strides[axis]),
            item_size: self.item_size,
        }
    }
}

/// Prints a shape as Python does.
pub(crate) struct Tuple<'a, T>(pub &'a [T]);

impl<T: fmt::Display> fmt::Display for Tuple<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let items: Vec<_> = self.0.iter().map(T::to_string).collect();
        write!(f, "({}{})", items.join(", "), if items.len() == 1 { "," } else { "" })
    }
}

impl Layout {
    /// Row-major order, without gaps.
    #[inline]
    pub fn contiguous(shape: &[usize], item_size: usize) -> Result<Self> {
        if shape.len() > MAX_RANK {
            return Err(too_many_axes(shape.len()));
        }
        let mut strides = per_axis(shape.len(), |_| 0);
        let mut bytes = item_size as isize;
        for (stride, &len) in strides.iter_mut().zip(shape).rev() {
            *stride = bytes;
            let more = isize::try_from(len.max(1)).ok().and_then(|len| bytes.checked_mul(len));
            bytes = more.ok_or_else(|| too_big(shape))?;
        }
        Ok(Self { shape: per_axis(shape.len(), |axis| shape[axis]), strides, item_size })
    }

    /// Any strides, in bytes.
    #[inline]
    pub fn strided(shape: &[usize], strides: &[isize], item_size: usize) -> Result<Self> {
        let mut layout = Self::contiguous(shape, item_size)?;
        if strides.len() != shape.len() {
            let (shape, strides) = (Tuple(shape), Tuple(strides));
            return Err(Error::Shape(format!(
                "the strides {strides} do not fit the shape {shape}"
            )));
        }
        if !layout.is_empty() {
            // The stride of an axis of length one means nothing, and some libraries leave junk.
            for axis in (0..shape.len()).filter(|&axis| shape[axis] > 1) {
                layout.strides[axis] = strides[axis];
            }
            let span = layout.axes().try_fold(item_size as isize, |span, (len, stride)| {
                span.checked_add(stride.checked_abs()?.checked_mul(len as isize - 1)?)
            });
            span.ok_or_else(|| too_big(shape))?;
        }
        Ok(layout)
    }

    /// The layout of the elements' bytes, along one more axis.
    pub(crate) fn into_bytes(mut self) -> Self {
        self.shape.push(self.item_size);
        self.strides.push(1);
        Self { item_size: 1, ..self }
    }

    /// The length of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The bytes from one element to the next, along each axis.
    pub fn strides(&self) -> &[isize] {
        &self.strides
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.shape.iter().product()
    }

    /// Whether there are no elements.
    pub fn is_empty(&self) -> bool {
        self.shape.contains(&0)
    }

    /// Whether the elements lie in row-major order, without gaps.
    pub fn is_contiguous(&self) -> bool {
        self.is_empty() || self.is_packed(self.long_axes().rev())
    }

    /// Whether any axis runs backwards.
    pub fn is_reversed(&self) -> bool {
        !self.is_empty() && self.long_axes().any(|(_, stride)| stride < 0)
    }

    /// Whether the elements fill their span with no gap and no overlap, in any order of axes.
    pub(crate) fn is_dense(&self) -> bool {
        self.is_packed(self.fastest_first().into_iter())
    }

    /// Whether two elements could share a byte.
    pub fn may_overlap_itself(&self) -> bool {
        if self.is_contiguous() {
            return false;
        }
        let mut span = self.item_size as isize;
        self.fastest_first().into_iter().any(|(len, stride)| {
            let overlaps = stride < span;
            span += stride * (len as isize - 1);
            overlaps
        })
    }

    /// The range of byte offsets that the elements occupy, relative to the first element.
    pub(crate) fn span(&self) -> Range<isize> {
        if self.is_empty() {
            return 0..0;
        }
        self.axes().fold(0..self.item_size as isize, |span, (len, stride)| {
            let reach = stride * (len as isize - 1);
            span.start + reach.min(0)..span.end + reach.max(0)
        })
    }

    pub(crate) fn axes(&self) -> impl DoubleEndedIterator<Item = (usize, isize)> {
        self.shape.iter().copied().zip(self.strides.iter().copied())
    }

    /// The axes that are longer than one, which are the only ones whose strides matter.
    pub(crate) fn long_axes(&self) -> impl DoubleEndedIterator<Item = (usize, isize)> {
        self.axes().filter(|&(len, _)| len > 1)
    }

    fn fastest_first(&self) -> PerAxis<(usize, isize)> {
        let mut axes: PerAxis<_> =
            self.long_axes().map(|(len, stride)| (len, stride.abs())).collect();
        axes.sort_unstable_by_key(|&(_, stride)| stride);
        axes
    }

    fn is_packed(&self, mut axes: impl Iterator<Item = (usize, isize)>) -> bool {
        let step = |bytes, (len, stride)| (stride == bytes).then(|| bytes * len as isize);
        axes.try_fold(self.item_size as isize, step).is_some()
    }

    /// The stride along `axis` of `rank` axes that this layout is broadcast to.
    pub(crate) fn broadcast_stride(&self, axis: usize, rank: usize) -> isize {
        match (axis + self.shape.len()).checked_sub(rank) {
            Some(own) if self.shape[own] != 1 => self.strides[own],
            _ => 0,
        }
    }

    /// The same elements in the same row-major order under a new shape of the same size, if
    /// strides can express that.
    pub(crate) fn reshaped(&self, shape: &[usize]) -> Result<Option<Self>> {
        let mut layout = Self::contiguous(shape, self.item_size)?;
        if self.is_contiguous() {
            return Ok(Some(layout));
        }
        // Neighbouring old axes whose strides continue each other merge into one run, and each new
        // axis is split off such a run.
        let mut old = self.long_axes().rev();
        let mut run = 1;
        let mut stride = 0;
        for axis in (0..shape.len()).rev().filter(|&axis| shape[axis] > 1) {
            while run % shape[axis] != 0 {
                match old.next() {
                    Some(next) if run == 1 => (run, stride) = next,
                    Some((len, next)) if next == stride * run as isize => run *= len,
                    _ => return Ok(None),
                }
            }
            layout.strides[axis] = stride;
            (run, stride) = (run / shape[axis], stride.wrapping_mul(shape[axis] as isize));
        }
        Ok(Some(layout))
    }
}

#[cold]
fn too_many_axes(rank: usize) -> Error {
    Error::Shape(format!("an array has at most {MAX_RANK} axes, not {rank}"))
}

#[cold]
fn too_big(shape: &[usize]) -> Error {
    Error::Shape(format!(
        "an array of shape {} is too big: its size in bytes overflows",
        Tuple(shape)
    ))
}
