//! Matrix products.

use super::{Operand, Planned, assign, staging};
use crate::layout::PerAxis;
use crate::plan::matmul::Precision;
use crate::{DType, DynArray, Layout, Result, Scalar, Stream, backend, plan};

/// NumPy's `matmul`, with its operands.
pub struct Matmul<'a> {
    a: &'a DynArray,
    b: &'a DynArray,
    shape: PerAxis<usize>,
    dtype: DType,
    precision: Precision,
}

impl<'a> Matmul<'a> {
    /// Checks the operands: vectors, matrices, or stacks of matrices that broadcast.
    pub fn plan(a: &'a DynArray, b: &'a DynArray, precision: Precision) -> Result<Self> {
        let shape = plan::matmul::result_shape(a.shape(), b.shape())?;
        let dtype = plan::dtype::promote(a.dtype(), b.dtype());
        Layout::contiguous(&shape, dtype.size())?;
        Ok(Self { a, b, shape, dtype, precision })
    }

    fn operand(&self, stream: &Stream, array: &DynArray, vector_axis: usize) -> Result<DynArray> {
        let staged = staging::input(stream, array)?;
        let array = match staged.dtype() == self.dtype {
            true => staged.into_owned(),
            false => backend::converted(stream, &staged, self.dtype)?,
        };
        Ok(if array.rank() == 1 { array.with_unit_axis(vector_axis) } else { array })
    }
}

impl Planned for Matmul<'_> {
    fn shape(&self) -> &[usize] {
        &self.shape
    }

    fn dtype(&self) -> DType {
        self.dtype
    }

    fn run(&self, stream: &Stream, out: &DynArray) -> Result<()> {
        staging::check_device(stream, "a", self.a)?;
        staging::check_device(stream, "b", self.b)?;
        let result = (self.shape(), self.dtype);
        staging::check_output(stream, "matmul", result, out, out.shape() == self.shape())?;
        if self.a.layout().is_empty() || self.b.layout().is_empty() {
            return assign(stream, out, Operand::Scalar(Scalar::Int(0)));
        }
        let (a, b) = (self.operand(stream, self.a, 0)?, self.operand(stream, self.b, 1)?);
        staging::output(
            stream,
            out,
            self.dtype,
            out.may_overlap(&a) || out.may_overlap(&b),
            |out| {
                let mut c = out.clone();
                if self.b.rank() == 1 {
                    c = c.with_unit_axis(c.rank());
                }
                if self.a.rank() == 1 {
                    c = c.with_unit_axis(c.rank() - 1);
                }
                backend::matmul(stream, &a, &b, &c, self.precision)
            },
        )
    }
}
