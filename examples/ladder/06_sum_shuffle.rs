//! Step 6: the lanes of a warp read one another's registers, with no memory and no barrier.

use ferrokern_std::atomic::{AtomicF32, Ordering};
use ferrokern_std::prelude::*;

const LANES: usize = warp::WARP_SIZE as usize;
/// As many warps as lanes, so that one warp can add up the sums of all.
const THREADS: usize = LANES * LANES;

/// Step 5's folding, within a warp. Only lane 0 gets the whole sum.
#[inline(always)]
fn warp_sum(mut value: f32) -> f32 {
    for half in [16, 8, 4, 2, 1] {
        value += warp::shuffle_down(value, half);
    }
    value
}

/// Adds all of `x` to `total[0]`. The grid needs a thread for each element.
#[kernel(max_block_threads = 1024)]
pub fn sum(x: &[f32], total: &[AtomicF32]) {
    // A block has no more threads than this, so its other axes are 1, and no two share a `t`.
    assert!(thread::block_dim_x() as usize == THREADS, "a block must have 1024 threads");
    let (block, t) = (thread::block_idx_x() as usize, thread::thread_idx_x() as usize);
    let (warp, lane) = (t / LANES, t % LANES);

    // A thread past the end stays and brings a zero, because another will read its register.
    let value = x.get(block * THREADS + t).copied().unwrap_or(0.0);
    let of_warp = warp_sum(value);

    // A shuffle cannot leave its warp, so the warps still meet in shared memory, but only once.
    let cells = shared_array![f32; LANES];
    if lane == 0 {
        // SAFETY: there is a cell for each warp, and one lane writes it.
        unsafe { *cells.add(warp) = of_warp };
    }
    thread::sync_threads();

    if warp == 0 {
        // SAFETY: every cell was written before the barrier, and none is after it.
        let of_block = warp_sum(unsafe { *cells.add(lane) });
        if lane == 0 {
            total[0].fetch_add(of_block, Ordering::Relaxed);
        }
    }
}
