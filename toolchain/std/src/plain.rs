use core::panic::RefUnwindSafe;

use crate::{Complex, bf16, f8e4m3, f8e5m2, f16};

/// Plain old data: a type for which any bytes are a valid value. A struct can
/// [derive](derive@crate::Plain) it.
///
/// # Safety
/// Every bit pattern must be a valid value, and the type may hold no pointer or reference. A struct
/// that kernels write to arrays must also have no padding, since the host reads every byte.
pub unsafe trait Plain: Copy + Send + Sync + RefUnwindSafe + 'static {}

macro_rules! plain {
    ($($ty:ty),*) => {$(
        // SAFETY: every bit pattern is a number, or a NaN.
        unsafe impl Plain for $ty {}
    )*};
}

plain!(u8, u16, u32, u64, u128, usize, i8, i16, i32, i64, i128, isize);
plain!(f8e4m3, f8e5m2, f16, bf16, f32, f64);

// SAFETY: it is `repr(C)`, and consists of two `Plain` fields of one type.
unsafe impl<T: Plain> Plain for Complex<T> {}

// SAFETY: an array consists only of its elements, which are `Plain`.
unsafe impl<T: Plain, const N: usize> Plain for [T; N] {}

// SAFETY: a pair consists of its two `Plain` fields, and of padding that is never read.
unsafe impl<A: Plain, B: Plain> Plain for (A, B) {}
