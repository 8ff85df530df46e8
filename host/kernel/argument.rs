//! What a caller passes to a kernel.

use std::mem::MaybeUninit;

use super::{Parameter, arrays};
use crate::base::{DType, Kind, Scalar, Tuple};
use crate::kernel::launch::Value;
use crate::runtime::DynArray;

/// What is passed for one of a kernel's parameters.
#[derive(Clone, Copy, Debug)]
pub enum Argument<'a> {
    /// For a slice, an output, a tensor map, a reference or a pointer; or a host array, for an array by value.
    Array(&'a DynArray),
    /// For a number.
    Scalar(Scalar),
    /// For a struct, an array or a 128-bit integer by value.
    Bytes(&'a [u8]),
    /// For anything by value, from a launcher whose types have been checked.
    Typed(&'a Value),
    /// For a struct by value that has raw pointers in it.
    Job(&'a Job<'a>),
    /// For a raw pointer, or an `Option` of a slice, a `View` or a tensor map.
    Null,
}

/// A struct with raw pointers, and the arrays that they point into. The launch is ordered behind
/// other work on those arrays, as it is for arrays that are arguments themselves.
#[derive(Debug)]
pub struct Job<'a> {
    /// Those of its padding are uninitialised.
    pub(super) bytes: &'a [MaybeUninit<u8>],
    pub(super) reads: &'a [&'a DynArray],
    pub(super) writes: &'a [&'a DynArray],
}

impl<'a> Job<'a> {
    /// `value`, through whose pointers a kernel `reads` and `writes` those arrays.
    pub(crate) fn new<T>(
        value: &'a T,
        reads: &'a [&'a DynArray],
        writes: &'a [&'a DynArray],
    ) -> Self {
        let first = std::ptr::from_ref(value).cast();
        // SAFETY: `value` is borrowed for as long as its bytes, and no job has interior mutability.
        let bytes = unsafe { std::slice::from_raw_parts(first, size_of::<T>()) };
        Self { bytes, reads, writes }
    }
}

impl Argument<'_> {
    /// Whether its dtype or kind suits `parameter`. This chooses among a generic kernel's instances.
    pub fn could_be(&self, parameter: &Parameter) -> bool {
        let kind =
            |dtype: DType| if dtype.kind() == Kind::Unsigned { Kind::Signed } else { dtype.kind() };
        match (self, parameter.element.dtype()) {
            (Self::Array(array), _) => arrays::item_axis(parameter, array).is_some(),
            (Self::Scalar(scalar), Some(dtype)) => kind(scalar.dtype()) <= kind(dtype),
            (Self::Bytes(bytes), _) => bytes.len() == parameter.size,
            _ => true,
        }
    }
}

impl std::fmt::Display for Argument<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Array(array) => {
                write!(f, "an array of {} with shape {}", array.dtype(), Tuple(array.shape()))
            }
            Self::Scalar(Scalar::Bool(_)) => f.write_str("a bool"),
            Self::Scalar(Scalar::Int(_) | Scalar::HugeInt(_)) => f.write_str("an int"),
            Self::Scalar(Scalar::Float(_)) => f.write_str("a float"),
            Self::Scalar(Scalar::Complex(..)) => f.write_str("a complex number"),
            Self::Bytes(bytes) => write!(f, "{} bytes", bytes.len()),
            Self::Typed(value) => write!(f, "a value of {} bytes", value.size()),
            Self::Job(job) => write!(f, "a value of {} bytes", job.bytes.len()),
            Self::Null => f.write_str("None"),
        }
    }
}
