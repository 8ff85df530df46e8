//! 16-bit floats and `f64` on the tensor cores of Ampere and later cards.
//!
//! A block takes one piece. Shared memory holds several *stages*, each with a `Panel` of A and
//! one of B for a step of K. Copies fill the later stages in the background while the warps
//! multiply the first. A panel is made of 128-byte *lines*, which is also the length of a step.

mod doubles;
mod halves;
mod panel;

use ferrokern_std::ampere::copy;
use ferrokern_std::ampere::mma::Factor;
use ferrokern_std::prelude::*;

use super::fragments::{Results, Sums, add_bias};
use super::{Bias, Operand, Target, Tiling};
use crate::element::Element;
use panel::{Panel, Side};

/// The bytes in a line, and in a step of K.
pub const LINE: u32 = 128;

/// What to compute.
#[repr(C)]
pub struct Job {
    /// The left operands.
    pub a: Operand,
    /// The right operands.
    pub b: Operand,
    /// The results, or the accumulators.
    pub c: Target,
    /// Whether the rows of that are aligned to 16 bytes.
    pub aligned: bool,
    /// A block takes one piece.
    pub tiling: Tiling,
    /// Whether to write accumulators, rather than round them to the operands' type.
    pub keeps_sums: bool,
    /// What is added to sums that are rounded.
    pub bias: Bias,
}

/// The sizes that a kernel is built for.
#[derive(Clone, Copy)]
pub struct Tile {
    /// Rows of the result.
    pub m: u32,
    /// Columns of the result.
    pub n: u32,
    /// How many warps lie above, and beside, one another.
    warps: [u32; 2],
    stages: u32,
}

impl Tile {
    /// Threads per block.
    pub const fn threads(self) -> u32 {
        self.warps[0] * self.warps[1] * warp::WARP_SIZE
    }

    /// The dynamic shared memory that a block needs.
    pub const fn shared_bytes(self) -> u32 {
        self.stages * self.stage_bytes()
    }

    const fn stage_bytes(self) -> u32 {
        (self.m + self.n) * LINE
    }

    /// A warp's rows and columns.
    const fn share(self) -> [u32; 2] {
        [self.m / self.warps[0], self.n / self.warps[1]]
    }
}

/// A [`Tile`] as a type.
pub trait Shape {
    /// Its sizes.
    const TILE: Tile;
}

macro_rules! shapes {
    ($(#[doc = $doc:literal] $name:ident = $m:literal x $n:literal, warps: $warps:expr, stages: $stages:literal;)*) => {$(
        #[doc = $doc]
        pub struct $name;

        impl Shape for $name {
            const TILE: Tile = Tile { m: $m, n: $n, warps: $warps, stages: $stages };
        }
    )*};
}

shapes! {
    /// The fastest, on cards that have the shared memory for it.
    Large = 128 x 256, warps: [2, 4], stages: 3;
    /// The largest that fits the 99 KiB that every such card has.
    Medium = 128 x 128, warps: [2, 2], stages: 3;
    /// For results too small to give every multiprocessor a larger tile, and the largest for `f64`.
    Small = 64 x 64, warps: [2, 2], stages: 4;
    /// For `f64`, where padding costs the most.
    Tiny = 32 x 32, warps: [2, 2], stages: 4;
}

/// Does one thread's share of a product of 16-bit floats. `A_ALONG_K` and `B_ALONG_K` say whether K
/// is that operand's contiguous axis.
///
/// # Safety
/// As for [`run_double`], and the contiguous rows or columns of A and B must be aligned to 16 bytes.
#[inline(always)]
pub unsafe fn run_half<S: Shape, const A_ALONG_K: bool, const B_ALONG_K: bool, T>(job: &Job)
where
    T: Element + Factor<Word = u32, Accumulator = f32>,
{
    // SAFETY: the caller guarantees the job, the launch, and the alignment that these panels need.
    unsafe { multiply::<S, T, halves::Panel<A_ALONG_K>, halves::Panel<B_ALONG_K>>(job) }
}

/// Does one thread's share of a product of `f64`, whose operands may have any strides.
///
/// # Safety
/// The job must describe valid arrays, and its tiling be for tiles of `S`. The grid must have a block
/// for each work tile, with the tile's [`threads`](Tile::threads) and
/// [`shared_bytes`](Tile::shared_bytes).
#[inline(always)]
pub unsafe fn run_double<S: Shape>(job: &Job) {
    // SAFETY: the caller guarantees the job and the launch.
    unsafe { multiply::<S, f64, doubles::Panel, doubles::Panel>(job) }
}

#[inline(always)]
unsafe fn multiply<S: Shape, T, A: Panel<Word = T::Word>, B: Panel<Word = T::Word>>(job: &Job)
where
    T: Element + Factor<Accumulator: Element>,
{
    let (tile, piece) = (S::TILE, job.tiling.piece(thread::block_idx_x()));
    let (mut a, mut b) =
        (Side::<A>::new(tile, 0, &job.a, &piece), Side::<B>::new(tile, 1, &job.b, &piece));
    let step = LINE / size_of::<T>() as u32;
    let mut uncopied = (piece.k_end - piece.k_start) as u32;
    let steps = uncopied.div_ceil(step);
    let after = |stage: u32| match stage + tile.stage_bytes() {
        end if end == tile.shared_bytes() => 0,
        next => next,
    };
    let mut sums: Sums<T::Accumulator> = [[[Element::ZERO; _]; _]; _];

    // SAFETY: a stage is read after a wait for its copies and a barrier. It is filled again after
    // the barrier that follows its last reads. No thread leaves early.
    unsafe {
        let (mut reading, mut filling) = (0, 0);
        for _ in 1..tile.stages {
            for part in 0..A::PARTS {
                a.copy(filling, part, uncopied.min(step));
                b.copy(filling, part, uncopied.min(step));
            }
            copy::commit();
            (filling, uncopied) = (after(filling), uncopied.saturating_sub(step));
        }
        wait_for_stage::<S>();
        let mut next = (a.bands(reading, 0), b.bands(reading, 0));
        for _ in 0..steps {
            for part in 0..A::PARTS {
                let (a_bands, b_bands) = next;
                a.copy(filling, part, uncopied.min(step));
                b.copy(filling, part, uncopied.min(step));
                // Changing stages before the last products lets those hide the next loads.
                if part == A::PARTS - 1 {
                    copy::commit();
                    wait_for_stage::<S>();
                    (filling, reading) = (reading, after(reading));
                    uncopied = uncopied.saturating_sub(step);
                }
                let part = (part + 1) % A::PARTS;
                next = (a.bands(reading, part), b.bands(reading, part));
                for i in 0..a.bands {
                    for j in 0..2 * b.bands {
                        let words = b_bands[j / 2].as_chunks().0[j % 2];
                        T::multiply(&mut sums[i][j], a_bands[i], words);
                    }
                }
            }
        }
        copy::wait::<0>();

        let corner =
            [piece.row * tile.m + a.window.warp_start, piece.column * tile.n + b.window.warp_start];
        let size = [job.a.outer as u32, job.b.outer as u32];
        let results = Results { target: &job.c, matrix: piece.target, size, aligned: job.aligned };
        if job.keeps_sums && T::DTYPE != T::Accumulator::DTYPE {
            results.write::<T::Accumulator, _>(corner, tile.share(), &sums);
        } else {
            if T::DTYPE != T::Accumulator::DTYPE && job.bias.is_given() {
                add_bias::<T, _>(&job.bias, corner[1], tile.share(), &mut sums);
            }
            results.write::<T, _>(corner, tile.share(), &sums);
        }
    }
}

/// Waits until the oldest stage that is being filled is ready for all threads.
#[inline(always)]
fn wait_for_stage<S: Shape>() {
    const { assert!(matches!(S::TILE.stages, 3 | 4)) };
    if S::TILE.stages == 3 {
        copy::wait::<1>()
    } else {
        copy::wait::<2>()
    };
    thread::sync_threads();
}
