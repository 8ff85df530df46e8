//! NumPy 2's rules for the dtype of a result.

use crate::base::{DType, Error, Kind, Result, Scalar};

/// Whether NumPy counts a cast as safe. That includes 64-bit integers to `float64`.
fn holds(wide: DType, narrow: DType) -> bool {
    let is_larger = wide.size() > narrow.size();
    match (narrow.kind(), wide.kind()) {
        (_, Kind::Complex) => holds(wide.real(), narrow.real()),
        (Kind::Complex, _) => false,
        _ if wide == narrow || narrow == DType::Bool || wide == DType::F64 => true,
        (from, to) => from <= to && is_larger,
    }
}

/// The smallest dtype that holds both.
pub fn promote(a: DType, b: DType) -> DType {
    let holds_both = |&wide: &DType| holds(wide, a) && holds(wide, b);
    if a == b { a } else { DType::ALL.iter().copied().find(holds_both).unwrap_or(DType::F64) }
}

/// The dtype of `dtype` combined with a scalar, which counts only if it is of a later kind.
pub fn promote_scalar(dtype: DType, scalar: Scalar) -> DType {
    match (scalar, dtype.kind()) {
        (Scalar::Complex(..), Kind::Float) => promote(dtype, DType::C64),
        (Scalar::Bool(_), _) | (_, Kind::Float | Kind::Complex) => dtype,
        (Scalar::Float(_) | Scalar::Complex(..), _) | (_, Kind::Bool) => scalar.dtype(),
        _ => dtype,
    }
}

/// Whether it is one of the 16-bit floats, which are computed as `float32`.
pub fn is_half(dtype: DType) -> bool {
    matches!(dtype, DType::F16 | DType::BF16)
}

/// The dtype in which to accumulate values of `dtype`, so that nothing is rounded or wrapped on its
/// way to `out` that `out` could have held.
pub fn accumulating(dtype: DType, out: DType) -> DType {
    match dtype.kind() {
        // Products and reductions of these are logical, whatever they are then stored as.
        Kind::Bool => dtype,
        // The low bits of an integer result do not depend on the high ones.
        _ if out.kind() < Kind::Float && out.size() <= dtype.size() => dtype,
        _ => promote(dtype, out.real()),
    }
}

/// NumPy's dtype for a sum or a product of `dtype`: integers have 64 bits.
pub fn of_total(dtype: DType) -> DType {
    match dtype.kind() {
        Kind::Bool | Kind::Signed => DType::I64,
        Kind::Unsigned => DType::U64,
        Kind::Float | Kind::Complex => dtype,
    }
}

/// How an operation gets from its operands' common dtype to the one it computes in.
#[derive(Clone, Copy)]
pub enum Rule {
    /// It is the same.
    Same,
    /// It is the same, but integers are compared by their values even if it cannot hold them both.
    /// This is only for comparisons.
    Exact,
    /// It is the same, but a number counts only as true or false.
    Truth,
    /// It is that of all operands but the first, which is a condition.
    Choice,
    /// `bool` becomes `int8`.
    Numeric,
    /// Integers become `float64`.
    Quotient,
    /// Integers become the smallest float that holds them.
    Float,
}

impl Rule {
    pub fn apply(self, common: DType) -> DType {
        match self {
            _ if common.kind() >= Kind::Float => common,
            Self::Same | Self::Exact | Self::Truth | Self::Choice => common,
            Self::Numeric if common == DType::Bool => DType::I8,
            Self::Numeric => common,
            Self::Quotient => DType::F64,
            Self::Float => promote(common, DType::F16),
        }
    }
}

/// The error for an `operation` whose operand `name` holds 8-bit floats.
#[cold]
pub fn float8_error(operation: &str, name: &str, dtype: DType) -> Error {
    Error::DType(format!(
        "{operation}: `{name}` is {dtype}, which has no arithmetic; convert it first, as with \
         `astype(\"float32\")`"
    ))
}

/// Refuses an operand of 8-bit floats, which arrays only store and convert.
pub fn refuse_float8(operation: &str, name: &str, dtype: DType) -> Result<()> {
    if dtype.is_float8() { Err(float8_error(operation, name, dtype)) } else { Ok(()) }
}

/// Refuses an operand that an `operation` cannot put in order.
pub fn refuse_unordered(operation: &str, name: &str, dtype: DType) -> Result<()> {
    if dtype.is_complex() {
        return Err(Error::DType(format!(
            "{operation}: `{name}` is {dtype}, and this needs real numbers"
        )));
    }
    refuse_float8(operation, name, dtype)
}

/// NumPy's `same_kind` rule, for writing a result to `out`.
pub fn check_output(operation: &str, result: DType, out: DType) -> Result<()> {
    if result.kind() <= out.kind() {
        return Ok(());
    }
    Err(Error::DType(format!(
        "{operation}: cannot cast the {result} result to `out`, which is {out}, under the rule \
         'same_kind'"
    )))
}
