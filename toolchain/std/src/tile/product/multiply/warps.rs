//! A product by `mma.sync`, for which each warp loads its operands into registers.

use core::array::from_fn;
use core::mem::transmute_copy;

use super::{Factor, Source, words};
use crate::ampere::mma::load_matrices;
use crate::entry::unrolled;
use crate::platform;
use crate::tile::product::fragments::{Fragments, WARPGROUP_ROWS};
use crate::tile::product::roles::lane;
use crate::tile::product::stage::Stage;

/// The four words that a lane has of 16 rows of A or columns of B, for one step of K. They start at the constant
/// `corner`, counted from the warp's `first_row`. Word `i` is from a quarter of that part of the matrix: `i % 2`
/// down and `i / 2` across. Its items lie along K, which `is_left` says is across.
///
/// # Safety
/// The whole warp must make this call, as a consumer. The items must be in the matrix, at multiples of 16 and of
/// a step. A first row other than zero needs a corner whose row is a multiple of 64.
#[inline(always)]
unsafe fn load_words<T: Factor>(
    stage: Stage<'_, T>,
    first_row: usize,
    corner: [usize; 2],
    is_left: bool,
) -> [T::Word; 4] {
    let [height, width] = if is_left { [8, T::DEPTH / 2] } else { [T::DEPTH / 2, 8] };
    let is_k_major = is_left != stage.transposed;
    // `ldmatrix` can transpose only 16-bit items.
    if const { size_of::<T>() != 2 } && !is_k_major {
        return from_fn(|i| {
            let (row, column) = (first_row + corner[0] + i % 2 * height, corner[1] + i / 2 * width);
            T::word(|at| {
                let (outer, k) = (lane() / 4, lane() % 4 * T::LANES + at);
                let [down, across] = if is_left { [outer, k] } else { [k, outer] };
                // SAFETY: the caller guarantees a consumer, and that this quarter is in the matrix.
                unsafe { stage.item([row + down, column + across]) }
            })
        });
    }
    let geometry = stage.geometry;
    let (row, byte) = stage.stored([first_row + lane() / 8 % 2 * height, lane() / 16 * width]);
    let (rows, bytes) = stage.stored(corner);
    let within_box = bytes % geometry.width;
    let own = geometry.moved(geometry.locate(row + lane() % 8, byte), 0, within_box);
    // SAFETY: each lane names 16 aligned bytes of the stage. A word of 8-bit or 16-bit items is a `u32`.
    unsafe {
        // LLVM would merge the rest of the corner into the swizzle's XOR. Each load would then need a register
        // and an instruction for its address, and no register would be left to load ahead.
        let own = platform::opaque(own as usize, geometry.bytes());
        let line = stage.data.add(own).add(geometry.unswizzled(rows, bytes - within_box) as usize);
        transmute_copy(&match is_k_major {
            true => load_matrices::<false>(line),
            false => load_matrices::<true>(line),
        })
    }
}

/// # Safety
/// The whole warp must make this call, as a consumer that has waited for the stages. `T` must have 8 or 16
/// bits.
#[cfg_attr(target_os = "cuda", inline(always))]
#[cfg_attr(not(target_os = "cuda"), cold, inline(never))]
pub unsafe fn multiply<T: Factor, const R: usize, const K: usize, const N: usize>(
    sums: &mut [T::Sum],
    a: Source<'_, T, R, K>,
    b: Stage<'_, T>,
) {
    let (groups, sums) = (Fragments::<R, N>::ROW_GROUPS, sums.as_chunks_mut::<4>().0);
    for step in unrolled(0..K / T::DEPTH) {
        // SAFETY: the caller guarantees the warp and the stages. Every place and index is inside its matrix.
        unsafe {
            let mut left = [core::mem::zeroed::<[T::Word; 4]>(); 2];
            for group in unrolled(0..groups) {
                left[group] = match a {
                    Source::Shared(a) => {
                        let first_row = Fragments::<R, K>::warp_row(0);
                        load_words(a, first_row, [group * WARPGROUP_ROWS, step * T::DEPTH], true)
                    }
                    Source::Registers(a) => words::from_registers(a, group, step),
                };
            }
            for pair in unrolled(0..N / 16) {
                let right = load_words(b, 0, [step * T::DEPTH, pair * 16], false);
                for part in unrolled(0..2 * groups) {
                    let (group, half) = (part / 2, part % 2);
                    T::mma(
                        &mut sums[group * N / 8 + 2 * pair + half],
                        left[group],
                        [right[2 * half], right[2 * half + 1]],
                    );
                }
            }
        }
    }
}
