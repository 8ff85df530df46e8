//! A product without tensor cores, in which each lane computes its own sums by fused multiply-adds.

use core::hint::select_unpredictable;
use core::mem::MaybeUninit;

use super::{Factor, Source};
use crate::entry::unrolled;
use crate::platform::{self, Shuffle};
use crate::tile::product::fragments::{Fragments, Place};
use crate::tile::product::stage::Stage;

/// # Safety
/// The whole warp must make this call, as a consumer that has waited for the stages.
#[cfg_attr(target_os = "cuda", inline(always))]
#[cfg_attr(not(target_os = "cuda"), cold, inline(never))]
pub unsafe fn multiply<T: Factor, const R: usize, const K: usize, const N: usize>(
    sums: &mut [T::Sum],
    a: Source<'_, T, R, K>,
    b: Stage<'_, T>,
) {
    let mut left = [T::ZERO; 4];
    // SAFETY: each row is one of the lane's, and each `k` is a column of A and a row of B.
    unsafe {
        match a {
            Source::Shared(a) => {
                for k in 0..platform::hide_counter(K) {
                    for down in unrolled(0..Fragments::<R, K>::HEIGHT) {
                        let [row, _] = Fragments::<R, K>::index(Place { down, across: 0 });
                        left[down] = a.item([row, k]).to_total();
                    }
                    add_terms::<T, R, N>(sums, left, b, k);
                }
            }
            // Of each eight columns, four neighbouring lanes have a pair each. Registers cannot be indexed,
            // so after each eight the later pairs move up.
            Source::Registers(a) => {
                let (height, count) = (Fragments::<R, K>::HEIGHT, K / 8);
                let mut pairs = [[MaybeUninit::<[T; 2]>::uninit(); 32]; 4];
                for at in unrolled(0..height * count) {
                    let (down, across) = (at / count, at % count * 2);
                    pairs[down][at % count]
                        .write([0, 1].map(|odd| a.get(Place { down, across: across + odd })));
                }
                for k in 0..platform::hide_counter(K) {
                    platform::keep_rolled();
                    for down in unrolled(0..height) {
                        let [even, odd] = pairs[down][0].assume_init();
                        let own = select_unpredictable(k.is_multiple_of(2), even, odd).to_total();
                        left[down] =
                            platform::shuffle(Shuffle::Index, u32::MAX, own, k as u32 / 2 % 4, 4).0;
                    }
                    add_terms::<T, R, N>(sums, left, b, k);
                    if k % 8 == 7 {
                        for at in unrolled(0..height * (count - 1)) {
                            pairs[at % height][at / height] = pairs[at % height][at / height + 1];
                        }
                    }
                }
            }
        }
    }
}

/// Adds the terms for one `k`. `left` has that item of each of the lane's rows of A.
///
/// # Safety
/// As for [`multiply`], and `k` must be a row of `b`.
#[inline(always)]
unsafe fn add_terms<T: Factor, const R: usize, const N: usize>(
    sums: &mut [T::Sum],
    left: [T::Sum; 4],
    b: Stage<'_, T>,
    k: usize,
) {
    for across in unrolled(0..Fragments::<R, N>::WIDTH) {
        let [_, column] = Fragments::<1, N>::index(Place { down: 0, across });
        // SAFETY: the caller guarantees the row, and the column is one of the lane's.
        let right = unsafe { b.item([k, column]) }.to_total();
        for down in unrolled(0..Fragments::<R, N>::HEIGHT) {
            let sum = &mut sums[Fragments::<R, N>::slot(false, Place { down, across })];
            *sum = T::mul_add(left[down], right, *sum);
        }
    }
}
