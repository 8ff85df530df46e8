//! The peak rate of `i32` multiply-adds, from registers.

use ferrokern_std::prelude::*;

/// Independent sums, so that none waits for the one before.
const SUMS: usize = 16;
/// With a multiplication and an addition each, that makes 4096 operations a round.
const REPEATS: u32 = 128;
/// As many of those as the compiler unrolls.
const UNROLLED: u32 = 8;

/// Writes `rounds`, counted the slow way.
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
