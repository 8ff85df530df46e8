//! The peak rate of tensor cores for `f64`, through `mma` from registers.

use ferrokern_std::ampere::mma::Factor;
use ferrokern_std::prelude::*;

/// The number of independent accumulators, which hide the latency of an instruction.
const SUMS: usize = 8;
/// The K of one `mma` instruction, which is `8 * K` operations for each thread.
const K: usize = 8;
const REPEATS: usize = 4096 / (8 * K) / SUMS;

/// Derives `rounds` from the accumulators and writes that, which proves that the work was done.
#[kernel(min_arch = "sm_80", max_block_threads = 256)]
pub fn probe(rounds: u32, out: Output<f32>) {
    let ones = 1.0;
    let mut sums = [[0.0; 4]; SUMS];
    for _ in 0..rounds {
        for _ in 0..REPEATS {
            for sum in &mut sums {
                // SAFETY: the benchmark launches whole warps, and all lanes do the same.
                unsafe { f64::multiply(sum, [ones; 4], [ones; 2]) };
            }
        }
    }
    let total: f64 = sums.as_flattened().iter().sum();
    for (_, slot) in out {
        *slot = (total / (4 * SUMS * REPEATS * K) as f64) as f32;
    }
}
