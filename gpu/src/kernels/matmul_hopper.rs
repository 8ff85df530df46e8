//! The kernels of matrix products that need Hopper's instructions. Their generic parameters are those
//! of [`super::matmul`].

use ferrokern_std::float::Half;
use ferrokern_std::prelude::*;

use crate::element::Element;
use crate::matmul::hopper::{self, OperandMap, WgmmaShape, double, half, single};
use crate::matmul::mma;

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
/// As for [`half::run`].
#[kernel(
    Size = [half::Large, half::Narrow, half::Medium, half::Small],
    A_ALONG_K = [false, true],
    B_ALONG_K = [false, true],
    T = [f16, bf16],
    min_arch = "sm_90a",
    block = hopper::THREADS,
    shared_bytes = <Size as hopper::Shape>::TILE.shared_bytes(),
    cluster_blocks = <Size as hopper::Shape>::TILE.cluster,
)]
pub unsafe fn matmul_hopper<
    Size: WgmmaShape,
    const A_ALONG_K: bool,
    const B_ALONG_K: bool,
    T: Half + Element,
>(
    a: OperandMap<T, A_ALONG_K>,
    b: OperandMap<T, B_ALONG_K>,
    c: Option<half::ResultMap<T>>,
    job: Constant<half::Job>,
) {
    // SAFETY: the caller guarantees that the job is for these arrays.
    unsafe { half::run::<Size, A_ALONG_K, B_ALONG_K, T>((a, b), c, &job) }
}

/// # Safety
/// As for [`single::run`].
#[kernel(
    Size = [single::Large, single::Small],
    A_ALONG_K = [false, true],
    B_ALONG_K = [false, true],
    min_arch = "sm_90a",
    block = hopper::THREADS,
    shared_bytes = <Size as hopper::Shape>::TILE.shared_bytes(),
    cluster_blocks = <Size as hopper::Shape>::TILE.cluster,
)]
pub unsafe fn matmul_hopper_f32<Size: WgmmaShape, const A_ALONG_K: bool, const B_ALONG_K: bool>(
    a: OperandMap<bf16, A_ALONG_K>,
    b: OperandMap<bf16, B_ALONG_K>,
    job: Constant<single::Job>,
) {
    // SAFETY: the caller guarantees that the job is for these arrays.
    unsafe { single::run::<Size, A_ALONG_K, B_ALONG_K>((a, b), &job) }
}

/// # Safety
/// As for [`double::run`].
#[kernel(
    Size = [double::Large, double::Small],
    A_ALONG_K = [false, true],
    B_ALONG_K = [false, true],
    min_arch = "sm_90a",
    block = hopper::THREADS,
    shared_bytes = <Size as hopper::Shape>::TILE.shared_bytes(),
)]
pub unsafe fn matmul_hopper_f64<
    Size: hopper::Shape,
    const A_ALONG_K: bool,
    const B_ALONG_K: bool,
>(
    a: OperandMap<f64, A_ALONG_K>,
    b: OperandMap<f64, B_ALONG_K>,
    job: Constant<double::Job>,
) {
    // SAFETY: the caller guarantees that the job is for these arrays.
    unsafe { double::run::<Size, A_ALONG_K, B_ALONG_K>((a, b), &job) }
}

list_kernels! {
    MATMUL_MMA_F64_SM90_KERNEL,
    MATMUL_HOPPER_KERNEL,
    MATMUL_HOPPER_F32_KERNEL,
    MATMUL_HOPPER_F64_KERNEL,
}
