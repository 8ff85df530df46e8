//! Step 10: a thread keeps 8 x 8 sums in registers, where each value that it reads serves 8 of them.

use core::array::from_fn;

use ferrokern_std::atomic::{AtomicF32, Ordering};
use ferrokern_std::prelude::*;

/// A block's threads stand in a square of this side.
const SIDE: usize = 16;
const THREADS: usize = SIDE * SIDE;
/// A thread has `PATCH` x `PATCH` sums, and so a block `TILE` x `TILE`.
const PATCH: usize = 8;
const TILE: usize = SIDE * PATCH;
/// How much of the depth is in shared memory at once.
const STEP: usize = 8;

/// Copies this thread's share of the tile that starts at `[top, left]`, with zeros beyond the edges.
///
/// # Safety
/// The block must have `THREADS` threads along x alone, and make no other use of `tile` between the
/// barriers before and after this call.
#[inline(always)]
unsafe fn fill<const ROWS: usize, const COLUMNS: usize>(
    tile: *mut [[f32; COLUMNS]; ROWS],
    matrix: View<f32, 2>,
    [top, left]: [usize; 2],
) {
    let t = thread::thread_idx_x() as usize;
    for round in 0..ROWS * COLUMNS / THREADS {
        // Neighbouring threads copy neighbours, whichever sums they have.
        let (y, x) = (round * (THREADS / COLUMNS) + t / COLUMNS, t % COLUMNS);
        let value = matrix.get([top + y, left + x]).copied().unwrap_or(0.0);
        // SAFETY: the caller has reserved the tile, and no other thread has this cell.
        unsafe { (*tile)[y][x] = value };
    }
}

/// `c = a @ b`. The grid needs a block of 256 threads for each 128 x 128 tile of `c`.
///
/// An `Output` would choose each thread's elements itself. Atomics are how safe Rust lets a thread
/// write any element, and a relaxed store is still one store instruction.
#[kernel(max_block_threads = 256, min_blocks = 2)]
pub fn matmul(a: View<f32, 2>, b: View<f32, 2>, c: &[AtomicF32]) {
    let ([rows, depth], [_, columns]) = (a.shape(), b.shape());
    assert!(b.shape()[0] == depth && c.len() == rows * columns, "the shapes do not fit");
    // `max_block_threads` allows no more, so the block's other axes are 1.
    assert!(thread::block_dim_x() as usize == THREADS, "a block must have 256 threads");

    let t = thread::thread_idx_x() as usize;
    let (y, x) = (t / SIDE, t % SIDE);
    let top = thread::block_idx_y() as usize * TILE;
    let left = thread::block_idx_x() as usize * TILE;
    let a_tile = shared_array![[[f32; STEP]; TILE]; 1];
    let b_tile = shared_array![[[f32; TILE]; STEP]; 1];

    // Registers have no addresses. An array stays in them only if every loop over it has a constant
    // length, and so can be unrolled.
    let mut sums = [[0.0; PATCH]; PATCH];
    for start in (0..depth).step_by(STEP) {
        // SAFETY: the block's size was checked, and barriers part these writes from all reads.
        unsafe {
            fill(a_tile, a, [top, start]);
            fill(b_tile, b, [start, left]);
        }
        thread::sync_threads();

        for k in 0..STEP {
            // A thread's rows and columns lie `SIDE` apart, so that neighbouring threads read
            // neighbouring banks. With 8 columns side by side, four threads would meet in a bank.
            // SAFETY: every cell was written before the barrier, and none is until the next.
            let (of_a, of_b): ([f32; PATCH], [f32; PATCH]) = unsafe {
                (from_fn(|i| (*a_tile)[y + i * SIDE][k]), from_fn(|j| (*b_tile)[k][x + j * SIDE]))
            };
            for i in 0..PATCH {
                for j in 0..PATCH {
                    sums[i][j] = of_a[i].mul_add(of_b[j], sums[i][j]);
                }
            }
        }
        thread::sync_threads();
    }

    for i in 0..PATCH {
        for j in 0..PATCH {
            let (row, column) = (top + y + i * SIDE, left + x + j * SIDE);
            if row < rows && column < columns {
                c[row * columns + column].store(sums[i][j], Ordering::Relaxed);
            }
        }
    }
}
