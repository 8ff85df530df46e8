//! Splits a shape into chunks that are consecutive in row-major order.

use crate::base::{PerAxis, Result};
use crate::runtime::DynArray;

/// A chunk has one index on each axis before `axis`, a range of `axis`, and the whole of each later
/// axis.
pub struct Chunks {
    shape: PerAxis<usize>,
    axis: usize,
    /// The length of a chunk's range of `axis`. The last chunk along the axis may be shorter.
    step: usize,
}

impl Chunks {
    /// Makes chunks of at most `elements` elements, which must not be zero. `shape` must have at
    /// least one axis and one element.
    pub fn new(shape: &[usize], elements: usize) -> Self {
        let mut axis = shape.len() - 1;
        let mut inner = 1;
        while axis > 0 && inner * shape[axis] <= elements {
            inner *= shape[axis];
            axis -= 1;
        }
        Self { shape: shape.into(), axis, step: elements / inner }
    }

    pub fn count(&self) -> usize {
        self.shape[..self.axis].iter().product::<usize>() * self.per_axis()
    }

    /// The row-major position of a chunk's first element.
    pub fn start(&self, number: usize) -> usize {
        let (outer, part) = (number / self.per_axis(), number % self.per_axis());
        let inner: usize = self.shape[self.axis + 1..].iter().product();
        (outer * self.shape[self.axis] + part * self.step) * inner
    }

    /// A view of one chunk of `array`, which has this shape. The view keeps all axes.
    pub fn view(&self, array: &DynArray, number: usize) -> Result<DynArray> {
        let mut outer = number / self.per_axis();
        let first = number % self.per_axis() * self.step;
        let len = self.step.min(self.shape[self.axis] - first);
        let mut chunk = array.slice(self.axis, first, 1, len)?;
        for axis in (0..self.axis).rev() {
            chunk = chunk.slice(axis, outer % self.shape[axis], 1, 1)?;
            outer /= self.shape[axis];
        }
        Ok(chunk)
    }

    fn per_axis(&self) -> usize {
        self.shape[self.axis].div_ceil(self.step)
    }
}
