//! Matrix products on tensor cores, by a whole warpgroup, straight from shared memory.
//!
//! Products run in the background. The order of calls is [`begin`], any number of [`multiply`] and
//! [`multiply_registers`], [`commit`], and [`wait`]; then [`settle`] before the sums are read.
//!
//! One product takes 64 rows of A and `N` columns of B, over 32 bytes of K. In warp `w` of the
//! warpgroup, with `g = lane / 4` and `q = lane % 4`, a lane holds:
//!
//! | Value | Row | Column | Bytes of K |
//! |---|---|---|---|
//! | `sums[i]`, for `i < N / 2` | `16 * w + g + 8 * (i / 2 % 2)` | `8 * (i / 4) + 2 * q + i % 2` | |
//! | `a[i]`, if A is in registers | `16 * w + g + 8 * (i % 2)` | | four from `4 * q + 16 * (i / 2)` |

#[cfg_attr(target_os = "cuda", path = "instructions.rs")]
#[cfg_attr(not(target_os = "cuda"), path = "simulated.rs")]
mod current;
mod descriptor;

pub use descriptor::Descriptor;
use ferrokern_abi::hopper::{Format, Left};

use crate::float::Half;
use crate::{Plain, bf16, f8e4m3, f8e5m2, f16};

mod sealed {
    pub trait Sealed {}
}

/// The type of an accumulator: `f32` or `i32`.
pub trait Sum: Plain + sealed::Sealed {}

impl sealed::Sealed for i32 {}
impl Sum for i32 {}
impl Sum for f32 {}

/// A type that `wgmma` multiplies: `f16`, `bf16`, `f8e4m3`, `f8e5m2`, `i8` or `f32`. An `f32` counts as a
/// tf32, which means that the low 13 bits of its mantissa are ignored. Sums of 8-bit floats keep only about 14
/// bits.
pub trait Factor: Plain + sealed::Sealed {
    /// The type of the accumulators.
    type Sum: Sum;
    #[doc(hidden)]
    const FORMAT: Format;
}

macro_rules! factors {
    ($($ty:ty: $format:ident into $sum:ty;)*) => {$(
        impl sealed::Sealed for $ty {}

        impl Factor for $ty {
            type Sum = $sum;
            const FORMAT: Format = Format::$format;
        }
    )*};
}

factors! {
    f16: F16 into f32;
    bf16: Bf16 into f32;
    f32: Tf32 into f32;
    i8: I8 into i32;
    f8e4m3: E4M3 into f32;
    f8e5m2: E5M2 into f32;
}

/// Starts `sums = a * b`, plus the old `sums` if `accumulate`. `N` is a multiple of 16, up to 256.
///
/// Only the first `N / 2` of `sums` are used. Code that is generic over `N` can therefore pass an
/// array of 128, whose unused part takes no registers.
///
/// # Safety
/// All of the warpgroup must make this call with the same descriptors, and after a [`begin`] that
/// follows its last [`wait`] and its last write to `sums`. Until a `wait` has covered this product,
/// the operands must stay as they are, and only other products of the same width may use `sums`.
///
/// # Panics
/// If `sums` is too short, or an operand whose type does not have 16 bits is MN-major.
#[inline(always)]
#[track_caller]
pub unsafe fn multiply<T: Factor, const N: usize, const A: bool, const B: bool>(
    sums: &mut [T::Sum],
    a: Descriptor<A>,
    b: Descriptor<B>,
    accumulate: bool,
) {
    // SAFETY: the caller guarantees a whole warpgroup, and operands that are left untouched.
    unsafe { start::<T, N, A, B>(sums, Left::Shared(a.0), b, accumulate) }
}

/// As [`multiply`], with A in registers. The pairs `sums[8 * j..][..8]` of an earlier product, once
/// rounded to 16 bits, are in order the four registers for step `j` of K.
///
/// # Safety
/// As for `multiply`. The [`begin`] must also follow the computation of `a`.
#[inline(always)]
#[track_caller]
pub unsafe fn multiply_registers<T: Factor, const N: usize, const B: bool>(
    sums: &mut [T::Sum],
    a: [u32; 4],
    b: Descriptor<B>,
    accumulate: bool,
) {
    // SAFETY: the caller guarantees a whole warpgroup, and an operand that is left untouched.
    unsafe { start::<T, N, true, B>(sums, Left::Registers(a), b, accumulate) }
}

#[inline(always)]
#[track_caller]
unsafe fn start<T: Factor, const N: usize, const A: bool, const B: bool>(
    sums: &mut [T::Sum],
    a: Left,
    b: Descriptor<B>,
    accumulate: bool,
) {
    const { assert!(matches!(N, 16..=256) && N.is_multiple_of(16), "N is 16, 32, and so on to 256") };
    // These are not checked at compile time, which would refuse a branch that generic code never takes.
    assert!(size_of::<T>() == 2 || A && B, "only operands of 16-bit floats can be MN-major");
    assert!(sums.len() >= N / 2, "a product of N columns needs N / 2 accumulators");
    // SAFETY: there are enough accumulators, and the caller guarantees the rest.
    unsafe { current::multiply::<T, N, A, B>(sums.as_mut_ptr(), a, b.0, accumulate) }
}

/// Pins the accumulators `sums` to this point of the program, since the compiler does not know that
/// products run in the background. Call it after [`wait`] and before they are read. Before [`begin`],
/// it keeps writes to them from being moved behind that.
#[inline(always)]
#[cfg_attr(not(target_os = "cuda"), track_caller)]
pub fn settle<S: Sum>(sums: &mut [S]) {
    current::settle(sums);
}

/// The sums of a product of 16-bit floats as `[f32; N / 2]`, whose length gives the width. `N` is 64,
/// 128, 192 or 256.
pub trait Accumulator {
    /// Calls [`multiply`].
    ///
    /// # Safety
    /// As for that function.
    unsafe fn multiply<T: Half, const A: bool, const B: bool>(
        &mut self,
        a: Descriptor<A>,
        b: Descriptor<B>,
        accumulate: bool,
    );

    /// Calls [`settle`].
    fn settle(&mut self);
}

macro_rules! accumulators {
    ($($n:literal)*) => {$(
        impl Accumulator for [f32; $n / 2] {
            #[inline(always)]
            #[track_caller]
            unsafe fn multiply<T: Half, const A: bool, const B: bool>(
                &mut self,
                a: Descriptor<A>,
                b: Descriptor<B>,
                accumulate: bool,
            ) {
                // SAFETY: the caller guarantees a whole warpgroup, and operands left untouched.
                unsafe {
                    match T::IS_BF16 {
                        true => multiply::<bf16, $n, A, B>(self, a, b, accumulate),
                        false => multiply::<f16, $n, A, B>(self, a, b, accumulate),
                    }
                }
            }

            #[inline(always)]
            #[cfg_attr(not(target_os = "cuda"), track_caller)]
            fn settle(&mut self) {
                settle(self);
            }
        }
    )*};
}

accumulators!(64 128 192 256);

/// Opens a batch of products.
///
/// # Safety
/// All of the warpgroup must make this call.
#[inline(always)]
#[cfg_attr(not(target_os = "cuda"), track_caller)]
pub unsafe fn begin() {
    // SAFETY: the caller guarantees that the whole warpgroup makes this call.
    unsafe { instruction!(Begin => "wgmma.fence.sync.aligned;") }
}

/// Closes the batch.
///
/// # Safety
/// All of the warpgroup must make this call.
#[inline(always)]
#[cfg_attr(not(target_os = "cuda"), track_caller)]
pub unsafe fn commit() {
    // SAFETY: the caller guarantees that the whole warpgroup makes this call.
    unsafe { instruction!(Commit => "wgmma.commit_group.sync.aligned;") }
}

/// Waits until all but the last `PENDING` batches are done.
///
/// # Safety
/// All of the warpgroup must make this call.
#[inline(always)]
#[cfg_attr(not(target_os = "cuda"), track_caller)]
pub unsafe fn wait<const PENDING: u32>() {
    // SAFETY: the caller guarantees that the whole warpgroup makes this call.
    unsafe {
        instruction!(
            WaitForProducts { pending: PENDING } =>
            "wgmma.wait_group.sync.aligned {};", const PENDING
        )
    }
}
