//! Products of 16-bit floats. Each consumer has 64 rows of the tile, and `epilogue` writes one tile
//! out while the next is being multiplied.

use ferrokern_std::float::Half;
use ferrokern_std::hopper::tma::{Box2d, OutputMap};
use ferrokern_std::hopper::wgmma::{self, Accumulator, Descriptor};

use super::epilogue::{self, Epilogue};
use super::ring::{Cursor, Ring};
use super::{Maps, OUTPUT_ROWS, SLAB, Shape, Tile, for_each_piece, play_roles};
use crate::element::Element;
use crate::matmul::Bias;

/// The results, as a stack of matrices. A box is one warp's rows of a slab.
pub type ResultMap<'a, T> =
    OutputMap<'a, T, 3, Box2d<{ OUTPUT_ROWS as usize }, { SLAB as usize }, 128>>;

/// What to compute.
#[repr(C)]
pub struct Job {
    /// The operands and the tiling.
    pub product: super::Job,
    /// What is added to sums that are rounded.
    pub bias: Bias,
}

macro_rules! shapes {
    ($(#[doc = $doc:literal] $name:ident { n: $n:literal, cluster: $cluster:literal, stages: $stages:literal })*) => {$(
        #[doc = $doc]
        pub struct $name;

        impl Shape for $name {
            const TILE: Tile = Tile { n: $n, cluster: $cluster, stages: $stages };
            type Sums = [f32; $n / 2];
            const ZERO: Self::Sums = [0.0; $n / 2];
        }
    )*};
}

shapes! {
    /// The fastest, where there are enough tiles.
    Large { n: 256, cluster: 2, stages: 4 }
    /// For results whose last round of large tiles would leave most multiprocessors idle.
    Narrow { n: 192, cluster: 2, stages: 4 }
    /// A quarter of a large tile's work in each piece.
    Medium { n: 128, cluster: 1, stages: 6 }
    /// An eighth.
    Small { n: 64, cluster: 1, stages: 8 }
}

/// Does one thread's share. The sums are rounded and stored to `c` if there is one, and otherwise
/// written to the job's `partials`.
///
/// # Safety
/// The job must be for these arrays, and its tiling for tiles of `S`. The grid must be whole clusters,
/// of blocks of [`THREADS`](super::THREADS) with the tile's [`shared_bytes`](super::Tile::shared_bytes).
#[inline(always)]
pub unsafe fn run<S: Shape, const A_ALONG_K: bool, const B_ALONG_K: bool, T: Half + Element>(
    maps: Maps<'_, T, A_ALONG_K, B_ALONG_K>,
    c: Option<ResultMap<'_, T>>,
    job: &Job,
) {
    // SAFETY: the caller's promise.
    unsafe {
        play_roles::<S, T, A_ALONG_K, B_ALONG_K>(
            maps,
            &job.product,
            #[inline(always)]
            |ring, warp| consume::<S, A_ALONG_K, B_ALONG_K, T>(c, job, ring, warp),
        )
    }
}

#[inline(always)]
unsafe fn consume<S: Shape, const A_ALONG_K: bool, const B_ALONG_K: bool, T: Half + Element>(
    c: Option<ResultMap<'_, T>>,
    Job { product: job, bias }: &Job,
    ring: &Ring<S>,
    warp: u32,
) {
    let mut cursor = Cursor::default();
    let mut sums = S::ZERO;
    let mut epilogue = Epilogue::<S, T>::new(c, ring.after_stages(), warp);
    for_each_piece::<S>(
        &job.tiling,
        #[inline(always)]
        |piece, row, column| {
            let steps = ((piece.k_end - piece.k_start) as u32).div_ceil(SLAB);
            if row + warp / 4 * SLAB >= job.a.outer {
                // This warpgroup has no rows, and its products would slow those of the other.
                for _ in 0..steps {
                    // SAFETY: the warp walks the ring in step with the producer, and reads no stage.
                    unsafe {
                        ring.wait_filled(cursor);
                        ferrokern_std::warp::sync_warp(u32::MAX);
                        ring.release_if(cursor, true);
                    }
                    cursor.advance::<S>();
                }
                return;
            }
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
                let corner = [column, row, piece.target];
                if c.is_some() {
                    epilogue.take(corner, sums.as_ref(), bias);
                } else if row < job.a.outer {
                    epilogue::write_partials(&job.partials, corner, sums.as_ref());
                }
            }
        },
    );
    // SAFETY: the whole warp is here.
    unsafe { epilogue.finish() };
}
