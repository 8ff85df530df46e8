//! Operations on each element.

use std::array::from_fn;

use ferrokern_gpu::element::Element;
use ferrokern_gpu::map::ops::{self, Kernels};
use ferrokern_gpu::with_element;

use super::apply::{apply, constant};
use super::closure::{MapClosure, OPERANDS};
use super::{Operand, Planned, staging};
use crate::base::{DType, Error, Layout, PerAxis, Result, Scalar, Tuple, shape};
use crate::ops::backend::Mapper;
use crate::ops::plan::dtype::{Rule, is_half, promote, promote_scalar};
use crate::runtime::{DynArray, Stream};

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

    /// NumPy's name for it, or `elementwise` for a closure.
    pub fn name(&self) -> &'static str {
        self.name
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
                Operand::Array(array) if shape.is_empty() => shape.extend_from_slice(array.shape()),
                Operand::Array(array) if shape[..] == *array.shape() => {}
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

impl<const N: usize> Map<'_, N> {
    /// A closure sees 16-bit floats as `f32`, so only the conversion to `out` need round its result.
    fn run_unrounded(&self, stream: &Stream, closure: &MapClosure, out: &DynArray) -> Result<()> {
        let mut operands = self.operands;
        // A number takes the arrays' dtype all the same.
        for operand in &mut operands {
            if let Operand::Scalar(scalar) = operand {
                let word = scalar.to_word(self.dtype)?;
                *scalar = Scalar::Float(with_element!(self.dtype, T => T::from_word(word).cast()));
            }
        }
        apply(stream, &closure.mapper(DType::F32)?, operands, DType::F32, out)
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
                .map_or(Ok(()), |array| staging::check_operand(stream, parameter, array))?;
        }
        let fits = shape::broadcasts_to(&self.shape, out.shape());
        staging::check_output(stream, name, (&self.shape, self.dtype), out, fits)?;
        let mapper = match code {
            Code::Builtin(kernels) => Mapper::builtin(kernels, self.dtype),
            Code::Closure(closure) if is_half(self.dtype) && out.dtype() != self.dtype => {
                return self.run_unrounded(stream, closure, out);
            }
            Code::Closure(closure) => closure.mapper(self.dtype)?,
        };
        apply(stream, &mapper, self.operands, self.dtype, out)
    }
}
