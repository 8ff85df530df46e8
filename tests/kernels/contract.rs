//! What a signature tells a caller.

use ferrokern_std::prelude::*;

#[kernel(R = [1, 4])]
pub fn shift<const R: usize>(x: &[f32], out: Output<f32>) {
    for (i, slot) in out {
        *slot = x[(i + R) % x.len()];
    }
}

const LARGE: i32 = 1000;

/// `T` and `D` follow from the array, and the others do not.
#[kernel(T = [i32, i64], D = [2, 3], STEP = [-1, 1, LARGE], TWICE = [false, true])]
pub fn fill<T: Plain + From<i32>, const D: usize, const STEP: i32, const TWICE: bool>(
    out: Output<[T; D]>,
) {
    for (_, slot) in out {
        *slot = [T::from(if TWICE { 2 * STEP } else { STEP }); D];
    }
}

#[kernel(N = [2, 3])]
pub fn count_weights<const N: usize>(weights: [f32; N], out: Output<usize>) {
    for (_, slot) in out {
        *slot = weights.len();
    }
}

#[kernel(LETTER = ['a', 'z'])]
pub fn spell<const LETTER: char>(out: Output<u32>) {
    for (_, slot) in out {
        *slot = LETTER.into();
    }
}
