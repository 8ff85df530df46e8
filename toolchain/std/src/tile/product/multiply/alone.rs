//! A product on `cpu`, where one thread holds the whole of each matrix.

use alloc::vec::Vec;

use super::{Factor, Source};
use crate::platform;
use crate::tile::product::fragments::Place;
use crate::tile::product::stage::Stage;

/// The rows and the columns of the sums that stay in vector registers for all of K.
const HEIGHT: usize = 4;
const WIDTH: usize = 16;

/// # Safety
/// The caller must be alone in its block.
pub unsafe fn multiply<T: Factor, const R: usize, const K: usize, const N: usize>(
    sums: &mut [T::Sum],
    a: Source<'_, T, R, K>,
    b: Stage<'_, T>,
) {
    // SAFETY: the thread has every place, and has filled the stages itself.
    let (left, right) = unsafe {
        let left = packed::<_, HEIGHT, K>(R, |down, across| match a {
            Source::Shared(stage) => stage.item([down, across]).to_total(),
            Source::Registers(items) => items.get(Place { down, across }).to_total(),
        });
        (left, packed::<_, WIDTH, K>(N, |column, k| b.item([k, column]).to_total()))
    };
    platform::with_fma(
        #[inline(always)]
        || {
            for (rows, left) in
                sums.as_chunks_mut::<N>().0.chunks_exact_mut(HEIGHT).zip(left.chunks_exact(K))
            {
                for (strip, right) in right.chunks_exact(K).enumerate() {
                    let mut part: [[_; WIDTH]; HEIGHT] =
                        core::array::from_fn(|row| rows[row].as_chunks().0[strip]);
                    for (left, right) in left.iter().zip(right) {
                        for (sums, &factor) in part.iter_mut().zip(left) {
                            for (sum, &other) in sums.iter_mut().zip(right) {
                                *sum = T::mul_add(factor, other, *sum);
                            }
                        }
                    }
                    rows.iter_mut()
                        .zip(part)
                        .for_each(|(row, part)| row.as_chunks_mut().0[strip] = part);
                }
            }
        },
    );
}

/// Copies `len` rows of A or columns of B, `L` at a time, so that those items of each `k` are adjacent.
#[inline(always)]
fn packed<S, const L: usize, const K: usize>(
    len: usize,
    item: impl Fn(usize, usize) -> S,
) -> Vec<[S; L]> {
    (0..len / L * K)
        .map(|at| core::array::from_fn(|lane| item(at / K * L + lane, at % K)))
        .collect()
}
