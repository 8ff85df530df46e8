//! `f64` products. `wgmma` has no such type, so the consumers' warps read the stages into registers
//! and use [`mma`](ferrokern_std::ampere::mma). They wait only for the ring, never for each other,
//! so one multiplies while its neighbour reads.

use ferrokern_std::ampere::mma::Factor;
use ferrokern_std::hopper::tma;
use ferrokern_std::prelude::*;

use super::ring::{Cursor, Ring};
use super::{CONSUMERS, LINE, Maps, SLAB, Shape, Tile, for_each_piece, play_roles};
use crate::matmul::fragments::{BAND, Results, Sums};

const ELEMENT: u32 = 8;
const STEP: u32 = LINE / ELEMENT;
/// A warp's columns.
const COLUMNS: u32 = 32;

/// The fastest, where there are enough tiles.
pub struct Large;
/// Half the work in each piece.
pub struct Small;

impl Shape for Large {
    const TILE: Tile = Tile { n: 128, cluster: 1, stages: 6, planes: 1, element: ELEMENT };
}

impl Shape for Small {
    const TILE: Tile = Tile { n: 64, cluster: 1, stages: 8, planes: 1, element: ELEMENT };
}

/// What to compute.
#[repr(C)]
pub struct Job {
    /// Its `partials` are C itself if K is not split. They are not padded.
    pub product: super::Job,
    /// Rows and columns in C.
    pub size: [u32; 2],
    /// Whether the rows of the partials are aligned to 16 bytes.
    pub aligned: bool,
}

/// Does one thread's share.
///
/// # Safety
/// As for [`half::run`](super::half::run).
#[inline(always)]
pub unsafe fn run<S: Shape, const A_ALONG_K: bool, const B_ALONG_K: bool>(
    maps: Maps<'_, f64, A_ALONG_K, B_ALONG_K>,
    job: &Job,
) {
    // SAFETY: the caller's promise.
    unsafe {
        play_roles::<S, f64, A_ALONG_K, B_ALONG_K>(
            maps,
            &job.product,
            #[inline(always)]
            |ring, warp| consume::<S, A_ALONG_K, B_ALONG_K>(job, ring, warp),
        )
    }
}

/// A lane's words in an operand's slabs.
struct Words<const ALONG_K: bool>(u32);

impl<const ALONG_K: bool> Words<ALONG_K> {
    /// For a warp whose bands start at `first`.
    #[inline(always)]
    fn new(first: u32) -> Self {
        // A and B need only agree on the order of K. In this one, half a warp covers all banks in
        // both layouts.
        let lane = warp::lane_id();
        Self(Self::place(first + lane / 4, lane % 2 * 0b0011 + lane / 2 % 2 * 0b1100))
    }

    /// Where the copy engine puts an element. The exclusive or of two positions lies at that of
    /// their places.
    #[inline(always)]
    fn place(outer: u32, k: u32) -> u32 {
        let (line, along) =
            if ALONG_K { (outer, k) } else { (outer / STEP * STEP + k, outer % STEP) };
        line * LINE + ((along * ELEMENT) ^ (line % 8 * 16))
    }

    /// The lane's word number `word` of this step, `outer` further on.
    #[inline(always)]
    unsafe fn read(&self, slabs: *const u8, outer: u32, word: u32) -> f64 {
        // What cannot meet the lane's own bits is added, which an instruction does for free.
        let (distance, own) =
            (Self::place(outer, 2 * word), if ALONG_K { LINE } else { STEP * LINE });
        let (mixed, added) = (self.0 ^ (distance % own), distance / own * own);
        // SAFETY: the caller's promise.
        unsafe { slabs.add(mixed as usize).add(added as usize).cast::<f64>().read() }
    }
}

#[inline(always)]
unsafe fn consume<S: Shape, const A_ALONG_K: bool, const B_ALONG_K: bool>(
    job: &Job,
    ring: &Ring<S>,
    warp: u32,
) {
    let warps_across = S::TILE.n / COLUMNS;
    let rows = CONSUMERS * SLAB / (4 * CONSUMERS / warps_across);
    let corner = [warp / warps_across * rows, warp % warps_across * COLUMNS];
    let (a, b) = (Words::<A_ALONG_K>::new(corner[0]), Words::<B_ALONG_K>::new(corner[1]));
    let mut cursor = Cursor::default();
    for_each_piece::<S>(
        &job.product.tiling,
        #[inline(always)]
        |piece, row, column| {
            let mut sums: Sums<f64> = [[[0.0; _]; _]; _];
            for _ in 0..((piece.k_end - piece.k_start) as u32).div_ceil(STEP) {
                // SAFETY: the whole warp walks the ring in step with the producer, and reads only
                // its own bands. Every lane has its words before the stage is released.
                unsafe {
                    let stage = ring.wait_filled(cursor);
                    for word in [0, 2] {
                        let mut b_words = [[0.0; 2]; COLUMNS as usize / 8];
                        for (j, words) in (0..).zip(&mut b_words) {
                            *words = [
                                b.read(stage.b(0), 8 * j, word),
                                b.read(stage.b(0), 8 * j, word + 1),
                            ];
                        }
                        for i in 0..rows / BAND {
                            let mut a_words = [0.0; 4];
                            for (w, value) in (0..).zip(&mut a_words) {
                                *value = a.read(stage.a(0), i * BAND + w % 2 * 8, word + w / 2);
                            }
                            for j in 0..b_words.len() {
                                f64::multiply(&mut sums[i as usize][j], a_words, b_words[j]);
                            }
                        }
                    }
                    // Without the fence, the next copy can overtake the last reads.
                    tma::fence();
                    warp::sync_warp(u32::MAX);
                    ring.release_if(cursor, true);
                }
                cursor.advance::<S>();
            }
            let (target, matrix) = (&job.product.partials, piece.target);
            let results = Results { target, matrix, size: job.size, aligned: job.aligned };
            let corner = [row + corner[0], column + corner[1]];
            // SAFETY: this warp's part of its piece.
            unsafe { results.write::<f64, _>(corner, [rows, COLUMNS], &sums) };
        },
    );
}
