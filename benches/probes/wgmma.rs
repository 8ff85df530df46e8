//! The peak rate of Hopper's tensor cores for `bf16`, through `wgmma` from shared memory.

use ferrokern_std::hopper::tma;
use ferrokern_std::hopper::wgmma::{self, Accumulator, Descriptor};
use ferrokern_std::prelude::*;

const COLUMNS: usize = 256;
/// Shared memory holds a 64 x 64 tile for each 64 columns of B. The first tile also serves as A.
const VALUES: usize = COLUMNS * 64;
const TILE_ALIGNMENT: usize = 1024;

/// Does one product a round, which is 4096 operations for each thread. It derives `rounds` from the
/// result and writes that, which proves that the work was done.
#[kernel(min_arch = "sm_90a", max_block_threads = 256)]
pub fn probe(rounds: u32, out: Output<f32>) {
    let memory = shared_array![bf16; VALUES + TILE_ALIGNMENT];
    let tiles = memory.wrapping_byte_add(memory.addr().wrapping_neg() % TILE_ALIGNMENT);
    let mut sums = [0.0; COLUMNS / 2];
    // SAFETY: the tiles lie inside the array, and are written before the barrier. The benchmark
    // launches whole warpgroups, and the sums are read only after the wait.
    unsafe {
        for i in (thread::thread_idx_x() as usize..VALUES).step_by(thread::block_dim_x() as usize) {
            tiles.add(i).write(bf16::ONE);
        }
        tma::fence();
        thread::sync_threads();
        let operand = Descriptor::<true>::new(tiles);
        for round in 0..rounds {
            wgmma::begin();
            sums.multiply::<bf16, _, _>(operand, operand, round > 0);
            wgmma::commit();
            wgmma::wait::<1>();
        }
        wgmma::wait::<0>();
    }
    sums.settle();
    for (_, slot) in out {
        *slot = sums[0] / 16.0;
    }
}
