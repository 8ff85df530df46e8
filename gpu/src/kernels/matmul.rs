//! The kernels of matrix products. `A_ALONG_K` and `B_ALONG_K` say whether K is that operand's
//! contiguous axis.

use ferrokern_std::ampere::mma::Factor as MmaFactor;
use ferrokern_std::prelude::*;

use crate::THREADS;
use crate::element::{Bool, Element};
use crate::matmul::{Factor, direct, mma, planes, splits, tiled, vector};

/// # Safety
/// As for [`direct::run`].
#[kernel(T = [Bool, i8, i16, i32, i64, f16, bf16, f32, f64], block = THREADS)]
pub unsafe fn matmul_direct<T: Factor>(job: Constant<direct::Job>) {
    // SAFETY: the caller guarantees the job and the grid.
    unsafe { direct::run::<T>(&job) }
}

/// # Safety
/// As for [`vector::run`].
#[kernel(
    ALONG_K = [false, true],
    T = [Bool, i8, i16, i32, i64, f16, bf16, f32, f64],
    block = THREADS,
    shared_bytes = vector::shared_bytes::<T>(),
    min_blocks = vector::resident_blocks(size_of::<T>()),
)]
pub unsafe fn matmul_vector<const ALONG_K: bool, T: Factor>(job: Constant<vector::Job>) {
    // SAFETY: the caller guarantees the job and the grid.
    unsafe { vector::run::<ALONG_K, T>(&job) }
}

// Each size has its own list of types, so each is a function of its own.
macro_rules! tiled_kernels {
    ($($kernel:ident: $size:ident, min_blocks = $blocks:literal, $types:tt;)*) => {$(
        /// # Safety
        /// As for [`tiled::run`].
        #[kernel(
            T = $types,
            block = THREADS,
            shared_bytes = <tiled::$size as tiled::Shape>::TILE.shared_bytes::<T>(),
            min_blocks = $blocks,
        )]
        pub unsafe fn $kernel<T: Factor>(job: Constant<tiled::Job>) {
            const PATCHES: [usize; 2] = <tiled::$size as tiled::Shape>::PATCHES;
            // SAFETY: the caller guarantees the job and the grid.
            unsafe { tiled::run::<T, tiled::$size, { PATCHES[0] }, { PATCHES[1] }>(&job) }
        }
    )*};
}

tiled_kernels! {
    matmul_tiled_large: Large, min_blocks = 1, [i32, f16, bf16, f32];
    matmul_tiled_medium: Medium, min_blocks = 1, [Bool, i8, i16, i32, f16, bf16, f32, f64];
    matmul_tiled_small: Small, min_blocks = 1, [Bool, i8, i16, i32, i64, f16, bf16, f32, f64];
    matmul_tiled_wide: Wide, min_blocks = 2, [i32, f32];
    matmul_tiled_flat: Flat, min_blocks = 2, [f32];
    matmul_tiled_tall: Tall, min_blocks = 2, [i32, f32];
}

/// # Safety
/// As for [`splits::run`].
#[kernel(T = [Bool, i8, i16, i32, i64, f16, bf16, f32, f64], block = THREADS)]
pub unsafe fn matmul_sum_splits<T: Factor>(job: Constant<splits::Job>) {
    // SAFETY: the caller guarantees the job and the grid.
    unsafe { splits::run::<T>(&job) }
}

/// # Safety
/// As for [`mma::run_half`].
#[kernel(
    Size = [mma::Large, mma::Medium, mma::Small],
    A_ALONG_K = [false, true],
    B_ALONG_K = [false, true],
    T = [f16, bf16],
    min_arch = "sm_80",
    block = <Size as mma::Shape>::TILE.threads(),
    shared_bytes = <Size as mma::Shape>::TILE.shared_bytes(),
    min_blocks = 1,
)]
pub unsafe fn matmul_mma<Size: mma::Shape, const A_ALONG_K: bool, const B_ALONG_K: bool, T>(
    job: Constant<mma::Job>,
) where
    T: Element + MmaFactor<Word = u32, Accumulator = f32>,
{
    // SAFETY: the caller guarantees the job and the grid.
    unsafe { mma::run_half::<Size, A_ALONG_K, B_ALONG_K, T>(&job) }
}

/// # Safety
/// As for [`mma::run_double`].
#[kernel(
    Size = [mma::Small, mma::Tiny],
    min_arch = "sm_80",
    block = <Size as mma::Shape>::TILE.threads(),
    shared_bytes = <Size as mma::Shape>::TILE.shared_bytes(),
    min_blocks = 1,
)]
pub unsafe fn matmul_mma_f64<Size: mma::Shape>(job: Constant<mma::Job>) {
    // SAFETY: the caller guarantees the job and the grid.
    unsafe { mma::run_double::<Size>(&job) }
}

/// `matmul_mma_f64`, with Hopper's larger instruction.
///
/// # Safety
/// As for [`mma::run_double`].
#[kernel(
    Size = [mma::Small, mma::Tiny],
    min_arch = "sm_90",
    block = <Size as mma::Shape>::TILE.threads(),
    shared_bytes = <Size as mma::Shape>::TILE.shared_bytes(),
    min_blocks = 1,
)]
pub unsafe fn matmul_mma_f64_sm90<Size: mma::Shape>(job: Constant<mma::Job>) {
    // SAFETY: the caller guarantees the job and the grid.
    unsafe { mma::run_double::<Size>(&job) }
}

/// # Safety
/// As for [`planes::run`].
#[kernel(min_arch = "sm_80", block = THREADS)]
pub unsafe fn matmul_split_planes(jobs: Constant<[planes::Job; 2]>) {
    // SAFETY: the caller guarantees the jobs and the grid.
    unsafe { planes::run(&jobs) }
}

list_kernels! {
    MATMUL_DIRECT_KERNEL,
    MATMUL_VECTOR_KERNEL,
    MATMUL_TILED_LARGE_KERNEL,
    MATMUL_TILED_MEDIUM_KERNEL,
    MATMUL_TILED_SMALL_KERNEL,
    MATMUL_TILED_WIDE_KERNEL,
    MATMUL_TILED_FLAT_KERNEL,
    MATMUL_TILED_TALL_KERNEL,
    MATMUL_SUM_SPLITS_KERNEL,
    MATMUL_MMA_KERNEL,
    MATMUL_MMA_F64_KERNEL,
    MATMUL_MMA_F64_SM90_KERNEL,
    MATMUL_SPLIT_PLANES_KERNEL,
}
