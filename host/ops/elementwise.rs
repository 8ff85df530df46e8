//! Operations on each element.

use std::array::from_fn;
use std::borrow::Cow;

use ferrokern_gpu::map::ops::{self, Kernels};
use ferrokern_gpu::with_element;

use super::closure::{MapClosure, OPERANDS};
use super::{Operand, Planned, staging};
use crate::backend::{self, Mapper, Source};
use crate::layout::{PerAxis, Tuple};
use crate::plan::dtype::{Rule, promote, promote_scalar};
use crate::plan::shape;
use crate::{DType, DynArray, Error, Layout, Result, Stream, scalar};

/// An operation on `N` elements, with NumPy's broadcasting and promotion.
pub struct Elementwise<'code, const N: usize> {
    name: &'static str,
    parameters: [&'static str; N],
    code: Code<'code, N>,
    rule: Rule,
}

enum Code<'a, const N: usize> {
    Builtin(&'static Kernels<N>),
    Closure(&'a MapClosure),
}

macro_rules! operations {
    ($($constant:ident: $name:ident($($parameter:ident),*), $op:ident, $rule:ident;)*) => {$(
        #[doc = concat!("NumPy's `", stringify!($name), "`.")]
        pub const $constant: Elementwise<'static, { [$(stringify!($parameter)),*].len() }> = Elementwise {
            name: stringify!($name),
            parameters: [$(stringify!($parameter)),*],
            code: Code::Builtin(ops::$op::KERNELS),
            rule: Rule::$rule,
        };
    )*};
}

operations! {
    ADD: add(a, b), Add, Same;
    SUBTRACT: subtract(a, b), Subtract, Same;
    MULTIPLY: multiply(a, b), Multiply, Same;
    DIVIDE: divide(a, b), Divide, Quotient;
    MAXIMUM: maximum(a, b), Maximum, Same;
    MINIMUM: minimum(a, b), Minimum, Same;
    NEGATIVE: negative(x), Negative, Same;
    ABS: abs(x), Abs, Same;
    SQUARE: square(x), Square, Numeric;
    SQRT: sqrt(x), Sqrt, Float;
    EXP: exp(x), Exp, Float;
    LOG: log(x), Log, Float;
    TANH: tanh(x), Tanh, Float;
}

/// An [`Elementwise`] operation with its operands.
pub struct Map<'a, const N: usize> {
    operation: &'a Elementwise<'a, N>,
    operands: [Operand<'a>; N],
    shape: PerAxis<usize>,
    dtype: DType,
}

impl<'code, const N: usize> Elementwise<'code, N> {
    /// The operation that `closure` defines, which must take `N` operands.
    pub fn of(closure: &'code MapClosure) -> Result<Self> {
        if closure.arity() != N {
            return Err(Error::DType(format!(
                "the closure takes {} operands, but got {N}",
                closure.arity()
            )));
        }
        Ok(Self {
            name: "elementwise",
            parameters: from_fn(|i| OPERANDS[i]),
            code: Code::Closure(closure),
            rule: Rule::Same,
        })
    }

    /// The names by which errors speak of the operands.
    pub fn parameters(&self) -> [&'static str; N] {
        self.parameters
    }

    /// Checks the operands.
    pub fn plan<'a>(&'a self, operands: [Operand<'a>; N]) -> Result<Map<'a, N>> {
        let arrays = operands.iter().filter_map(|operand| operand.array());
        let mut common = arrays.map(DynArray::dtype).reduce(promote).unwrap_or(DType::Bool);
        let mut shape = PerAxis::new();
        for operand in operands {
            match operand {
                Operand::Scalar(scalar) => common = promote_scalar(common, scalar),
                Operand::Array(array) => {
                    shape = shape::broadcast(&shape, array.shape())
                        .ok_or_else(|| self.mismatch(operands))?;
                }
            }
        }
        let dtype = self.rule.apply(common);
        if matches!(self.code, Code::Builtin(kernels) if !kernels.dtypes.contains(&dtype)) {
            let (name, parameters) = (self.name, self.parameters.join("` and `"));
            return Err(Error::DType(format!(
                "{name} is not defined for {dtype}, as in NumPy; convert `{parameters}` to a numeric dtype"
            )));
        }
        // The shape may be too big, and a scalar out of range, even if there is nothing to do.
        Layout::contiguous(&shape, dtype.size())?;
        for operand in operands {
            constant(operand, dtype)?;
        }
        Ok(Map { operation: self, operands, shape, dtype })
    }

    #[cold]
    fn mismatch(&self, operands: [Operand<'_>; N]) -> Error {
        let shapes: [_; N] = from_fn(|i| {
            format!("`{}` has shape {}", self.parameters[i], Tuple(operands[i].shape()))
        });
        Error::Shape(format!(
            "{}: {}, which could not be broadcast together",
            self.name,
            shapes.join(" and ")
        ))
    }
}

impl<const N: usize> Planned for Map<'_, N> {
    fn shape(&self) -> &[usize] {
        &self.shape
    }

    fn dtype(&self) -> DType {
        self.dtype
    }

    fn run(&self, stream: &Stream, out: &DynArray) -> Result<()> {
        let Elementwise { name, parameters, code, .. } = self.operation;
        for (parameter, operand) in parameters.iter().zip(self.operands) {
            operand
                .array()
                .map_or(Ok(()), |array| staging::check_device(stream, parameter, array))?;
        }
        let fits = shape::broadcasts_to(&self.shape, out.shape());
        staging::check_output(stream, name, (&self.shape, self.dtype), out, fits)?;
        let mapper = match code {
            Code::Builtin(kernels) => Mapper::builtin(kernels, self.dtype),
            Code::Closure(closure) => closure.mapper(self.dtype)?,
        };
        apply(stream, &mapper, self.operands, self.dtype, out)
    }
}

/// An operand as one value of `dtype`, if it is a scalar or a single element in host memory. It
/// then travels with the launch.
fn constant(operand: Operand<'_>, dtype: DType) -> Result<Option<u64>> {
    match operand {
        Operand::Scalar(scalar) => scalar.to_word(dtype).map(Some),
        Operand::Array(array) if array.is_host() && array.layout().len() == 1 => {
            Ok(Some(with_element!(array.dtype(), T => {
                // SAFETY: the array's only element, in host memory.
                scalar::convert(unsafe { (array.address() as *const T).read_unaligned() }, dtype)
            })))
        }
        Operand::Array(_) => Ok(None),
    }
}

/// Computes in `dtype`, with operands that broadcast to `out` and have been checked.
pub(super) fn apply<const N: usize>(
    stream: &Stream,
    mapper: &Mapper<N>,
    operands: [Operand<'_>; N],
    dtype: DType,
    out: &DynArray,
) -> Result<()> {
    if out.layout().is_empty() {
        return Ok(());
    }
    let mut constants = [0; N];
    let mut arrays: [Option<Cow<'_, DynArray>>; N] = from_fn(|_| None);
    for (i, operand) in operands.into_iter().enumerate() {
        match (constant(operand, dtype)?, operand.array()) {
            (None, Some(array)) => arrays[i] = Some(staging::input(stream, array)?),
            (word, _) => constants[i] = word.unwrap_or_default(),
        }
    }
    let overlaps = arrays.iter().flatten().any(|array| disturbs(out, array));
    let sources =
        from_fn(|i| arrays[i].as_deref().map_or(Source::Constant(constants[i]), Source::Array));
    staging::output(stream, out, dtype, overlaps, |out| backend::map(stream, mapper, sources, out))
}

/// Whether writing one element of `out` could change what `input` gives for another.
fn disturbs(out: &DynArray, input: &DynArray) -> bool {
    let is_same_place = || {
        let mut axes = out.layout().axes().enumerate();
        (out.address(), out.dtype().size()) == (input.address(), input.dtype().size())
            && axes.all(|(axis, (len, stride))| {
                len == 1 || stride == input.layout().broadcast_stride(axis, out.rank())
            })
    };
    out.may_overlap(input) && !is_same_place()
}
