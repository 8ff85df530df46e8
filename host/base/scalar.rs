//! Scalar operands, and their conversion to a dtype.

use ferrokern_gpu::element::{Complex64, Element, Word};
use ferrokern_gpu::with_element;

use crate::base::error::{Error, Result};
use crate::base::{DType, Kind};

/// A number without a dtype of its own, like Python's. Combined with an array it takes the array's
/// dtype, unless that is of an earlier kind in the order bool, integer, float, complex.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scalar {
    /// True or false.
    Bool(bool),
    /// An integer.
    Int(i128),
    /// An integer beyond 128 bits, rounded. Only a float dtype can take it.
    HugeInt(f64),
    /// A float.
    Float(f64),
    /// A real part and an imaginary part.
    Complex(f64, f64),
}

impl Scalar {
    /// The dtype that it has by itself.
    pub fn dtype(self) -> DType {
        match self {
            Self::Bool(_) => DType::Bool,
            Self::Int(_) | Self::HugeInt(_) => DType::I64,
            Self::Float(_) => DType::F64,
            Self::Complex(..) => DType::C128,
        }
    }

    /// Whether it is anything but zero.
    pub(crate) fn is_true(self) -> bool {
        self.to_word(DType::Bool).is_ok_and(|word| word != 0)
    }

    /// Its bits as an element of `dtype`. An integer dtype must be able to hold it.
    pub(crate) fn to_word(self, dtype: DType) -> Result<Word> {
        let is_integer = matches!(dtype.kind(), Kind::Signed | Kind::Unsigned);
        let bits = 8 * dtype.size() as u32;
        let lowest = if dtype.kind() == Kind::Signed { -(1i128 << (bits - 1)) } else { 0 };
        let holds = |value: i128| (lowest..lowest + (1 << bits)).contains(&value);
        let overflow = |value: &dyn std::fmt::Debug| {
            Err(Error::Overflow(format!("the number {value:?} is out of bounds for {dtype}")))
        };
        match self {
            Self::Bool(value) => Ok(convert(u64::from(value), dtype)),
            Self::Complex(re, im) if dtype.is_complex() || dtype == DType::Bool => {
                Ok(convert(Complex64::new(re, im), dtype))
            }
            Self::Complex(..) => {
                Err(Error::DType(format!("cannot convert a complex number to {dtype}")))
            }
            Self::Int(value) if dtype.real() == DType::F64 => Ok(convert(value as f64, dtype)),
            Self::Int(value) if !is_integer => Ok(convert(rounded_to_odd(value), dtype)),
            Self::Int(value) if holds(value) => Ok(convert(value as u64, dtype)),
            Self::Int(value) => overflow(&value),
            Self::HugeInt(value) | Self::Float(value) if !is_integer => Ok(convert(value, dtype)),
            Self::Float(value) if value.is_nan() => {
                Err(Error::Invalid(format!("cannot convert NaN to {dtype}")))
            }
            Self::Float(value) if holds(value as i128) => Ok(convert(value, dtype)),
            Self::HugeInt(value) | Self::Float(value) => overflow(&value),
        }
    }

    /// As [`Self::to_word`], but it also fails where a finite number would round to infinity, or to the NaN
    /// that `float8_e4m3fn` has in its place.
    pub(crate) fn to_word_in_range(self, dtype: DType) -> Result<Word> {
        let word = self.to_word(dtype)?;
        let number = match self {
            Self::Bool(_) | Self::Complex(..) => return Ok(word),
            Self::Int(value) => value as f64,
            Self::HugeInt(value) | Self::Float(value) => value,
        };
        let is_infinite =
            dtype.kind() == Kind::Float && word == convert(f64::INFINITY.copysign(number), dtype);
        if is_infinite && number.is_finite() {
            return Err(Error::Overflow(format!(
                "the number {number:?} is out of bounds for {dtype}"
            )));
        }
        Ok(word)
    }
}

/// Converts `value` to `f64` by rounding to odd, which avoids double rounding when the result is
/// narrowed again. The bits that do not fit are dropped, and the last bit is set if any of them
/// was.
fn rounded_to_odd(value: i128) -> f64 {
    let lost =
        (u128::MAX >> f64::MANTISSA_DIGITS >> (value.unsigned_abs() | 1).leading_zeros()) as i128;
    let last_bit = if value & lost == 0 { 0 } else { lost + 1 };
    (value & !lost | last_bit) as f64
}

/// The bits of `value` once it is cast to `dtype`.
pub(crate) fn convert(value: impl Element, dtype: DType) -> Word {
    with_element!(dtype, T => value.cast::<T>().to_word())
}
