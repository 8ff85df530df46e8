//! Reductions: operations that combine the elements along some axes.

mod method;

use ferrokern_gpu::reduce::ops;
use ferrokern_gpu::with_element;
use method::Method;

use super::{Operand, Planned, ReduceClosure, assign, staging};
use crate::base::{DType, Error, Kind, PerAxis, Result, Scalar, Tuple};
use crate::kernel::builtin;
use crate::ops::backend::Reducer;
use crate::ops::plan::dtype::{accumulating, of_total, promote, refuse_float8, refuse_unordered};
use crate::ops::plan::reduce::AxisSet;
use crate::runtime::{DynArray, Stream};

/// A built-in reduction. Its result has the dtype that NumPy's function of the same name returns.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Reduction {
    /// The sum. Floats are added up in `f64`, and integers in 64 bits.
    Sum,
    /// The mean.
    Mean,
    /// The product. Floats are multiplied in `f64`, and integers in 64 bits.
    Product,
    /// The mean of the squared deviations from the mean. Unlike NumPy's, it is always `f64`.
    Variance,
    /// The smallest element, or NaN if there is one.
    Min,
    /// The largest element, or NaN if there is one.
    Max,
    /// The row-major position of the first NaN, or else of the first smallest element.
    ArgMin,
    /// The row-major position of the first NaN, or else of the first largest element.
    ArgMax,
}

enum Code<'a> {
    Builtin(Reduction, Reducer),
    /// A sum or a mean of complex numbers, which is that of each part.
    ByParts(Reduction),
    /// A reduction of the elements once they have been converted to the result's dtype.
    Converting(Reduction),
    Closure(&'a ReduceClosure),
}

/// A planned reduction, with its operand.
pub struct Reduce<'a> {
    code: Code<'a>,
    input: &'a DynArray,
    axes: AxisSet,
    shape: PerAxis<usize>,
    dtype: DType,
}

impl ReduceClosure {
    /// Checks the operand, like [`Reduction::plan`].
    pub fn plan<'a>(
        &'a self,
        x: &'a DynArray,
        axes: Option<&[isize]>,
        keep_dims: bool,
    ) -> Result<Reduce<'a>> {
        let axes = AxisSet::new(axes, x.rank())?;
        refuse_float8("reduction", "x", x.dtype())?;
        let dtype = self.output(x.dtype())?;
        Ok(Reduce {
            code: Code::Closure(self),
            input: x,
            axes,
            shape: axes.apply(x.shape(), keep_dims),
            dtype,
        })
    }
}

impl Reduction {
    /// NumPy's name for it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Sum => "sum",
            Self::Mean => "mean",
            Self::Product => "prod",
            Self::Variance => "var",
            Self::Min => "min",
            Self::Max => "max",
            Self::ArgMin => "argmin",
            Self::ArgMax => "argmax",
        }
    }

    /// Whether the result is an index, as for `argmax`.
    pub fn is_search(self) -> bool {
        matches!(self, Self::ArgMin | Self::ArgMax)
    }

    /// Checks the operand. `axes` may be negative, and `None` means all of them. With `keep_dims`,
    /// the reduced axes stay in the result, with length one.
    pub fn plan<'a>(
        self,
        x: &'a DynArray,
        axes: Option<&[isize]>,
        keep_dims: bool,
    ) -> Result<Reduce<'a>> {
        let axes = AxisSet::new(axes, x.rank())?;
        if axes.count(x.shape()) == 0 && self.empty_result().is_none() {
            let name = self.name();
            let shape = Tuple(x.shape());
            return Err(Error::Shape(format!(
                "{name} of an empty sequence: `x` has shape {shape}, and a zero-size axis is reduced"
            )));
        }
        self.plan_over(x, axes, axes.apply(x.shape(), keep_dims))
    }

    fn plan_over(self, x: &DynArray, axes: AxisSet, shape: PerAxis<usize>) -> Result<Reduce<'_>> {
        let (code, dtype) = match self {
            Self::Sum | Self::Mean if x.dtype().is_complex() => (Code::ByParts(self), x.dtype()),
            _ => {
                refuse_unordered(self.name(), "x", x.dtype())?;
                let (reducer, dtype) = self.reducer(self.input_for(x.dtype(), x.dtype()));
                (
                    Code::Builtin(self, reducer),
                    if self == Self::Product { of_total(x.dtype()) } else { dtype },
                )
            }
        };
        Ok(Reduce { code, dtype, input: x, axes, shape })
    }

    /// `input` must be a result of [`input_for`](Self::input_for).
    fn reducer(self, input: DType) -> (Reducer, DType) {
        use builtin::Reduce;
        match (self, input) {
            (Self::Product, DType::I64) => Reducer::builtin::<ops::Product, i64>(Reduce::Product),
            (Self::Product, DType::F32) => Reducer::builtin::<ops::Product, f32>(Reduce::Product),
            (Self::Product, _) => Reducer::builtin::<ops::Product, f64>(Reduce::Product),
            (Self::Variance, DType::U8) => Reducer::builtin::<ops::Variance, u8>(Reduce::Variance),
            (Self::Variance, DType::F32) => {
                Reducer::builtin::<ops::Variance, f32>(Reduce::Variance)
            }
            (Self::Variance, _) => Reducer::builtin::<ops::Variance, f64>(Reduce::Variance),
            _ => with_element!(input, T => match self {
                Self::Sum => Reducer::builtin::<ops::Sum, T>(Reduce::Sum),
                Self::Mean => Reducer::builtin::<ops::Mean, T>(Reduce::Mean),
                Self::Min => Reducer::builtin::<ops::Min, T>(Reduce::Min),
                Self::Max => Reducer::builtin::<ops::Max, T>(Reduce::Max),
                Self::ArgMin => Reducer::builtin::<ops::ArgMin, T>(Reduce::Argmin),
                _ => Reducer::builtin::<ops::ArgMax, T>(Reduce::Argmax),
            }, float8 => unreachable!("the plan refuses it"), complex => unreachable!("the plan refuses it")),
        }
    }

    /// The dtype to convert the elements to. As in NumPy, a wider `out` gets a sum that was
    /// computed in the wider type, and not a narrow one that was rounded or has wrapped.
    fn input_for(self, input: DType, out: DType) -> DType {
        let is_float = input.kind() == Kind::Float;
        match self {
            // These two have kernels for only a few dtypes.
            Self::Product if is_float || out.kind() >= Kind::Float => {
                promote(accumulating(input, out), DType::F32)
            }
            Self::Product => DType::I64,
            Self::Variance if is_float => promote(input, DType::F32),
            Self::Variance if matches!(input, DType::Bool | DType::U8) => DType::U8,
            Self::Variance => DType::F64,
            // Narrower integers are summed in 64 bits, which is exact. Means of integers are float64.
            Self::Sum if is_float || input.size() == 8 => accumulating(input, out),
            Self::Mean if is_float => accumulating(input, out),
            _ => input,
        }
    }

    /// The result for an empty input, if the reduction has one.
    fn empty_result(self) -> Option<Scalar> {
        match self {
            Self::Sum => Some(Scalar::Int(0)),
            Self::Product => Some(Scalar::Int(1)),
            Self::Mean | Self::Variance => Some(Scalar::Float(f64::NAN)),
            _ => None,
        }
    }
}

impl Reduce<'_> {
    /// Has a built-in reduction convert the elements to `dtype` first, and give a result of that.
    pub fn with_dtype(self, dtype: DType) -> Result<Self> {
        let (Code::Builtin(reduction, _) | Code::ByParts(reduction)) = self.code else {
            return Ok(self);
        };
        refuse_float8(reduction.name(), "dtype", dtype)?;
        Ok(Self { code: Code::Converting(reduction), dtype, ..self })
    }

    fn run_converting(&self, stream: &Stream, reduction: Reduction, out: &DynArray) -> Result<()> {
        // The low bits of a sum or a product of integers do not depend on where it wraps.
        let is_integer = |dtype: DType| matches!(dtype.kind(), Kind::Signed | Kind::Unsigned);
        let from = self.input.dtype();
        let x = match from == self.dtype || (is_integer(self.dtype) && from.kind() < Kind::Float) {
            true => self.input.clone(),
            false => self.input.copy_to(stream, self.dtype)?,
        };
        let result = reduction.plan_over(&x, self.axes, self.shape.clone())?.run_new(stream)?;
        assign(stream, out, Operand::Array(&result.copy_to(stream, self.dtype)?))
    }

    fn run_by_parts(&self, stream: &Stream, reduction: Reduction, out: &DynArray) -> Result<()> {
        let x = staging::input(stream, self.input)?;
        staging::output(stream, out, out.dtype(), out.may_overlap(&x), |out| {
            let mut parts = x.parts().into_iter().flatten().zip(out.parts().into_iter().flatten());
            parts.try_for_each(|(x, out)| {
                reduction.plan_over(&x, self.axes, self.shape.clone())?.run(stream, &out)
            })
        })
    }
}

impl Planned for Reduce<'_> {
    fn shape(&self) -> &[usize] {
        &self.shape
    }

    fn dtype(&self) -> DType {
        self.dtype
    }

    fn run(&self, stream: &Stream, out: &DynArray) -> Result<()> {
        let (name, empty_result, is_search) = match self.code {
            Code::Builtin(reduction, _)
            | Code::ByParts(reduction)
            | Code::Converting(reduction) => {
                (reduction.name(), reduction.empty_result(), reduction.is_search())
            }
            Code::Closure(closure) => ("reduction", Some(closure.identity), false),
        };
        staging::check_device(stream, "x", self.input)?;
        staging::check_output(
            stream,
            name,
            (self.shape(), self.dtype),
            out,
            out.shape() == self.shape(),
        )?;
        let (input, chosen);
        let (reducer, output) = match &self.code {
            Code::ByParts(reduction) => return self.run_by_parts(stream, *reduction, out),
            Code::Converting(reduction) => return self.run_converting(stream, *reduction, out),
            Code::Builtin(reduction, reducer) => {
                input = reduction.input_for(self.input.dtype(), out.dtype());
                if input == self.input.dtype() {
                    (reducer, self.dtype)
                } else {
                    chosen = reduction.reducer(input);
                    (&chosen.0, chosen.1)
                }
            }
            Code::Closure(closure) => {
                (input, chosen) =
                    (self.input.dtype(), closure.reducer(self.input.dtype(), out.dtype())?);
                (&chosen.0, chosen.1)
            }
        };
        if self.input.layout().is_empty() {
            // If the reduction has no result for an empty input, the plan has made sure that `out`
            // is empty too.
            return empty_result
                .map_or(Ok(()), |value| assign(stream, out, Operand::Scalar(value)));
        }
        Method { reducer, input, output, is_search }.run(stream, self.input, self.axes, out)
    }
}
