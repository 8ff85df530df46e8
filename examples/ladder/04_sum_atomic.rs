//! Step 4: many threads make one result, by an atomic addition for each element.

use ferrokern_std::atomic::{AtomicF32, Ordering};
use ferrokern_std::prelude::*;

/// Adds all of `x` to `total[0]`. The grid needs a thread for each element.
#[kernel]
pub fn sum(x: &[f32], total: &[AtomicF32]) {
    let (block, t) = (thread::block_idx_x() as usize, thread::thread_idx_x() as usize);
    let i = block * thread::block_dim_x() as usize + t;

    // The last block may reach past the end.
    if let Some(&value) = x.get(i) {
        // With a plain `+=`, two threads could read the same old total, and one value would be
        // lost. `Relaxed` is enough, since nothing reads the total until the kernel has ended.
        total[0].fetch_add(value, Ordering::Relaxed);
    }
}
