//! Products of 16-bit floats on Hopper's tensor cores.
//!
//! A block stays on its multiprocessor and takes one piece after another. Its three warpgroups
//! have two roles. The *producer* has the copy engine fill a `ring` of stages in shared memory.
//! Two *consumers* multiply them, in [`half`].
//!
//! The blocks of a cluster take tiles above one another, and each loads a part of B for all.
//! The copy engine pads and clips at the edges. It pads at a third of the speed at which it loads,
//! so slabs that lie outside an operand are left as they are: they feed only sums that are dropped.

mod epilogue;
pub mod half;
mod producer;
mod ring;
mod tile;

use ferrokern_std::hopper::tma::{BoxShape, InputMap};
use ferrokern_std::hopper::{cluster, warpgroup};
use ferrokern_std::prelude::*;

use super::{Piece, Target, Tiling};
use producer::produce;
use ring::Ring;
pub use tile::{Shape, Tile};

/// A and B are loaded in slabs: this many rows or columns, for one step of K, which is just as long.
pub const SLAB: u32 = 64;
/// The bytes in a step of K, and in each row of a box.
const LINE: u32 = 128;
const SLAB_BYTES: u32 = SLAB * LINE;

/// The rows in a box of C: one warp's share. It has [`SLAB`] columns.
pub const OUTPUT_ROWS: u32 = 16;

const CONSUMERS: u32 = 2;

/// Threads per block.
pub const THREADS: u32 = (1 + CONSUMERS) * warpgroup::THREADS;

/// The box in which TMA loads an operand: one slab.
pub struct OperandBox<const ALONG_K: bool>;

impl<const ALONG_K: bool> BoxShape<3> for OperandBox<ALONG_K> {
    const SHAPE: [usize; 3] = [1, SLAB as usize, SLAB as usize];
    const SWIZZLE: usize = LINE as usize;
    // Rows that lie outside the operand feed only sums that are dropped, unless they are values of K.
    const IS_CLAMPED: bool = ALONG_K;
}

/// A stack of A or of B. Its axes are the batch, the outer axis and K if `ALONG_K`, and otherwise the
/// batch, K and the outer axis.
pub type OperandMap<'a, T, const ALONG_K: bool> = InputMap<'a, T, 3, OperandBox<ALONG_K>>;

/// The stacks of A and of B.
pub type Maps<'a, T, const A_ALONG_K: bool, const B_ALONG_K: bool> =
    (OperandMap<'a, T, A_ALONG_K>, OperandMap<'a, T, B_ALONG_K>);

/// How the product uses an [`OperandMap`].
#[repr(C)]
pub struct Operand {
    /// One, or zero if the same matrix serves the whole batch.
    pub batch_step: u32,
    /// The length of the outer axis.
    pub outer: u32,
}

/// What to compute.
#[repr(C)]
pub struct Job {
    /// The left operands.
    pub a: Operand,
    /// The right operands.
    pub b: Operand,
    /// The `f32` sums, if they are kept. They are padded to whole boxes down, and whole pieces across.
    pub partials: Target,
    /// A cluster takes one piece at a time.
    pub tiling: Tiling,
}

/// Sets the ring up, and makes this thread a producer or a consumer. `consume` gets the number of
/// its warp among the consumers'.
#[inline(always)]
unsafe fn play_roles<S: Shape, T, const A_ALONG_K: bool, const B_ALONG_K: bool>(
    maps: Maps<'_, T, A_ALONG_K, B_ALONG_K>,
    job: &Job,
    consume: impl FnOnce(&Ring<S>, u32),
) {
    let thread = thread::thread_idx_x();
    // A shuffle tells ptxas that the value is the same in the whole warp.
    let warp = warp::shuffle(thread / warp::WARP_SIZE, 0);
    let ring = Ring::<S>::new();
    // SAFETY: the caller's promise. The registers that the roles ask for add up to the block's.
    unsafe {
        if thread == 0 {
            maps.0.prefetch();
            maps.1.prefetch();
            ring.init();
        }
        if S::TILE.cluster > 1 {
            cluster::sync()
        } else {
            thread::sync_threads()
        }
        if warp < 4 {
            warpgroup::release_registers::<40>();
            if thread == 0 {
                produce(maps, job, &ring);
            }
        } else {
            warpgroup::claim_registers::<232>();
            consume(&ring, warp - 4);
        }
    }
}

/// This block's place in its cluster.
#[inline(always)]
fn rank<S: Shape>() -> u32 {
    thread::block_idx_x() % S::TILE.cluster
}

/// Calls `work` with each of this cluster's pieces, and the first row and column of this block.
#[inline(always)]
fn for_each_piece<S: Shape>(tiling: &Tiling, mut work: impl FnMut(&Piece, u32, u32)) {
    let mut number = thread::block_idx_x() / S::TILE.cluster;
    while number < tiling.pieces {
        let piece = tiling.piece(number);
        let row = piece.row * S::TILE.m() + rank::<S>() * CONSUMERS * SLAB;
        work(&piece, row, piece.column * S::TILE.n);
        number += thread::grid_dim_x() / S::TILE.cluster;
    }
}
