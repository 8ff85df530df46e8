//! Step 11: a warp multiplies small matrices of float16 in one instruction, on tensor cores.
//!
//! One `mma` adds a product of 16 x 16 by 16 x 8 to 16 x 8 sums of float32. Each of the three is a
//! *fragment*: it is spread over the registers of the warp's 32 lanes, in a layout that the
//! hardware sets and `ferrokern_std::ampere::mma` lists.

use core::array::from_fn;

use ferrokern_std::ampere::mma::{self, Factor};
use ferrokern_std::atomic::{AtomicF32, Ordering};
use ferrokern_std::prelude::*;

const THREADS: usize = 256;
/// A block has `TILE` x `TILE` sums. Its 8 warps stand in 2 rows of 4, and each has 64 x 32.
const TILE: usize = 128;
const WARP_ROWS: usize = 64;
const WARP_COLUMNS: usize = 32;
const WARPS_ACROSS: usize = TILE / WARP_COLUMNS;
/// A warp's sums, counted in fragments.
const DOWN: usize = WARP_ROWS / 16;
const ACROSS: usize = WARP_COLUMNS / 8;
/// How much of the depth is in shared memory at once.
const STEP: usize = 64;

/// Eight neighbours in a row, which move in one instruction. Copying them one by one would leave
/// the tensor cores idle.
type Chunk = Aligned<[f16; 8]>;

/// A row of a tile in shared memory. `load_matrices` reads a chunk from each of 8 rows at once, and
/// the gap moves those into different banks.
#[repr(C)]
struct Padded<const CHUNKS: usize> {
    chunks: [Chunk; CHUNKS],
    gap: Chunk,
}

/// Copies this thread's share of the tile that starts at `[top, left]`, with zeros beyond the edges.
///
/// # Safety
/// The block must have `THREADS` threads along x alone, and make no other use of `tile` between the
/// barriers before and after this call.
#[inline(always)]
unsafe fn fill<const ROWS: usize, const CHUNKS: usize>(
    tile: *mut [Padded<CHUNKS>; ROWS],
    matrix: View<Chunk, 2>,
    [top, left]: [usize; 2],
) {
    let t = thread::thread_idx_x() as usize;
    for round in 0..ROWS * CHUNKS / THREADS {
        // Neighbouring threads copy neighbours, whichever sums they have.
        let (y, x) = (round * (THREADS / CHUNKS) + t / CHUNKS, t % CHUNKS);
        let chunk = matrix.get([top + y, left / 8 + x]).copied().unwrap_or_default();
        // SAFETY: the caller has reserved the tile, and no other thread has this chunk.
        unsafe { (*tile)[y].chunks[x] = chunk };
    }
}

/// Reads the 16 x 16 values at `[top, left]` of a tile: one fragment of `a`, or, transposed, two of
/// `b` that lie side by side.
///
/// # Safety
/// The whole warp must make this call. The tile must be filled, and stay as it is meanwhile.
#[inline(always)]
unsafe fn load_square<const TRANSPOSE: bool, const ROWS: usize, const CHUNKS: usize>(
    tile: *const [Padded<CHUNKS>; ROWS],
    [top, left]: [usize; 2],
) -> [u32; 4] {
    // Each lane names a chunk: the first 16 lanes the rows' left halves, and the rest their right.
    let lane = thread::thread_idx_x() as usize % 32;
    let (y, x) = (top + lane % 16, left / 8 + lane / 16);
    // SAFETY: the whole warp is here, the tile is filled, and a chunk is 16 aligned bytes.
    unsafe { mma::load_matrices::<TRANSPOSE>((&raw const (*tile)[y].chunks[x]).cast()) }
}

/// `c = a @ b`. The grid needs a block of 256 threads for each 128 x 128 tile of `c`.
#[kernel(max_block_threads = 256, min_blocks = 2, min_arch = "sm_80")]
pub fn matmul(a: View<Chunk, 2>, b: View<Chunk, 2>, c: &[AtomicF32]) {
    let (rows, depth, columns) = (a.shape()[0], 8 * a.shape()[1], 8 * b.shape()[1]);
    assert!(b.shape()[0] == depth && c.len() == rows * columns, "the shapes do not fit");
    // `max_block_threads` allows no more, so the block's other axes are 1.
    assert!(thread::block_dim_x() as usize == THREADS, "a block must have 256 threads");

    let t = thread::thread_idx_x() as usize;
    let (warp, lane) = (t / 32, t % 32);
    let (y, x) = (warp / WARPS_ACROSS * WARP_ROWS, warp % WARPS_ACROSS * WARP_COLUMNS);
    let top = thread::block_idx_y() as usize * TILE;
    let left = thread::block_idx_x() as usize * TILE;
    let a_tile = shared_array![[Padded<{ STEP / 8 }>; TILE]; 1];
    let b_tile = shared_array![[Padded<{ TILE / 8 }>; STEP]; 1];

    let mut sums = [[[0.0; 4]; ACROSS]; DOWN];
    for start in (0..depth).step_by(STEP) {
        // SAFETY: the block's size was checked, and barriers part these writes from all reads.
        unsafe {
            fill(a_tile, a, [top, start]);
            fill(b_tile, b, [start, left]);
        }
        thread::sync_threads();

        for k in (0..STEP).step_by(16) {
            // SAFETY: every warp is whole, and its lanes all come here. Every cell was written
            // before the barrier, and none is until the next.
            unsafe {
                let of_a: [_; DOWN] =
                    from_fn(|i| load_square::<false, _, _>(a_tile, [y + 16 * i, k]));
                let squares: [_; ACROSS / 2] =
                    from_fn(|j| load_square::<true, _, _>(b_tile, [k, x + 16 * j]));
                let (of_b, _) = squares.as_flattened().as_chunks::<2>();
                for i in 0..DOWN {
                    for j in 0..ACROSS {
                        f16::multiply(&mut sums[i][j], of_a[i], of_b[j]);
                    }
                }
            }
        }
        thread::sync_threads();
    }

    // Of each fragment, a lane has two neighbours in one row, and the two that lie 8 rows below.
    let (top, left) = (top + y + lane / 4, left + x + lane % 4 * 2);
    for i in 0..DOWN {
        for j in 0..ACROSS {
            for n in 0..4 {
                let (row, column) = (top + 16 * i + n / 2 * 8, left + 8 * j + n % 2);
                if row < rows && column < columns {
                    c[row * columns + column].store(sums[i][j][n], Ordering::Relaxed);
                }
            }
        }
    }
}
