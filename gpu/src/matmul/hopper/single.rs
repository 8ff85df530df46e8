//! `f32` products from six products of `bf16` [planes](crate::matmul::planes).
//!
//! The three products that are left out are each below 2^-24 of the whole. Tensor cores truncate as
//! they add, which would bias a long sum. So each step of K starts from zero, takes its smallest
//! terms first, and is then added to a second set of sums in ordinary arithmetic.

use ferrokern_std::hopper::wgmma::{self, Accumulator, Descriptor};
use ferrokern_std::prelude::*;

use super::ring::{Cursor, Ring, Stage};
use super::{OUTPUT_ROWS, SLAB, Shape, THREADS, Tile, for_each_piece, play_roles};
use crate::matmul::fragments::Results;
use crate::matmul::planes::{PLANES, Range};

/// The only tile. The second set of sums leaves room for half the columns that 16-bit floats get.
pub struct Single;

impl Shape for Single {
    const TILE: Tile = Tile { n: 128, cluster: 2, stages: 6, planes: PLANES as u32, element: 2 };
}

/// A consumer thread's sums.
type Sums = [f32; Single::TILE.n as usize / 2];

/// What to compute.
#[repr(C)]
pub struct Job {
    /// Its operands are the planes, and its `partials` are C itself. K is not split.
    pub product: super::Job,
    /// Those of A and B. Unless they suit, the kernel does nothing.
    pub ranges: *const [Range; 2],
    /// Rows and columns in C.
    pub size: [u32; 2],
    /// Whether the rows of C are aligned to 16 bytes.
    pub aligned: bool,
}

/// # Safety
/// As for [`matmul_hopper`](super::half::matmul_hopper), with tiles of [`Single`].
#[kernel(
    A_ALONG_K = [false, true],
    B_ALONG_K = [false, true],
    min_arch = "sm_90a",
    max_block_threads = THREADS,
    cluster_blocks = Single::TILE.cluster,
)]
pub unsafe fn matmul_hopper_f32<const A_ALONG_K: bool, const B_ALONG_K: bool>(job: Constant<Job>) {
    // SAFETY: the caller's promise. Every thread decides alike.
    unsafe {
        if Range::suit_planes(job.ranges.read(), job.product.tiling.k) {
            play_roles::<Single, A_ALONG_K, B_ALONG_K>(
                &job.product,
                #[inline(always)]
                |ring, warp| consume::<A_ALONG_K, B_ALONG_K>(&job, ring, warp),
            );
        }
    }
}

#[inline(always)]
unsafe fn consume<const A_ALONG_K: bool, const B_ALONG_K: bool>(
    job: &Job,
    ring: &Ring<Single>,
    warp: u32,
) {
    let mut cursor = Cursor::default();
    let mut step_sums: Sums = [0.0; _];
    for_each_piece::<Single>(
        &job.product.tiling,
        #[inline(always)]
        |piece, row, column| {
            let mut sums: Sums = [0.0; _];
            for _ in 0..(piece.k_end as u32).div_ceil(SLAB) {
                // Each plane has a stage of its own.
                let cursors: [Cursor; PLANES] = core::array::from_fn(|_| {
                    let this = cursor;
                    cursor.advance::<Single>();
                    this
                });
                // SAFETY: the whole warpgroup walks the ring in step with the producer. Stages are
                // released, and the step's sums read, only once its products are done.
                unsafe {
                    let [high, middle, low] = [
                        ring.wait_filled(cursors[0]),
                        ring.wait_filled(cursors[1]),
                        ring.wait_filled(cursors[2]),
                    ];
                    let add = add_product::<A_ALONG_K, B_ALONG_K>;
                    wgmma::begin();
                    add(&mut step_sums, warp, &middle, &middle, false);
                    add(&mut step_sums, warp, &low, &high, true);
                    add(&mut step_sums, warp, &high, &low, true);
                    add(&mut step_sums, warp, &middle, &high, true);
                    add(&mut step_sums, warp, &high, &middle, true);
                    add(&mut step_sums, warp, &high, &high, true);
                    wgmma::commit();
                    wgmma::wait::<0>();
                    for plane in 0..PLANES {
                        ring.release_if(cursors[plane], true);
                    }
                }
                step_sums.settle();
                for (sum, step) in sums.iter_mut().zip(&step_sums) {
                    *sum += step;
                }
            }
            let (target, matrix) = (&job.product.partials, piece.target);
            let results = Results { target, matrix, size: job.size, aligned: job.aligned };
            // SAFETY: this warp's rows of its piece.
            unsafe { results.write_band::<f32, f32>([row + warp * OUTPUT_ROWS, column], &sums) };
        },
    );
}

/// Starts the product of one stage's A and another's B. Without `keep`, it replaces the sums.
#[inline(always)]
unsafe fn add_product<const A_ALONG_K: bool, const B_ALONG_K: bool>(
    sums: &mut Sums,
    warp: u32,
    a: &Stage,
    b: &Stage,
    keep: bool,
) {
    let a = Descriptor::<A_ALONG_K>::new(a.a(warp / 4).cast::<bf16>());
    let b = Descriptor::<B_ALONG_K>::new(b.b(0).cast::<bf16>());
    for part in 0..SLAB / 16 {
        // SAFETY: the caller's promise.
        unsafe { sums.multiply::<bf16, _, _>(a.at_step(part), b.at_step(part), keep || part > 0) };
    }
}
