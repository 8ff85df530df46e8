//! Warp-level matrix products on tensor cores (`mma.sync`), with the operands in registers.
//!
//! Operands are counted in *words*. A word is two 16-bit floats or four `i8` that are adjacent along
//! K, or one `f32` or `f64`. A product takes 16 rows of A and 8 columns of B, over 8 words of K. With
//! `g = lane / 4` and `q = lane % 4`, a lane's fragments hold:
//!
//! | Value | Row | Column | Word of K |
//! |---|---|---|---|
//! | `a[i]` | `g + 8 * (i % 2)` | | `q + 4 * (i / 2)` |
//! | `b[i]` | | `g` | `q + 4 * i` |
//! | `sums[i]` | `g + 8 * (i / 2)` | `2 * q + i % 2` | |

use super::current;
use crate::{Float, Plain, bf16, f16};

/// A type that tensor cores multiply.
pub trait Factor: Float {
    /// `u32` for two 16-bit floats, or `f64`.
    type Word: Plain;

    /// Adds `a * b` to `sums`.
    ///
    /// In a kernel with `min_arch = "sm_90"`, an `f64` product uses Hopper's larger and faster
    /// instruction.
    ///
    /// # Safety
    /// All 32 lanes of the warp must make this call.
    unsafe fn multiply(sums: &mut [Self::Accumulator; 4], a: [Self::Word; 4], b: [Self::Word; 2]);
}

macro_rules! factors {
    ($($ty:ty: $word:ty = $multiply:expr;)*) => {$(
        impl Factor for $ty {
            type Word = $word;

            #[inline(always)]
            unsafe fn multiply(sums: &mut [Self::Accumulator; 4], a: [$word; 4], b: [$word; 2]) {
                // SAFETY: the caller guarantees that all 32 lanes of the warp make this call.
                unsafe { $multiply(sums, a, b) }
            }
        }
    )*};
}

factors! {
    f16: u32 = current::multiply_halves::<f16>;
    bf16: u32 = current::multiply_halves::<bf16>;
    f64: f64 = current::multiply_doubles;
}

/// Adds `a * b` to `sums`, for words that are the bits of one `f32`. Each counts as a tf32, which
/// means that the low 13 bits of its mantissa are ignored.
///
/// # Safety
/// All 32 lanes of the warp must make this call.
#[inline(always)]
pub unsafe fn multiply_tf32(sums: &mut [f32; 4], a: [u32; 4], b: [u32; 2]) {
    // SAFETY: the caller guarantees that all 32 lanes of the warp make this call.
    unsafe { current::multiply_tf32(sums, a, b) }
}

/// Adds `a * b` to `sums`, for words of four `i8`. The sums wrap.
///
/// # Safety
/// All 32 lanes of the warp must make this call.
#[inline(always)]
pub unsafe fn multiply_i8(sums: &mut [i32; 4], a: [u32; 4], b: [u32; 2]) {
    // SAFETY: the caller guarantees that all 32 lanes of the warp make this call.
    unsafe { current::multiply_i8(sums, a, b) }
}

/// Reads four 8 x 8 matrices of 16-bit values from shared memory (`ldmatrix`). Word `i` of lane `l`
/// is row `l / 4` of matrix `i`, at column `2 * (l % 4)` and the next. With `TRANSPOSE`, each
/// matrix is transposed as it is read.
///
/// # Safety
/// All 32 lanes of the warp must make this call. Lane `l` passes the address of row `l % 8` of
/// matrix `l / 8`, which must be 16 aligned bytes of shared memory.
#[inline(always)]
#[cfg_attr(not(target_os = "cuda"), track_caller)]
pub unsafe fn load_matrices<const TRANSPOSE: bool>(row: *const u8) -> [u32; 4] {
    // SAFETY: the caller guarantees that all 32 lanes are here, each with 16 aligned bytes of
    // shared memory.
    unsafe { current::load_matrices::<TRANSPOSE>(row) }
}
