//! Reductions: operations that combine the elements along some axes.

use std::borrow::Cow;

use ferrokern_gpu::reduce::ops;
use ferrokern_gpu::with_element;

use super::{Operand, Planned, ReduceClosure, assign, staging, streaming};
use crate::base::{DType, Error, Kind, PerAxis, Result, Scalar, Tuple};
use crate::kernel::builtin;
use crate::ops::backend::{self, Partials, Reducer};
use crate::ops::plan::chunks::Chunks;
use crate::ops::plan::dtype::{accumulating, float8_error, refuse_float8};
use crate::ops::plan::reduce::{AxisSet, Walk};
use crate::runtime::{DynArray, Stream};

/// A built-in reduction. Its result has the dtype that NumPy's function of the same name returns.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Reduction {
    /// The sum. Floats are added up in `f64`, and integers in 64 bits.
    Sum,
    /// The mean.
    Mean,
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
        let (reducer, dtype) = self.reducer(x.dtype())?;
        Ok(Reduce {
            code: Code::Builtin(self, reducer),
            dtype,
            input: x,
            axes,
            shape: axes.apply(x.shape(), keep_dims),
        })
    }

    fn reducer(self, input: DType) -> Result<(Reducer, DType)> {
        with_element!(input, T => Ok(match self {
            Self::Sum => Reducer::builtin::<ops::Sum, T>(builtin::Reduce::Sum),
            Self::Mean => Reducer::builtin::<ops::Mean, T>(builtin::Reduce::Mean),
            Self::Min => Reducer::builtin::<ops::Min, T>(builtin::Reduce::Min),
            Self::Max => Reducer::builtin::<ops::Max, T>(builtin::Reduce::Max),
            Self::ArgMin => Reducer::builtin::<ops::ArgMin, T>(builtin::Reduce::Argmin),
            Self::ArgMax => Reducer::builtin::<ops::ArgMax, T>(builtin::Reduce::Argmax),
        }), float8 => Err(float8_error(self.name(), "x", input)))
    }

    /// The dtype to convert the elements to. As in NumPy, a wider `out` gets a sum that was
    /// computed in the wider type, and not a narrow one that was rounded or has wrapped.
    fn input_for(self, input: DType, out: DType) -> DType {
        let is_float = input.kind() == Kind::Float;
        match self {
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
            Self::Mean => Some(Scalar::Float(f64::NAN)),
            _ => None,
        }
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
            Code::Builtin(reduction, _) => {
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
            Code::Builtin(reduction, reducer) => {
                input = reduction.input_for(self.input.dtype(), out.dtype());
                if input == self.input.dtype() {
                    (reducer, self.dtype)
                } else {
                    chosen = reduction.reducer(input)?;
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

/// A reduction's kernels, with the dtypes of their input and output.
struct Method<'a> {
    reducer: &'a Reducer,
    input: DType,
    output: DType,
    is_search: bool,
}

impl Method<'_> {
    fn run(&self, stream: &Stream, x: &DynArray, axes: AxisSet, out: &DynArray) -> Result<()> {
        if out.layout().len() > 1 || !streaming::is_large(stream, x) {
            return self.whole(stream, x, axes, out);
        }
        // An index counts in row-major order, so `argmin` and `argmax` must keep the order of the
        // axes.
        let arranged = if self.is_search {
            x.clone()
        } else {
            x.permuted(streaming::memory_order(x).into_iter())
        };
        let chunks =
            streaming::chunks(stream, arranged.shape(), x.dtype().size().max(self.input.size()));
        match streaming::scatters(&chunks, &arranged)?.then(|| self.whole(stream, x, axes, out)) {
            None | Some(Err(Error::OutOfMemory { .. })) => {
                self.in_chunks(stream, &arranged, &chunks, out)
            }
            Some(outcome) => outcome,
        }
    }

    fn stage<'a>(&self, stream: &Stream, x: &'a DynArray) -> Result<Cow<'a, DynArray>> {
        match staging::input(stream, x)? {
            staged if staged.dtype() == self.input => Ok(staged),
            staged => backend::converted(stream, &staged, self.input).map(Cow::Owned),
        }
    }

    fn whole(&self, stream: &Stream, x: &DynArray, axes: AxisSet, out: &DynArray) -> Result<()> {
        let input = self.stage(stream, x)?;
        staging::output(stream, out, self.output, out.may_overlap(&input), |out| {
            let walk = Walk::new(input.layout(), axes, out.layout(), self.is_search);
            backend::reduce(stream, self.reducer, &walk, &input, out)
        })
    }

    /// Reduces all axes of a large host array, by streaming it through the device in chunks.
    fn in_chunks(
        &self,
        stream: &Stream,
        x: &DynArray,
        chunks: &Chunks,
        out: &DynArray,
    ) -> Result<()> {
        let partials = Partials::new(stream, self.reducer, chunks.count())?;
        // A chunk may need a second buffer, for its conversion to another dtype.
        streaming::for_each(stream, chunks, 2, |worker, number| {
            let chunk = chunks.view(x, number)?;
            let chunk = self.stage(worker, &chunk)?;
            let walk = Walk::new(chunk.layout(), AxisSet::ALL, out.layout(), self.is_search);
            partials.add(worker, (number, chunks.start(number)), &walk, &chunk)
        })?;
        staging::output(stream, out, self.output, false, |out| {
            partials.finish(stream, x.layout().len(), out)
        })
    }
}
