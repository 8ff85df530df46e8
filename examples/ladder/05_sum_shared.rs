//! Step 5: a block adds up its own elements in shared memory, and makes one atomic addition.

use ferrokern_std::atomic::{AtomicF32, Ordering};
use ferrokern_std::prelude::*;

const THREADS: usize = 1024;

/// Adds all of `x` to `total[0]`. The grid needs a thread for each element.
#[kernel(max_block_threads = 1024)]
pub fn sum(x: &[f32], total: &[AtomicF32]) {
    // A block has no more threads than this, so its other axes are 1, and no two share a `t`.
    assert!(thread::block_dim_x() as usize == THREADS, "a block must have 1024 threads");
    let (block, t) = (thread::block_idx_x() as usize, thread::thread_idx_x() as usize);

    // A thread past the end stays and brings a zero, because another will read its cell.
    let value = x.get(block * THREADS + t).copied().unwrap_or(0.0);
    let cells = shared_array![f32; THREADS];
    // SAFETY: cell `t` is inside, and is this thread's alone.
    unsafe { *cells.add(t) = value };

    // Each round folds the upper half onto the lower. That keeps the busy threads together, so
    // whole warps rest, and a warp's cells lie in 32 different banks.
    for half in [512, 256, 128, 64, 32, 16, 8, 4, 2, 1] {
        thread::sync_threads();
        if t < half {
            // SAFETY: the barrier follows all earlier writes. In this round nobody writes the
            // upper half, and only this thread touches cell `t`.
            unsafe { *cells.add(t) += *cells.add(t + half) };
        }
    }

    if t == 0 {
        // SAFETY: only this thread ever writes cell 0.
        total[0].fetch_add(unsafe { *cells }, Ordering::Relaxed);
    }
}
