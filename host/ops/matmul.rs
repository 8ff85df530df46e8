//! Matrix products.

use std::borrow::Cow;

use super::{Operand, Planned, assign, functions, staging};
use crate::base::shape::broadcasts_to;
use crate::base::{DType, Error, Layout, PerAxis, Result, Scalar, Tuple};
use crate::ops::plan::dtype::{accumulating, is_half, promote, refuse_float8};
use crate::ops::plan::matmul::{Method, Precision};
use crate::ops::{backend, plan};
use crate::runtime::{DynArray, Stream};

/// A planned matrix product, with the semantics of NumPy's `matmul`.
pub struct Matmul<'a> {
    a: &'a DynArray,
    b: &'a DynArray,
    bias: Option<&'a DynArray>,
    shape: PerAxis<usize>,
    dtype: DType,
    method: Method<'a>,
}

impl<'a> Matmul<'a> {
    /// Checks the operands: vectors, matrices, or stacks of matrices that broadcast.
    pub fn plan(a: &'a DynArray, b: &'a DynArray, precision: Precision) -> Result<Self> {
        refuse_float8("matmul", "a", a.dtype())?;
        refuse_float8("matmul", "b", b.dtype())?;
        let shape = plan::matmul::result_shape(a.shape(), b.shape())?;
        let dtype = promote(a.dtype(), b.dtype());
        Layout::contiguous(&shape, dtype.size())?;
        Ok(Self { a, b, bias: None, shape, dtype, method: Method { precision, forced: None } })
    }

    /// Has a GPU use the `kernel` of this name, such as `hopper 128x64`, with about so many `splits` of K.
    /// It is for the tool that times the kernels, and for their tests.
    #[doc(hidden)]
    pub fn with_kernel(self, kernel: &'a str, splits: usize) -> Self {
        Self { method: Method { forced: Some((kernel, splits)), ..self.method }, ..self }
    }

    /// Adds `bias` to the product before the product is rounded, as a linear layer does. The bias
    /// must have the product's dtype, and broadcast to its shape.
    pub fn with_bias(self, bias: &'a DynArray) -> Result<Self> {
        if bias.dtype() != self.dtype {
            let found = bias.dtype();
            let dtype = self.dtype;
            return Err(Error::DType(format!(
                "matmul: `bias` is {found}, but the product is {dtype}"
            )));
        }
        if !broadcasts_to(bias.shape(), &self.shape) {
            let (found, shape) = (Tuple(bias.shape()), Tuple(&self.shape));
            return Err(Error::Shape(format!(
                "matmul: `bias` has shape {found}, but the product has shape {shape}"
            )));
        }
        Ok(Self { bias: Some(bias), ..self })
    }

    /// Returns the dtype in which the operands are multiplied, and the dtype in which the product
    /// is written. They are chosen so that an `out` that is wider than the operands gets an
    /// unrounded product.
    fn dtypes(&self, out: DType) -> (DType, DType) {
        let product = accumulating(self.dtype, out);
        // The kernels for 16-bit floats accumulate in float32, so their operands need not be
        // converted.
        let keeps_sums = is_half(self.dtype) && product == DType::F32;
        (if keeps_sums { self.dtype } else { product }, product)
    }

    /// Writes the product to `out`. A `bias` must be one that [`backend::matmul_takes_bias`]
    /// accepts.
    fn multiply(&self, stream: &Stream, bias: Option<&DynArray>, out: &DynArray) -> Result<()> {
        if self.a.layout().is_empty() || self.b.layout().is_empty() {
            return assign(
                stream,
                out,
                bias.map_or(Operand::Scalar(Scalar::Int(0)), Operand::Array),
            );
        }
        let (factors, product) = self.dtypes(out.dtype());
        let a = operand(stream, self.a, factors, 0)?;
        let b = operand(stream, self.b, factors, 1)?;
        let overlaps = [&*a, &*b].into_iter().chain(bias).any(|input| out.may_overlap(input));
        staging::output(stream, out, product, overlaps, |out| {
            let mut c = Cow::Borrowed(out);
            if self.b.rank() == 1 {
                c = Cow::Owned(c.with_unit_axis(c.rank()));
            }
            if self.a.rank() == 1 {
                c = Cow::Owned(c.with_unit_axis(c.rank() - 1));
            }
            match product.is_complex() {
                true => self.multiply_complex(stream, &a, &b, &c),
                false => backend::matmul(stream, &a, &b, bias, &c, self.method),
            }
        })
    }

    /// One real product gives a complex one. Seen as real matrices, `a` and `c` have twice the columns. Each row of `b`
    /// is followed by that row times i, which meets the imaginary parts of `a`.
    fn multiply_complex(
        &self,
        stream: &Stream,
        a: &DynArray,
        b: &DynArray,
        c: &DynArray,
    ) -> Result<()> {
        let (dtype, rows) = (c.dtype(), b.rank() - 2);
        let mut shape = PerAxis::from_slice(b.shape());
        shape[rows] *= 2;
        let doubled = DynArray::empty(stream, &shape, dtype)?;
        let every_other = |first| doubled.slice(rows, first, 2, b.shape()[rows]);
        assign(stream, &every_other(0)?, Operand::Array(b))?;
        let parts = |array: &DynArray| array.parts().expect("the product is complex");
        let ([re, im], [turned_re, turned_im]) = (parts(b), parts(&every_other(1)?));
        functions::negative.plan([Operand::Array(&im)])?.run(stream, &turned_re)?;
        assign(stream, &turned_im, Operand::Array(&re))?;

        let a = backend::dense(stream, a, dtype)?.viewed_as(dtype.real())?;
        let b = doubled.viewed_as(dtype.real())?;
        staging::output(stream, c, dtype, !c.layout().is_contiguous(), |c| {
            backend::matmul(stream, &a, &b, None, &c.viewed_as(dtype.real())?, self.method)
        })
    }

    fn multiply_and_add(&self, stream: &Stream, bias: &DynArray, out: &DynArray) -> Result<()> {
        staging::check_device(stream, "bias", bias)?;
        let bias = staging::input(stream, bias)?;
        if let [.., _, columns] = *self.b.shape()
            && backend::matmul_takes_bias(stream, out.dtype(), columns, &bias)
        {
            let bias = match bias.layout().is_contiguous() {
                true => bias.into_owned(),
                false => bias.copy_to(stream, self.dtype)?,
            };
            return self.multiply(stream, Some(&bias), out);
        }
        let (_, product) = self.dtypes(out.dtype());
        let unrounded = if is_half(product) { DType::F32 } else { product };
        staging::output(stream, out, unrounded, out.may_overlap(&bias), |sums| {
            self.multiply(stream, None, sums)?;
            functions::add.plan([Operand::Array(sums), Operand::Array(&bias)])?.run(stream, sums)
        })
    }
}

/// Converts `array` to a stack of matrices of `dtype` on the stream's device. A vector gets a new
/// axis of length one at `vector_axis`.
fn operand<'a>(
    stream: &Stream,
    array: &'a DynArray,
    dtype: DType,
    vector_axis: usize,
) -> Result<Cow<'a, DynArray>> {
    let staged = staging::input(stream, array)?;
    let array = match staged.dtype() == dtype {
        true => staged,
        false => Cow::Owned(backend::converted(stream, &staged, dtype)?),
    };
    Ok(if array.rank() == 1 { Cow::Owned(array.with_unit_axis(vector_axis)) } else { array })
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
        match self.bias.filter(|_| !out.layout().is_empty()) {
            Some(bias) => self.multiply_and_add(stream, bias, out),
            None => self.multiply(stream, None, out),
        }
    }
}
