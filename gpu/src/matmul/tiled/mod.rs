//! The portable matrix product: tiles in shared memory, and sums in registers.
//!
//! A block's 256 threads each have a 4 x 4 *patch* of sums. Together they cover a *sheet* of the
//! result, which is 64 x 64 in all but the thin tiles. A tile repeats that `M` times down and `N`
//! times across. The block walks K in steps, and fetches the next step's `Panel`s while it
//! multiplies this one's.

mod panel;

use ferrokern_std::prelude::*;

use super::planes::suit_planes;
use super::{Factor, Operand, Piece, Target, Tiling};
use crate::access::store_some;
use crate::element::{DType, Element};
use panel::Panel;

/// A patch's side, and the number of elements in a vector access.
pub const PATCH: usize = 4;

/// What to compute.
#[repr(C)]
pub struct Job {
    /// The left operands.
    pub a: Operand,
    /// The right operands.
    pub b: Operand,
    /// The results, or the accumulators.
    pub c: Target,
    /// A block takes one piece.
    pub tiling: Tiling,
    /// For A, B and C: whether it consists of aligned vectors of [`PATCH`] along its faster axis.
    pub vectors: [bool; 3],
    /// Null, or the largest magnitudes in A and B. If they suit planes, the kernel leaves the work to those.
    pub largest: *const [u32; 2],
    /// Whether to write accumulators, rather than round them to the operands' type.
    pub keeps_sums: bool,
}

/// The sizes of a kernel's tile.
#[derive(Clone, Copy)]
pub struct Tile {
    /// Rows of the result.
    pub m: usize,
    /// Columns of the result.
    pub n: usize,
    /// The step along K.
    pub k: usize,
}

impl Tile {
    /// The dynamic shared memory that a block needs: two panels of each operand.
    pub const fn shared_bytes<T: Factor>(self) -> usize {
        2 * self.k * (panel::pitch(self.m) + panel::pitch(self.n)) * size_of::<T::Accumulator>()
    }
}

/// A [`Tile`] as a type.
pub trait Shape {
    /// Its sizes.
    const TILE: Tile;
    /// The rows and columns of a sheet.
    const SHEET: [usize; 2];
    /// How many patches each thread has, down and across.
    const PATCHES: [usize; 2] = [Self::TILE.m / Self::SHEET[0], Self::TILE.n / Self::SHEET[1]];
}

macro_rules! shapes {
    ($(#[doc = $doc:literal] $name:ident = $m:literal x $n:literal x $k:literal, sheet: $rows:literal x $columns:literal;)*) => {$(
        #[doc = $doc]
        pub struct $name;

        impl Shape for $name {
            const TILE: Tile = Tile { m: $m, n: $n, k: $k };
            const SHEET: [usize; 2] = [$rows, $columns];
        }
    )*};
}

shapes! {
    /// 128 sums per thread, which is the most that registers hold.
    Large = 128 x 256 x 8, sheet: 64 x 64;
    /// The largest for `f64`. Products of `i64` need too many registers for it.
    Medium = 128 x 128 x 8, sheet: 64 x 64;
    /// For results too small to give every multiprocessor a larger tile.
    Small = 64 x 64 x 16, sheet: 64 x 64;
    /// For results of few rows.
    Wide = 16 x 256 x 16, sheet: 16 x 256;
    /// For twice as many.
    Flat = 32 x 128 x 16, sheet: 32 x 128;
    /// For results of few columns.
    Tall = 256 x 16 x 16, sheet: 256 x 16;
}

type Sums<A, const M: usize, const N: usize> = [[[[A; PATCH]; N]; PATCH]; M];

/// Does one thread's share. `M` and `N` are the shape's [`PATCHES`](Shape::PATCHES).
///
/// # Safety
/// The job must describe valid arrays of `T`, and its tiling be for tiles of `S`. The grid must have
/// a block for each work tile, with the tile's [`shared_bytes`](Tile::shared_bytes).
#[inline(always)]
pub unsafe fn run<T: Factor, S: Shape, const M: usize, const N: usize>(job: &Job) {
    // SAFETY: the job's own pointer.
    let largest = unsafe { job.largest.as_ref() }.filter(|_| T::DTYPE == DType::F32);
    if largest.is_some_and(|&largest| suit_planes(largest, job.tiling.k)) {
        return;
    }
    let piece = job.tiling.piece(thread::block_idx_x());
    let (Tile { m, n, k: step }, columns) = (S::TILE, S::SHEET[1]);
    let (first_row, first_column) =
        (u64::from(piece.row) * m as u64, u64::from(piece.column) * n as u64);
    // A warp is 4 x 8 patches where it can be, so it reads few distinct values of A and of B.
    let thread = thread::thread_idx_x() as usize;
    let (warp, lane, width) = (thread / 32, thread % 32, (columns / PATCH).min(8));
    let warps_across = columns / PATCH / width;
    let row = (warp / warps_across * (32 / width) + lane / width) * PATCH;
    let column = (warp % warps_across * width + lane % width) * PATCH;

    let mut sums: Sums<T::Accumulator, M, N> = [[[[T::Accumulator::ZERO; PATCH]; N]; PATCH]; M];
    // SAFETY: the panels share out the block's shared memory. A barrier lies between the writes to
    // a buffer and its reads, and between those and the next writes.
    unsafe {
        let memory = shared::dynamic_shared_mem::<T::Accumulator>();
        let mut a = Panel::<T, S, 0, M>::new(&job.a, job.vectors[0], &piece, first_row, memory);
        let mut b = Panel::<T, S, 1, N>::new(&job.b, job.vectors[1], &piece, first_column, a.end());
        let mut left = (piece.k_end - piece.k_start) as i64;
        let mut buffer = 0;
        a.fetch(left);
        b.fetch(left);
        a.publish(buffer);
        b.publish(buffer);
        thread::sync_threads();
        let mut next = (a.fragment(buffer, 0, row), b.fragment(buffer, 0, column));
        while left > 0 {
            left -= step as i64;
            a.fetch(left);
            b.fetch(left);
            for k in 0..step {
                let (a_values, b_values) = next;
                // Changing buffers before the last products lets those hide the barrier's wait.
                if k == step - 1 {
                    buffer ^= 1;
                    a.publish(buffer);
                    b.publish(buffer);
                    thread::sync_threads();
                }
                let k = (k + 1) % step;
                next = (a.fragment(buffer, k, row), b.fragment(buffer, k, column));
                outer_product::<T, M, N>(&mut sums, &a_values, &b_values);
            }
        }

        let corner = (first_row + row as u64, first_column + column as u64);
        if job.keeps_sums && T::DTYPE != T::Accumulator::DTYPE {
            store::<T::Accumulator, _, S, M, N>(job, &piece, corner, &sums);
        } else {
            store::<T, _, S, M, N>(job, &piece, corner, &sums);
        }
    }
}

#[inline(always)]
fn outer_product<T: Factor, const M: usize, const N: usize>(
    sums: &mut Sums<T::Accumulator, M, N>,
    a: &[[T::Accumulator; PATCH]; M],
    b: &[[T::Accumulator; PATCH]; N],
) {
    let (sums, a, b) = (sums.as_flattened_mut(), a.as_flattened(), b.as_flattened());
    for j in 0..N * PATCH {
        for i in 0..M * PATCH {
            // Going back and forth, each instruction shares a factor with the last. That comes from the
            // operand cache, which halves the conflicts between the banks of registers.
            let i = if j % 2 == 0 { i } else { M * PATCH - 1 - i };
            let sum = &mut sums[i].as_flattened_mut()[j];
            *sum = T::accumulate(a[i], b[j], *sum);
        }
    }
}

/// Writes a thread's patches, the first of which starts at `corner`, as far as they lie inside C.
#[allow_unroll]
#[inline(always)]
unsafe fn store<Out: Element, A: Element, S: Shape, const M: usize, const N: usize>(
    job: &Job,
    piece: &Piece,
    corner: (u64, u64),
    sums: &Sums<A, M, N>,
) {
    let room = |len: u64, from: u64| len.saturating_sub(from).min(u32::MAX.into()) as u32;
    let (rows, columns) = (room(job.a.outer, corner.0), room(job.b.outer, corner.1));
    #[unroll]
    for (i, sums) in sums.as_flattened().iter().enumerate() {
        let row = (i / PATCH * S::SHEET[0] + i % PATCH) as u32;
        let first = job.c.at::<Out>(piece.target, corner.0 + u64::from(row), corner.1);
        for j in 0..N {
            let count =
                if row < rows { columns.saturating_sub((j * S::SHEET[1]) as u32) } else { 0 };
            // SAFETY: `count` elements from there on are inside C, and only this thread has them.
            unsafe {
                store_some(
                    first.wrapping_add(j * S::SHEET[1]),
                    sums[j].map(A::cast),
                    count,
                    job.vectors[2],
                )
            };
        }
    }
}
