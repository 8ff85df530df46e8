//! Operations on each element.

use std::array::from_fn;
use std::cmp::Ordering;

use ferrokern_gpu::element::Element;
use ferrokern_gpu::map::host::Instance;
use ferrokern_gpu::with_element;

use super::apply::{apply, constant};
use super::closure::{MapClosure, OPERANDS};
use super::{Operand, Planned, staging};
use crate::base::{DType, Error, Kind, Layout, PerAxis, Result, Scalar, Tuple, shape};
use crate::ops::backend::Mapper;
use crate::ops::plan::dtype::{Rule, is_half, promote, promote_scalar, refuse_float8};
use crate::runtime::{DynArray, Stream};

/// An operation on `N` elements, with NumPy's broadcasting and promotion.
pub struct Elementwise<'code, const N: usize> {
    name: &'static str,
    parameters: [&'static str; N],
    code: Code<'code, N>,
    rule: Rule,
}

enum Code<'a, const N: usize> {
    /// An instance for each dtype that the function is defined for.
    Builtin(&'static [Instance<N>]),
    Closure(&'a MapClosure),
}

macro_rules! functions {
    ($($_family:ident: [$_types:ident; $arity:literal; $_engines:ident] -> $_output:ident {$(
        $(#[doc = $doc:literal])+
        $name:ident, $_into:ident($($parameter:ident),*): $_dtypes:ident, $rule:ident = $_body:expr;
    )*})*) => {$($(
        $(#[doc = $doc])+
        #[allow(non_upper_case_globals)]
        pub const $name: Elementwise<'static, $arity> = Elementwise {
            name: stringify!($name),
            parameters: [$(stringify!($parameter)),*],
            code: Code::Builtin(ferrokern_gpu::map::host::$name),
            rule: Rule::$rule,
        };
    )*)*};
}

/// The built-in elementwise functions, under NumPy's names.
pub mod functions {
    use super::{Code, Elementwise, Rule};

    ferrokern_gpu::elementwise_table!(functions);

    /// Each element of `a` where the `condition` is true, and otherwise that of `b`.
    #[allow(non_upper_case_globals)]
    pub const r#where: Elementwise<'static, 3> = Elementwise {
        name: "where",
        parameters: ["condition", "a", "b"],
        code: Code::Builtin(ferrokern_gpu::map::host::SELECTION),
        rule: Rule::Choice,
    };
}

/// An [`Elementwise`] operation with its operands.
pub struct Map<'a, const N: usize> {
    operation: &'a Elementwise<'a, N>,
    operands: [Operand<'a>; N],
    shape: PerAxis<usize>,
    /// The dtype that it computes in.
    dtype: DType,
    code: Chosen<'a, N>,
    /// For a comparison, the order of its operands if that is the same for every element.
    order: Option<Ordering>,
}

enum Chosen<'a, const N: usize> {
    Builtin(Instance<N>),
    Closure(&'a MapClosure),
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
    pub fn plan<'a>(&'a self, mut operands: [Operand<'a>; N]) -> Result<Map<'a, N>> {
        for (name, operand) in self.parameters.iter().zip(operands) {
            operand
                .array()
                .map_or(Ok(()), |array| refuse_float8(self.name, name, array.dtype()))?;
        }
        let conditions = match self.rule {
            Rule::Truth => N,
            Rule::Choice => 1,
            _ => 0,
        };
        for operand in &mut operands[..conditions] {
            if let Operand::Scalar(number) = operand {
                *number = Scalar::Bool(number.is_true());
            }
        }
        let values = &operands[usize::from(matches!(self.rule, Rule::Choice))..];
        let arrays = values.iter().filter_map(|operand| operand.array());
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
        let is_exact = matches!(self.rule, Rule::Exact);
        let signed = is_exact.then(|| signed_beside_u64(operands)).flatten();
        let dtype = if signed.is_some() { DType::U64 } else { self.rule.apply(common) };
        let code = match self.code {
            Code::Closure(closure) => Chosen::Closure(closure),
            Code::Builtin(instances) => {
                let instance = instances.iter().find(|instance| instance.input == dtype);
                let instance = *instance.ok_or_else(|| self.undefined(dtype))?;
                Chosen::Builtin(signed.map_or(instance, |signed| instance.with_mixed_signs(signed)))
            }
        };
        if let ("pow", Kind::Signed, [_, Operand::Scalar(Scalar::Int(..0))]) =
            (self.name, dtype.kind(), &operands[..])
        {
            return Err(Error::Invalid(
                "pow: integers to negative integer powers are not allowed; convert `a` to a float"
                    .into(),
            ));
        }
        // The shape may be too big, and a scalar out of range, even if there is nothing to do.
        Layout::contiguous(&shape, dtype.size())?;
        let order = is_exact.then(|| constant_order(operands, dtype)).flatten();
        if order.is_none() {
            for operand in operands {
                constant(operand, dtype)?;
            }
        }
        Ok(Map { operation: self, operands, shape, dtype, code, order })
    }

    #[cold]
    fn undefined(&self, dtype: DType) -> Error {
        let (name, parameters) = (self.name, self.parameters.join("` and `"));
        let wanted = match dtype.kind() {
            Kind::Bool => "a numeric",
            Kind::Complex if !name.starts_with("bitwise") => "a real",
            _ => "an integer",
        };
        Error::DType(format!(
            "{name} is not defined for {dtype}; convert `{parameters}` to {wanted} dtype"
        ))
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

/// Fails unless `out` could be the output of an elementwise operation that gives `result`.
pub fn check_elementwise_output(stream: &Stream, result: &DynArray, out: &DynArray) -> Result<()> {
    let fits = shape::broadcasts_to(result.shape(), out.shape());
    staging::check_output(stream, "elementwise", (result.shape(), result.dtype()), out, fits)
}

/// The position of the signed array, if the other operand is an array of `uint64`. Their common dtype
/// is `float64`, which would round them.
fn signed_beside_u64<const N: usize>(operands: [Operand<'_>; N]) -> Option<usize> {
    let dtypes = operands.map(|operand| operand.array().map(DynArray::dtype));
    let is_signed = |dtype: &Option<DType>| dtype.is_some_and(|it| it.kind() == Kind::Signed);
    dtypes.iter().position(is_signed).filter(|_| dtypes.contains(&Some(DType::U64)))
}

/// The order of two operands, if one is an integer that `dtype` cannot hold. Such a number lies on
/// the same side of every element.
fn constant_order<const N: usize>(operands: [Operand<'_>; N], dtype: DType) -> Option<Ordering> {
    // Zero is a value of every dtype, so it can stand for any element.
    let numbers = operands.map(|operand| match operand {
        Operand::Scalar(number) => number,
        Operand::Array(_) => Scalar::Int(0),
    });
    if numbers.iter().all(|number| number.to_word(dtype).is_ok()) {
        return None;
    }
    match numbers[..] {
        [Scalar::Int(a), Scalar::Int(b)] => Some(a.cmp(&b)),
        [Scalar::Int(a), Scalar::Bool(_)] => Some(a.cmp(&0)),
        [Scalar::Bool(_), Scalar::Int(b)] => Some(0.cmp(&b)),
        // These have been rounded, so if they look equal their order is unknown.
        [Scalar::HugeInt(a), Scalar::HugeInt(b)] => Some(a.total_cmp(&b)).filter(|it| it.is_ne()),
        [Scalar::HugeInt(a), _] => Some(a.total_cmp(&0.0)),
        [_, Scalar::HugeInt(b)] => Some(0f64.total_cmp(&b)),
        _ => None,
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
        apply(stream, &closure.mapper(DType::F32)?, operands, out)
    }
}

impl<const N: usize> Planned for Map<'_, N> {
    fn shape(&self) -> &[usize] {
        &self.shape
    }

    fn dtype(&self) -> DType {
        match self.code {
            Chosen::Builtin(instance) => instance.output,
            Chosen::Closure(closure) => closure.result().unwrap_or(self.dtype),
        }
    }

    fn run(&self, stream: &Stream, out: &DynArray) -> Result<()> {
        let Elementwise { name, parameters, .. } = self.operation;
        for (parameter, operand) in parameters.iter().zip(self.operands) {
            operand
                .array()
                .map_or(Ok(()), |array| staging::check_operand(stream, parameter, array))?;
        }
        let fits = shape::broadcasts_to(&self.shape, out.shape());
        staging::check_output(stream, name, (&self.shape, self.dtype()), out, fits)?;
        let mapper = match &self.code {
            Chosen::Builtin(instance) => Mapper::builtin(instance),
            Chosen::Closure(closure)
                if is_half(self.dtype)
                    && closure.result().is_none()
                    && out.dtype() != self.dtype =>
            {
                return self.run_unrounded(stream, closure, out);
            }
            Chosen::Closure(closure) => closure.mapper(self.dtype)?,
        };
        if let (Rule::Choice, Operand::Array(condition)) = (self.operation.rule, self.operands[0])
            && condition.dtype() != DType::Bool
        {
            let (mask, mut operands) = (condition.copy_to(stream, DType::Bool)?, self.operands);
            operands[0] = Operand::Array(&mask);
            return apply(stream, &mapper, operands, out);
        }
        // Any two numbers in the same order give the same answer, and every dtype has 0 and 1.
        let operands = self.order.map_or(self.operands, |order| {
            let pair = [order.is_gt(), order.is_lt()];
            from_fn(|i| Operand::Scalar(Scalar::Bool(pair[i])))
        });
        apply(stream, &mapper, operands, out)
    }
}
