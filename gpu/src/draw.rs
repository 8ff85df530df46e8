//! The values of a random array.

use ferrokern_std::GpuFloat;
use ferrokern_std::random::{Draw, Philox};

/// How many elements share a subsequence of Philox.
pub const BATCH: usize = 4;

/// The values of one batch, in the array of this `number` from this `seed`. Each array takes the next two blocks of
/// every subsequence, which is what four `f64` need.
#[inline(always)]
pub fn batch<F: GpuFloat>(
    [seed, number]: [u64; 2],
    index: usize,
    is_normal: bool,
    [shift, scale]: [F; 2],
) -> [F; BATCH]
where
    [F; BATCH]: Draw,
{
    let mut generator = Philox::new(seed, index as u64);
    generator.skip_blocks(number.wrapping_mul(2));
    let values: [F; BATCH] = if is_normal { generator.normal() } else { generator.uniform() };
    values.map(|value| value.mul_add(scale, shift))
}
