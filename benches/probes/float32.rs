//! The peak rate of `f32` multiply-adds, from registers.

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
    let one = thread::block_dim_y() as f32;
    for (_, slot) in out {
        let mut sums: [f32; SUMS] = core::array::from_fn(|i| i as f32);
        for _ in 0..rounds * (REPEATS / UNROLLED) {
            for _ in 0..UNROLLED {
                for sum in &mut sums {
                    *sum = sum.mul_add(one, 1.0);
                }
            }
        }
        let gains =
            sums.iter().enumerate().map(|(i, sum)| (sum - i as f32) as f32 / REPEATS as f32);
        *slot = gains.sum::<f32>() / SUMS as f32;
    }
}
