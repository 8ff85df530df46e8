use crate::{bf16, f16};

/// Data that is nothing but its bytes.
///
/// # Safety
/// Every bit pattern must be a valid value, and the type may hold no pointer or reference. A struct
/// that kernels write to arrays must also have no padding, since the host reads every byte.
pub unsafe trait Plain: Copy + Send + Sync + 'static {}

macro_rules! plain {
    ($($ty:ty),*) => {$(
        // SAFETY: every bit pattern is a number, or a NaN.
        unsafe impl Plain for $ty {}
    )*};
}

plain!(u8, u16, u32, u64, u128, usize, i8, i16, i32, i64, i128, isize, f16, bf16, f32, f64);

// SAFETY: an array is its elements and nothing else.
unsafe impl<T: Plain, const N: usize> Plain for [T; N] {}

// SAFETY: a pair is its two fields, and padding that is never read.
unsafe impl<A: Plain, B: Plain> Plain for (A, B) {}
