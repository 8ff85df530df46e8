//! Which axes a reduction keeps, and the order in which it visits the elements.

use ferrokern_gpu::axes::Offsets;

use super::nest::{Loop, Nest};
use crate::base::{Error, Layout, PerAxis, Result, shape};

/// The axes that a reduction removes.
#[derive(Clone, Copy)]
pub struct AxisSet(u64);

impl AxisSet {
    pub const ALL: Self = Self(u64::MAX);

    /// `None` is every axis. A negative axis counts from the end.
    pub fn new(axes: Option<&[isize]>, rank: usize) -> Result<Self> {
        let Some(axes) = axes else { return Ok(Self::ALL) };
        axes.iter().try_fold(Self(0), |set, &axis| {
            let position = shape::axis_position(axis, rank)?;
            if set.contains(position) {
                return Err(Error::Invalid(format!("duplicate value in `axis`: {axis}")));
            }
            Ok(Self(set.0 | 1 << position))
        })
    }

    pub fn contains(self, axis: usize) -> bool {
        self.0 >> axis & 1 == 1
    }

    /// The shape of the result.
    pub fn apply(self, shape: &[usize], keep_dims: bool) -> PerAxis<usize> {
        let len =
            |(axis, &len)| if self.contains(axis) { keep_dims.then_some(1) } else { Some(len) };
        shape.iter().enumerate().filter_map(len).collect()
    }

    /// The number of inputs that each result combines.
    pub fn count(self, shape: &[usize]) -> usize {
        (0..shape.len()).filter(|&axis| self.contains(axis)).map(|axis| shape[axis]).product()
    }
}

/// The loops of a reduction over an input that is not empty.
#[derive(Clone)]
pub struct Walk {
    /// The loops over the results, in the memory order of the input.
    pub kept: Nest<1>,
    /// The loops over the inputs of one result.
    pub reduced: Nest<1>,
}

impl Walk {
    /// `output` may have the reduced axes, with length one, or lack them. If `indexed` is set, the
    /// elements are visited in row-major order, so that an iteration's number is the element's
    /// index.
    pub fn new(input: &Layout, axes: AxisSet, output: &Layout, indexed: bool) -> Self {
        let (mut kept, mut reduced) = (PerAxis::new(), PerAxis::new());
        let mut output_strides = output.long_axes().rev().map(|(_, stride)| stride);
        for axis in (0..input.shape.len()).rev().filter(|&axis| input.shape[axis] > 1) {
            let (list, output) = match axes.contains(axis) {
                true => (&mut reduced, 0),
                false => (&mut kept, output_strides.next().expect("the output has the kept axes")),
            };
            let strides = Offsets { output: output as i64, inputs: [input.strides[axis] as i64] };
            list.push(Loop { len: input.shape[axis], strides });
        }
        let in_memory_order = |loops| Nest::by_stride(loops, |strides| strides.inputs[0]);
        let reduced = if indexed { Nest::in_order(reduced) } else { in_memory_order(reduced) };
        Self { kept: in_memory_order(kept), reduced }
    }

    /// Whether elements that are adjacent in memory belong to different results, as in the column
    /// sums of a row-major matrix.
    pub fn is_across(&self) -> bool {
        // A stride of zero counts as the largest. A loop of length one has that stride too.
        let step = |nest: &Nest<1>| nest.inner().strides.inputs[0].unsigned_abs().wrapping_sub(1);
        step(&self.kept) < step(&self.reduced)
    }
}
