//! Splits a shape into chunks: boxes that follow each other in row-major order.

use crate::base::{PerAxis, Result};
use crate::runtime::DynArray;

/// Each chunk is one place on the axes before `axis`, a range of that, and all of the later ones.
pub struct Chunks {
    shape: PerAxis<usize>,
    axis: usize,
    /// The length of that range, in all but the last chunk along the axis.
    step: usize,
}

impl Chunks {
    /// Chunks of at most `elements`, which is not zero. `shape` has axes, and is not empty.
    pub fn new(shape: &[usize], elements: usize) -> Self {
        let (mut axis, mut inner) = (shape.len() - 1, 1);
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

    /// A chunk of an array of this shape. It keeps all axes.
    pub fn view(&self, array: &DynArray, number: usize) -> Result<DynArray> {
        let (mut outer, first) = (number / self.per_axis(), number % self.per_axis() * self.step);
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
