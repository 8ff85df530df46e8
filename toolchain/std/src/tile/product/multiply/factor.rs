//! The types whose tiles can be multiplied, and the instructions that each has.

use core::array::from_fn;
use core::mem::transmute_copy;

use crate::ampere::mma;
use crate::entry::unrolled;
use crate::hopper::wgmma;
use crate::{Float, Float8, Plain, bf16, f8e4m3, f8e5m2, f16, platform};

/// A type whose tiles can be multiplied.
///
/// | Factor | Sum | Instructions |
/// |---|---|---|
/// | `f16`, `bf16` | `f32` | tensor cores |
/// | `f8e4m3`, `f8e5m2` | `f32` | tensor cores. Hopper is fastest with `a.times(&b.transpose())`, whose sums keep only about 14 bits; see [`add_product_promoted`](super::Matrix::add_product_promoted) |
/// | `i8` | `i32`, which wraps | tensor cores. Hopper is fastest with `a.times(&b.transpose())` |
/// | `f64` | `f64` | tensor cores |
/// | `f32` | `f32` | fused multiply-adds, since tensor cores would drop 13 bits of each factor |
///
/// Before sm_80, all of them use fused multiply-adds.
pub trait Factor: Instructions<Total = Self::Sum> {
    /// The type of a product's items.
    type Sum: Plain;
}

/// The products that `wgmma` can compute.
#[derive(Clone, Copy)]
pub enum Wgmma {
    None,
    /// Only those whose operands are stored with their rows along K. One in registers counts as such.
    KMajor,
    All,
}

impl Wgmma {
    pub const fn takes(self, is_k_major: bool) -> bool {
        matches!((self, is_k_major), (Self::All, _) | (Self::KMajor, true))
    }
}

pub trait Instructions: Plain {
    type Total: Plain;
    /// The type as `wgmma` knows it, if it has any products of this one.
    type Wide: wgmma::Factor;
    /// One register of an operand of `mma.sync`.
    type Word: Plain;

    const ZERO: Self::Total;
    const WGMMA: Wgmma;
    /// The items in a word.
    const LANES: usize = size_of::<Self::Word>() / size_of::<Self>();
    /// The items of K that one instruction takes.
    const DEPTH: usize = 8 * Self::LANES;

    fn to_total(self) -> Self::Total;

    fn mul_add(a: Self::Total, b: Self::Total, sum: Self::Total) -> Self::Total;

    /// # Safety
    /// As for [`mma::Factor::multiply`].
    unsafe fn mma(sums: &mut [Self::Total; 4], a: [Self::Word; 4], b: [Self::Word; 2]);

    /// The word that has `item(0)` and those after it.
    #[inline(always)]
    fn word(item: impl Fn(usize) -> Self) -> Self::Word {
        let items: [Self; 4] = from_fn(|lane| item(lane % Self::LANES));
        // SAFETY: a word has at most four items, and any bytes are a valid one.
        unsafe { transmute_copy(&items) }
    }
}

macro_rules! factors {
    ($($ty:ty => $sum:ty, $word:ty, $wide:ty, $wgmma:ident, $widen:expr, $mul_add:expr, $mma:expr;)*) => {$(
        impl Factor for $ty {
            type Sum = $sum;
        }

        impl Instructions for $ty {
            type Total = $sum;
            type Wide = $wide;
            type Word = $word;

            const ZERO: $sum = 0 as $sum;
            const WGMMA: Wgmma = Wgmma::$wgmma;

            #[inline(always)]
            fn to_total(self) -> $sum {
                $widen(self)
            }

            #[inline(always)]
            fn mul_add(a: $sum, b: $sum, sum: $sum) -> $sum {
                $mul_add(a, b, sum)
            }

            #[inline(always)]
            unsafe fn mma(sums: &mut [$sum; 4], a: [$word; 4], b: [$word; 2]) {
                // SAFETY: the caller guarantees that all 32 lanes of the warp make this call.
                unsafe { $mma(sums, a, b) }
            }
        }
    )*};
}

#[inline(always)]
fn wrapping_mul_add(a: i32, b: i32, sum: i32) -> i32 {
    sum.wrapping_add(a.wrapping_mul(b))
}

/// Multiplies words of four 8-bit floats as two products of `f16`, which holds each of them exactly. The
/// compiler converts a word only once, however many products it is in.
///
/// # Safety
/// As for [`mma::Factor::multiply`].
#[inline(always)]
unsafe fn multiply_float8<T: Float8>(sums: &mut [f32; 4], a: [u32; 4], b: [u32; 2]) {
    let widen =
        |word: u32| [word as u16, (word >> 16) as u16].map(platform::float8_pair_to_f16::<T>);
    for half in unrolled(0..2) {
        let (upper, lower) = (widen(a[2 * half]), widen(a[2 * half + 1]));
        let left = [upper[0], lower[0], upper[1], lower[1]];
        // SAFETY: the caller guarantees that all 32 lanes of the warp make this call.
        unsafe { <f16 as mma::Factor>::multiply(sums, left, widen(b[half])) }
    }
}

factors! {
    f16 => f32, u32, f16, All, Float::widen, platform::fmaf32, <f16 as mma::Factor>::multiply;
    bf16 => f32, u32, bf16, All, Float::widen, platform::fmaf32, <bf16 as mma::Factor>::multiply;
    f8e4m3 => f32, u32, f8e4m3, KMajor, Float::widen, platform::fmaf32, multiply_float8::<f8e4m3>;
    f8e5m2 => f32, u32, f8e5m2, KMajor, Float::widen, platform::fmaf32, multiply_float8::<f8e5m2>;
    i8 => i32, u32, i8, KMajor, i32::from, wrapping_mul_add, mma::multiply_i8;
    f32 => f32, u32, f32, None, Float::widen, platform::fmaf32, mma::multiply_tf32;
    f64 => f64, f64, f32, None, Float::widen, platform::fmaf64, <f64 as mma::Factor>::multiply;
}
