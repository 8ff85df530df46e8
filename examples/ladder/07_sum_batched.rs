//! Step 7: each thread adds up a batch of elements by itself, before the threads meet.

use ferrokern_std::atomic::{AtomicF32, Ordering};
use ferrokern_std::prelude::*;

const BATCH: usize = 16;

/// Adds all of `x` to `total[0]`. The grid needs a thread for each 16 elements.
#[kernel(max_block_threads = 1024)]
pub fn sum(x: &[f32], total: &[AtomicF32]) {
    let (block, t) = (thread::block_idx_x() as usize, thread::thread_idx_x() as usize);
    let threads = thread::block_dim_x() as usize;

    // A thread's elements lie `threads` apart, so that in each load a warp reads neighbours. No
    // load depends on another, so all of the batch can be on its way at once.
    let first = block * threads * BATCH + t;
    let batch: [f32; BATCH] =
        core::array::from_fn(|i| x.get(first + i * threads).copied().unwrap_or(0.0));

    // This is step 6, as the device library has it for a block of any size.
    let of_block = block::sum(batch.iter().sum());
    if t == 0 {
        total[0].fetch_add(of_block, Ordering::Relaxed);
    }
}
