//! The peak rate of `i32` multiply-adds, from registers.

use ferrokern_std::prelude::*;

/// The number of independent accumulators, which hide the latency of an instruction.
const SUMS: usize = 16;
/// The multiply-adds for each accumulator in a round. Each counts as two of the 4096 operations.
const REPEATS: u32 = 128;
/// The length of the inner loop, which is short enough for the compiler to unroll.
const UNROLLED: u32 = 8;

/// Derives `rounds` from the accumulators and writes that, which proves that the work was done.
#[kernel]
pub fn probe(rounds: u32, out: Output<f32>) {
    // The compiler cannot know that this is one.
    let one = thread::block_dim_y() as i32;
    // Sums that were the same in all lanes would be computed once for the warp.
    let lane = warp::lane_id() as usize;
    for (_, slot) in out {
        let mut sums: [i32; SUMS] = core::array::from_fn(|i| (i + lane) as i32);
        for _ in 0..rounds * (REPEATS / UNROLLED) {
            for _ in 0..UNROLLED {
                for sum in &mut sums {
                    *sum = sum.wrapping_mul(one).wrapping_add(one);
                }
            }
        }
        let gains = sums
            .iter()
            .enumerate()
            .map(|(i, sum)| (sum - (i + lane) as i32) as f32 / REPEATS as f32);
        *slot = gains.sum::<f32>() / SUMS as f32;
    }
}
