//! The kernels that make an array from nothing.

use ferrokern_std::prelude::*;
use ferrokern_std::random::Draw;

use crate::draw::{self, BATCH};

/// Writes each element's index.
#[kernel]
pub fn count_up(out: Output<i64>) {
    for (i, slot) in out {
        *slot = i as i64;
    }
}

/// Writes the values of [`draw::batch`].
#[kernel(T = [f32, f64])]
pub fn random<T: GpuFloat>(
    source: [u64; 2],
    is_normal: bool,
    line: [T; 2],
    out: Output<Aligned<[T; BATCH]>>,
) where
    [T; BATCH]: Draw,
{
    for (i, slot) in out {
        *slot = Aligned(draw::batch(source, i, is_normal, line));
    }
}

list_kernels!(COUNT_UP_KERNEL, RANDOM_KERNEL);
