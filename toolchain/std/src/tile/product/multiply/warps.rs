//! A product by `mma.sync`, for which each warp loads its operands into registers.
//!
//! The order of K within one instruction does not matter as long as both operands have the same. So a lane
//! takes the same items of K as it has columns in a matrix, and a left operand in registers needs no shuffle.

use core::array::from_fn;
use core::mem::transmute_copy;

use super::{Factor, Source};
use crate::ampere::mma::load_matrices;
use crate::entry::unrolled;
use crate::platform;
use crate::tile::product::fragments::{Fragments, Place, WARPGROUP_ROWS};
use crate::tile::product::roles::lane;
use crate::tile::product::stage::Stage;

/// The four words that a lane has of 16 x 16 items of 16 bits, by one `ldmatrix`. They start at the constant
/// `corner`, counted from the warp's `first_row`. Word `i` is from 8 x 8 of them: `i % 2` down and `i / 2`
/// across. Its pair lies along K, which `is_left` says is across.
///
/// # Safety
/// The whole warp must make this call, as a consumer. The items must be in the matrix, at multiples of 16. A
/// first row other than zero needs a corner whose row is a multiple of 64.
#[inline(always)]
unsafe fn load_words<T: Factor>(
    stage: Stage<'_, T>,
    first_row: usize,
    corner: [usize; 2],
    is_left: bool,
) -> [T::Word; 4] {
    let geometry = stage.geometry;
    let (row, byte) = stage.stored([first_row + lane() / 8 % 2 * 8, lane() / 16 * 8]);
    let (rows, bytes) = stage.stored(corner);
    let within_box = bytes % geometry.width;
    let own = geometry.moved(geometry.locate(row + lane() % 8, byte), 0, within_box);
    // SAFETY: each lane names 16 aligned bytes of the stage. A word of 16-bit floats is a `u32`.
    unsafe {
        // LLVM would merge the rest of the corner into the swizzle's XOR. Each load would then need a register
        // and an instruction for its address, and no register would be left to load ahead.
        let own = platform::opaque(own as usize, geometry.bytes());
        let line = stage.data.add(own).add(geometry.unswizzled(rows, bytes - within_box) as usize);
        transmute_copy(&match is_left == stage.transposed {
            true => load_matrices::<true>(line),
            false => load_matrices::<false>(line),
        })
    }
}

/// # Safety
/// The whole warp must make this call, as a consumer that has waited for the stages.
#[cfg_attr(target_os = "cuda", inline(always))]
#[cfg_attr(not(target_os = "cuda"), cold, inline(never))]
pub unsafe fn multiply<T: Factor, const R: usize, const K: usize, const N: usize>(
    sums: &mut [T::Sum],
    a: Source<'_, T, R, K>,
    b: Stage<'_, T>,
) {
    let (groups, sums) = (Fragments::<R, N>::ROW_GROUPS, sums.as_chunks_mut::<4>().0);
    for step in unrolled(0..K / T::DEPTH) {
        // The number, among the lane's columns of A, of an item of one of its two words along K.
        let across = |word: usize, lane: usize| (2 * step + word) * T::LANES + lane;
        // SAFETY: the caller guarantees the warp and the stages. Every place and index is inside its matrix.
        unsafe {
            let mut left = [core::mem::zeroed::<[T::Word; 4]>(); 2];
            for group in unrolled(0..groups) {
                let place =
                    |i: usize, lane| Place { down: 2 * group + i % 2, across: across(i / 2, lane) };
                left[group] = match a {
                    Source::Shared(a) if const { size_of::<T>() == 2 } => {
                        let first_row = Fragments::<R, K>::warp_row(0);
                        load_words(a, first_row, [group * WARPGROUP_ROWS, step * 16], true)
                    }
                    _ => from_fn(|i| T::word(|lane| a.get(place(i, lane)))),
                };
            }
            for pair in unrolled(0..N / 16) {
                let right: [T::Word; 4] = match const { size_of::<T>() == 2 } {
                    true => load_words(b, 0, [step * 16, pair * 16], false),
                    false => from_fn(|i| {
                        let k = |at| {
                            Fragments::<1, K>::index(Place { down: 0, across: across(i % 2, at) })
                                [1]
                        };
                        T::word(|at| b.item([k(at), pair * 16 + i / 2 * 8 + lane() / 4]))
                    }),
                };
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
