//! The arguments of a launcher, on their way to the launch.

use ferrokern_std::Item;
use smallvec::SmallVec;

use super::KernelStruct;
use crate::base::Result;
use crate::kernel::Argument;
use crate::kernel::launch::Value;
use crate::runtime::{DynArray, Stream};
use crate::typed::access::Writable;
use crate::typed::array::Array;

/// One argument.
pub enum Passed<'a> {
    /// By value.
    Value(Value),
    /// By value, as bytes that the launch must check.
    Bytes(SmallVec<[u8; 32]>),
    /// By its address.
    Array(&'a DynArray),
    /// No array, for an `Option` or a raw pointer.
    Null,
}

/// An array of any type. Launchers take an optional array as a trait object, because with a generic
/// parameter in its place, a plain `None` would need a type annotation.
pub trait AnyArray: sealed::Sealed {}

/// An `Array<T>` or a view of one.
pub trait ArrayOf<T>: AnyArray {}

/// An `Array<T>` or a view that can write one.
pub trait WritableArrayOf<T>: AnyArray {}

impl<T, A> AnyArray for Array<T, A> {}
impl<T, A> ArrayOf<T> for Array<T, A> {}
impl<T, A: Writable> WritableArrayOf<T> for Array<T, A> {}

mod sealed {
    use super::{Array, DynArray};

    pub trait Sealed {
        fn untyped(&self) -> &DynArray;
    }

    impl<T, A> Sealed for Array<T, A> {
        fn untyped(&self) -> &DynArray {
            &self.untyped
        }
    }
}

impl<'a> Passed<'a> {
    /// A number, a struct that derives `Plain`, an array of those, or bytes.
    pub fn value<T>(value: T) -> Self {
        Self::Value(Value::of(&value))
    }

    /// `SIZE` is that of the kernel's own type.
    pub fn structure<T: KernelStruct, const SIZE: usize>(value: T) -> Self {
        const { assert!(size_of::<T>() == SIZE, "a kernel's struct of this name has another size") };
        Self::value(value)
    }

    /// Any array.
    pub fn array<T, A>(array: &'a Array<T, A>) -> Self {
        Self::Array(&array.untyped)
    }

    /// An array for a raw pointer.
    pub fn pointer<T, A>(array: &'a Array<T, A>) -> Self {
        array.untyped.owner::<Null>().map_or(Self::array(array), |Null| Self::Null)
    }

    /// An array, or none.
    pub fn optional(array: Option<&'a (impl AnyArray + ?Sized)>) -> Self {
        array.map_or(Self::Null, |array| Self::Array(array.untyped()))
    }

    pub(super) fn argument(&self) -> Argument<'_> {
        match self {
            Self::Value(value) => Argument::Typed(value),
            Self::Bytes(bytes) => Argument::Bytes(bytes),
            Self::Array(array) => Argument::Array(array),
            Self::Null => Argument::Null,
        }
    }
}

/// The owner of the memory of a null array, by which a launcher recognises one.
struct Null;

impl<T: Item> Array<T> {
    /// An array without items, which a kernel's `*const T` or `*mut T` gets as a null pointer.
    pub fn null(stream: &Stream) -> Result<Self> {
        // SAFETY: it has no items.
        unsafe { Self::borrowed(stream, 0, &[0], Null) }
    }
}
