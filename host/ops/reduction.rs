//! Operations that remove axes.

use ferrokern_gpu::reduce::{self, ops};
use ferrokern_gpu::with_element;

use super::{Operand, Planned, assign, staging};
use crate::layout::{PerAxis, Tuple};
use crate::plan::reduce::{AxisSet, Walk};
use crate::{DType, DynArray, Element, Error, Result, Scalar, Stream, backend};

/// A way to make one value of many. Each gives the dtype that NumPy's function of that name gives.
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

/// A reduction's code for one dtype.
struct Instance {
    output: DType,
    run: fn(&Stream, &Walk, &DynArray, &DynArray) -> Result<()>,
}

impl Instance {
    fn of<R: reduce::Reduction<T> + ops::Kernels, T: Element>() -> Self {
        Self { output: R::Output::DTYPE, run: backend::reduce::<R, T> }
    }
}

/// A [`Reduction`] with its operand.
pub struct Reduce<'a> {
    reduction: Reduction,
    instance: Instance,
    input: &'a DynArray,
    axes: AxisSet,
    shape: PerAxis<usize>,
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

    /// Whether it gives positions.
    pub fn is_search(self) -> bool {
        matches!(self, Self::ArgMin | Self::ArgMax)
    }

    /// Checks the operand. `axes` may be negative, and `None` is all of them. With `keep_dims`
    /// they stay in the result, with length one.
    pub fn plan<'a>(
        self,
        x: &'a DynArray,
        axes: Option<&[isize]>,
        keep_dims: bool,
    ) -> Result<Reduce<'a>> {
        let axes = AxisSet::new(axes, x.rank())?;
        if axes.count(x.shape()) == 0 && self.of_nothing().is_none() {
            let (name, shape) = (self.name(), Tuple(x.shape()));
            return Err(Error::Shape(format!(
                "{name} of an empty sequence: `x` has shape {shape}, and a zero-size axis is reduced"
            )));
        }
        let instance = with_element!(x.dtype(), T => match self {
            Self::Sum => Instance::of::<ops::Sum, T>(),
            Self::Mean => Instance::of::<ops::Mean, T>(),
            Self::Min => Instance::of::<ops::Min, T>(),
            Self::Max => Instance::of::<ops::Max, T>(),
            Self::ArgMin => Instance::of::<ops::ArgMin, T>(),
            Self::ArgMax => Instance::of::<ops::ArgMax, T>(),
        });
        Ok(Reduce {
            reduction: self,
            instance,
            input: x,
            axes,
            shape: axes.apply(x.shape(), keep_dims),
        })
    }

    /// The result over no elements, if there is one.
    fn of_nothing(self) -> Option<Scalar> {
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
        self.instance.output
    }

    fn run(&self, stream: &Stream, out: &DynArray) -> Result<()> {
        staging::check_device(stream, "x", self.input)?;
        let result = (self.shape(), self.dtype());
        staging::check_output(
            stream,
            self.reduction.name(),
            result,
            out,
            out.shape() == self.shape(),
        )?;
        if self.input.layout().is_empty() {
            // Where there is no such value, the plan has made sure that `out` is empty too.
            let value = self.reduction.of_nothing();
            return value.map_or(Ok(()), |value| assign(stream, out, Operand::Scalar(value)));
        }
        let input = staging::input(stream, self.input)?;
        staging::output(stream, out, self.dtype(), out.may_overlap(&input), |out| {
            let walk =
                Walk::new(input.layout(), self.axes, out.layout(), self.reduction.is_search());
            (self.instance.run)(stream, &walk, &input, out)
        })
    }
}
