//! `f32` products from six products of `bf16` [planes](crate::matmul::planes).
//!
//! The three products that are left out are each below 2^-24 of the whole. Tensor cores truncate as
//! they add, which would bias a long sum. So each step of K starts from zero, takes its smallest
//! terms first, and is then added to a second set of sums in ordinary arithmetic.

use ferrokern_std::hopper::wgmma::{self, Accumulator, Descriptor};
use ferrokern_std::prelude::*;

use super::ring::{Cursor, Ring, Stage};
use super::{Maps, OUTPUT_ROWS, SLAB, Shape, WgmmaShape, for_each_piece, play_roles};
use crate::matmul::fragments::Results;
use crate::matmul::planes::{PLANES, Range};

wgmma_shapes! {
    planes: PLANES as u32,
    /// The fastest. The second set of sums leaves room for half the columns that 16-bit floats get.
    Large { n: 128, cluster: 2, stages: 6 }
    /// A quarter of the work in each piece.
    Small { n: 64, cluster: 1, stages: 6 }
}

/// The products of a step, the first in the lowest bits. Each has two octal digits: B's plane and
/// A's, with 1 for the high one.
pub const TERMS: u64 = 0o11_21_12_31_13_22;

/// What to compute.
#[repr(C)]
pub struct Job {
    /// Its operands are the planes, and its `partials` are C itself. K is not split.
    pub product: super::Job,
    /// Those of A and B. Unless they suit, the kernel does nothing.
    pub ranges: *const [Range; 2],
    /// [`TERMS`]. Given a constant, LLVM would unroll the loop over them, and a first call would
    /// wait twice as long for the driver to compile the kernel.
    pub terms: u64,
    /// Rows and columns in C.
    pub size: [u32; 2],
    /// Whether the rows of C are aligned to 16 bytes.
    pub aligned: bool,
}

/// Does one thread's share.
///
/// # Safety
/// As for [`half::run`](super::half::run).
#[inline(always)]
pub unsafe fn run<S: WgmmaShape, const A_ALONG_K: bool, const B_ALONG_K: bool>(
    maps: Maps<'_, bf16, A_ALONG_K, B_ALONG_K>,
    job: &Job,
) {
    // SAFETY: the caller's promise. Every thread decides alike.
    unsafe {
        if Range::suit_planes(job.ranges.read(), job.product.tiling.k) {
            play_roles::<S, bf16, A_ALONG_K, B_ALONG_K>(
                maps,
                &job.product,
                #[inline(always)]
                |ring, warp| consume::<S, A_ALONG_K, B_ALONG_K>(job, ring, warp),
            );
        }
    }
}

#[inline(always)]
unsafe fn consume<S: WgmmaShape, const A_ALONG_K: bool, const B_ALONG_K: bool>(
    job: &Job,
    ring: &Ring<S>,
    warp: u32,
) {
    // Each plane has a stage of its own, and the ring does not wrap between those of a step.
    const { assert!(S::TILE.stages.is_multiple_of(PLANES as u32)) };
    let mut cursor = Cursor::default();
    let mut step_sums = S::ZERO;
    for_each_piece::<S>(
        &job.product.tiling,
        #[inline(always)]
        |piece, row, column| {
            let mut sums = S::ZERO;
            for _ in 0..(piece.k_end as u32).div_ceil(SLAB) {
                let cursors: [Cursor; PLANES] = core::array::from_fn(|_| {
                    let this = cursor;
                    cursor.advance::<S>();
                    this
                });
                // SAFETY: the whole warpgroup walks the ring in step with the producer. Stages are
                // released, and the step's sums read, only once its products are done.
                unsafe {
                    let high = ring.wait_filled(cursors[0]);
                    for plane in 1..PLANES {
                        ring.wait_filled(cursors[plane]);
                    }
                    multiply_planes::<S, A_ALONG_K, B_ALONG_K>(
                        &mut step_sums,
                        warp,
                        &high,
                        job.terms,
                    );
                    for plane in 0..PLANES {
                        ring.release_if(cursors[plane], true);
                    }
                }
                for (sum, step) in sums.as_mut().iter_mut().zip(step_sums.as_ref()) {
                    *sum += step;
                }
            }
            let (target, matrix) = (&job.product.partials, piece.target);
            let results = Results { target, matrix, size: job.size, aligned: job.aligned };
            let corner = [row + warp * OUTPUT_ROWS, column];
            // SAFETY: this warp's rows of its piece.
            unsafe { results.write_band::<f32, f32>(corner, sums.as_ref()) };
        },
    );
}

/// Replaces `sums` with the sum of the `terms`, for the step whose first stage is `high`.
#[inline(always)]
unsafe fn multiply_planes<S: WgmmaShape, const A_ALONG_K: bool, const B_ALONG_K: bool>(
    sums: &mut S::Sums,
    warp: u32,
    high: &Stage,
    mut terms: u64,
) {
    let stage_of = |digits: u64| high.later::<S>(digits as u32 % 8 - 1);
    let mut keep = false;
    // SAFETY: the caller's promise.
    unsafe {
        loop {
            let a = Descriptor::<A_ALONG_K>::new(stage_of(terms).a(warp / 4).cast::<bf16>());
            let b = Descriptor::<B_ALONG_K>::new(stage_of(terms >> 3).b(0).cast::<bf16>());
            wgmma::begin();
            for part in 0..SLAB / 16 {
                sums.multiply::<bf16, _, _>(a.at_step(part), b.at_step(part), keep || part > 0);
            }
            wgmma::commit();
            (terms, keep) = (terms >> 6, true);
            if terms == 0 {
                break;
            }
        }
        wgmma::wait::<0>();
    }
    sums.settle();
}
