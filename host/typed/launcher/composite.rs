//! Passes `Option`s and tuples by value.
//!
//! Rust does not fix their layout, and the host's compiler may not be the kernels'. So a launcher writes
//! each part to the offset that the kernel's signature gives.

use ferrokern_std::Item;
use smallvec::SmallVec;

use super::Passed;

/// A `T`, or the `SIZE` bytes that the kernel has for one.
#[diagnostic::on_unimplemented(message = "the kernel takes `{T}`, but this is `{Self}`")]
pub trait ValueOrBytes<T, const SIZE: usize> {
    /// `encode` writes the parts of a `T` to bytes that start as zeros.
    fn passed(self, encode: impl FnOnce(T, &mut [u8])) -> Passed<'static>;
}

/// An `Option` or a tuple. The bound tells those from bytes.
pub trait Composite {}

impl<T> Composite for Option<T> {}

macro_rules! tuples {
    () => {};
    ($first:ident $($rest:ident)*) => {
        impl<$first, $($rest),*> Composite for ($first, $($rest,)*) {}
        tuples!($($rest)*);
    };
}

tuples!(A B C D E F G H I J K L);

impl<T: Composite, const SIZE: usize> ValueOrBytes<T, SIZE> for T {
    fn passed(self, encode: impl FnOnce(T, &mut [u8])) -> Passed<'static> {
        let mut bytes = SmallVec::from_elem(0, SIZE);
        encode(self, &mut bytes);
        Passed::Bytes(bytes)
    }
}

#[diagnostic::do_not_recommend]
impl<T: Composite, const SIZE: usize> ValueOrBytes<T, SIZE> for [u8; SIZE] {
    fn passed(self, _: impl FnOnce(T, &mut [u8])) -> Passed<'static> {
        Passed::Bytes(self[..].into())
    }
}

/// Writes `value` to the start of `bytes`.
pub fn encode<T: Item>(value: T, bytes: &mut [u8]) {
    // SAFETY: the slice has room for a `T`. An item has no padding, so the bytes stay initialised.
    unsafe { bytes[..size_of::<T>()].as_mut_ptr().cast::<T>().write_unaligned(value) }
}
