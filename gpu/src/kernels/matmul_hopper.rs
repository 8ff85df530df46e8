//! The hand-written kernel for Hopper's products of 16-bit floats. Its generic parameters are those of
//! [`super::matmul`].

use ferrokern_std::float::Half;
use ferrokern_std::prelude::*;

use crate::element::Element;
use crate::matmul::hopper::{self, OperandMap, Shape, half};

/// # Safety
/// As for [`half::run`].
#[kernel(
    Size = [half::Large, half::Narrow, half::Medium, half::Small],
    A_ALONG_K = [false, true],
    B_ALONG_K = [false, true],
    T = [f16, bf16],
    min_arch = "sm_90a",
    block = hopper::THREADS,
    shared_bytes = <Size as Shape>::TILE.shared_bytes(),
    cluster_blocks = <Size as Shape>::TILE.cluster,
)]
pub unsafe fn matmul_hopper<
    Size: Shape,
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

list_kernels!(MATMUL_HOPPER_KERNEL);
