//! Matrix products on Hopper's tensor cores.
//!
//! A block stays on its multiprocessor and takes one piece after another. Its three warpgroups
//! have two roles. The *producer* has the copy engine fill a `ring` of stages in shared memory.
//! Two *consumers* multiply them, each into 64 rows of the tile, and `epilogue` writes one
//! tile out while the next is being multiplied.
//!
//! The blocks of a cluster take tiles above one another, and each loads a part of B for all.
//! The copy engine pads and clips at the edges, so no code here looks at them.
//!
//! That is the kernel for 16-bit floats. [`single`] and [`double`] have other consumers.

pub mod double;
mod epilogue;
mod producer;
mod ring;
pub mod single;

use ferrokern_std::float::Half;
use ferrokern_std::hopper::tma::TensorMap;
use ferrokern_std::hopper::wgmma::{self, Accumulator, Descriptor};
use ferrokern_std::hopper::{cluster, warpgroup};
use ferrokern_std::prelude::*;

use super::{Piece, Target, Tiling};
use epilogue::Epilogue;
use producer::produce;
use ring::{Cursor, Ring};

/// A and B are loaded in slabs: this many rows or columns, for one step of K. A step of 16-bit
/// floats is just as long.
pub const SLAB: u32 = 64;
/// The bytes in a step of K, and in each row of a box.
const LINE: u32 = 128;
const SLAB_BYTES: u32 = SLAB * LINE;

/// The rows in a box of C: one warp's share. It has [`SLAB`] columns.
pub const OUTPUT_ROWS: u32 = 16;

const CONSUMERS: u32 = 2;

/// Threads per block.
pub const THREADS: u32 = (1 + CONSUMERS) * warpgroup::THREADS;

/// A stack of A or of B.
#[repr(C)]
pub struct Operand {
    /// Its axes are the contiguous one, the other, and the batch. Its boxes have
    /// [`box_sizes`](Tile::box_sizes).
    pub map: TensorMap,
    /// The number of planes, or zero if the same matrix serves the whole batch.
    pub batch_step: u32,
}

/// What to compute.
#[repr(C)]
pub struct Job {
    /// The left operands.
    pub a: Operand,
    /// The right operands.
    pub b: Operand,
    /// The results, if K is not split.
    pub c: TensorMap,
    /// The `f32` sums, if it is. They are padded to whole pieces.
    pub partials: Target,
    /// A cluster takes one piece at a time.
    pub tiling: Tiling,
}

/// The sizes that a kernel is built for.
#[derive(Clone, Copy)]
pub struct Tile {
    /// Columns of the result.
    pub n: u32,
    /// Blocks per cluster.
    pub cluster: u32,
    stages: u32,
    /// The matrices that make up one operand. A step of K takes a stage for each.
    planes: u32,
    /// The bytes in an element of those.
    element: u32,
}

impl Tile {
    /// The rows of the result that a cluster computes.
    pub const fn m(self) -> u32 {
        self.cluster * CONSUMERS * SLAB
    }

    /// The length of a step of K.
    pub const fn step(self) -> u32 {
        LINE / self.element
    }

    /// The columns and rows of a box: a slab, or as much of one as has rows of a step's length.
    pub const fn box_sizes(self, along_k: bool) -> [u32; 2] {
        [self.step(), if along_k { SLAB } else { self.step() }]
    }

    /// The dynamic shared memory that a block needs.
    pub const fn shared_bytes(self) -> u32 {
        self.stages * self.stage_bytes() + epilogue::SHARED_BYTES + ring::barrier_bytes(self)
    }

    const fn stage_bytes(self) -> u32 {
        (CONSUMERS + self.n / SLAB) * SLAB_BYTES
    }
}

/// A [`Tile`] as a type.
pub trait Shape {
    /// Its sizes.
    const TILE: Tile;
}

/// A shape for `wgmma`.
pub trait HalfShape: Shape {
    /// A consumer thread's sums.
    type Sums: Accumulator + AsRef<[f32]>;
    /// Their first values, which are never used.
    const ZERO: Self::Sums;
}

macro_rules! shapes {
    ($(#[doc = $doc:literal] $name:ident { n: $n:literal, cluster: $cluster:literal, stages: $stages:literal, planes: $planes:literal })*) => {$(
        #[doc = $doc]
        pub struct $name;

        impl Shape for $name {
            const TILE: Tile = Tile { n: $n, cluster: $cluster, stages: $stages, planes: $planes, element: 2 };
        }

        impl HalfShape for $name {
            type Sums = [f32; $n / 2];
            const ZERO: Self::Sums = [0.0; $n / 2];
        }
    )*};
}

shapes! {
    /// The fastest, where there are enough tiles.
    Large { n: 256, cluster: 2, stages: 4, planes: 1 }
    /// A quarter of the work in each piece.
    Medium { n: 128, cluster: 1, stages: 6, planes: 1 }
    /// An eighth.
    Small { n: 64, cluster: 1, stages: 8, planes: 1 }
    /// For `f32`, whose second set of sums leaves room for half the columns.
    Single { n: 128, cluster: 2, stages: 6, planes: 3 }
}

/// `A_ALONG_K` and `B_ALONG_K` say whether K is that operand's contiguous axis.
///
/// # Safety
/// The job's maps must describe valid arrays of `T`, cut into tiles of `S`. The grid must be whole
/// clusters, of blocks of [`THREADS`] with the tile's [`shared_bytes`](Tile::shared_bytes).
#[kernel(
    S = [Large, Medium, Small],
    A_ALONG_K = [false, true],
    B_ALONG_K = [false, true],
    T = [f16, bf16],
    min_arch = "sm_90a",
    max_block_threads = THREADS,
    cluster_blocks = <S as Shape>::TILE.cluster,
)]
pub unsafe fn matmul_hopper<S: HalfShape, const A_ALONG_K: bool, const B_ALONG_K: bool, T: Half>(
    job: Constant<Job>,
) {
    // SAFETY: the caller's promise.
    unsafe {
        play_roles::<S, A_ALONG_K, B_ALONG_K>(
            &job,
            #[inline(always)]
            |ring, warp| consume::<S, A_ALONG_K, B_ALONG_K, T>(&job, ring, warp),
        )
    }
}

/// Sets the ring up, and makes this thread a producer or a consumer. `consume` gets the number of
/// its warp among the consumers'.
#[inline(always)]
unsafe fn play_roles<S: Shape, const A_ALONG_K: bool, const B_ALONG_K: bool>(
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
            job.a.map.prefetch();
            job.b.map.prefetch();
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
                produce::<S, A_ALONG_K, B_ALONG_K>(job, &ring);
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

#[inline(always)]
unsafe fn consume<S: HalfShape, const A_ALONG_K: bool, const B_ALONG_K: bool, T: Half>(
    job: &Job,
    ring: &Ring<S>,
    warp: u32,
) {
    let mut cursor = Cursor::default();
    let mut sums = S::ZERO;
    let mut epilogue = Epilogue::<S>::new(&job.c, ring.after_stages(), warp);
    for_each_piece::<S>(
        &job.tiling,
        #[inline(always)]
        |piece, row, column| {
            let steps = ((piece.k_end - piece.k_start) as u32).div_ceil(SLAB);
            let mut previous = cursor;
            // SAFETY: the whole warpgroup walks the ring in step with the producer. A stage is
            // released only once its products are done, and `sums` is read only after all are.
            unsafe {
                for step in 0..steps {
                    let stage = ring.wait_filled(cursor);
                    let a = Descriptor::<A_ALONG_K>::new(stage.a(warp / 4).cast::<T>());
                    let b = Descriptor::<B_ALONG_K>::new(stage.b(0).cast::<T>());
                    wgmma::begin();
                    for part in 0..SLAB / 16 {
                        sums.multiply::<T, _, _>(a.at_step(part), b.at_step(part), step + part > 0);
                    }
                    wgmma::commit();
                    // The tensor cores keep this batch, so they never run dry.
                    wgmma::wait::<1>();
                    ring.release_if(previous, step > 0);
                    previous = cursor;
                    cursor.advance::<S>();
                    epilogue.write_some();
                }
                wgmma::wait::<0>();
                ring.release_if(previous, true);
                sums.settle();

                let row = row + warp * OUTPUT_ROWS;
                if job.tiling.splits > 1 {
                    epilogue::write_partials(
                        &job.partials,
                        [column, row, piece.target],
                        sums.as_ref(),
                    );
                } else {
                    epilogue.take::<T>([column, row, piece.target], sums.as_ref());
                }
            }
        },
    );
    // SAFETY: the whole warp is here.
    unsafe { epilogue.finish() };
}
