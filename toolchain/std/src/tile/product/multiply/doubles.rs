//! A product of `f64` by `mma.sync`. `ldmatrix` has no such type, so each lane reads its items one by one.
//!
//! Both operands need only agree on the order of K. Of each 16 items, a lane takes the four that it has as
//! columns of a matrix, but each of four neighbouring lanes starts with another: they read the items 0, 3, 12
//! and 15 together. Half a warp then covers all banks, whether K runs along the stored rows or across them.

use core::array::from_fn;
use core::hint::select_unpredictable;

use super::{Factor, Source};
use crate::entry::unrolled;
use crate::tile::product::fragments::{Fragments, Place};
use crate::tile::product::roles::lane;
use crate::tile::product::stage::Stage;

/// The items of K that a lane's four `turn`s span. They are one row of a box.
const SPAN: usize = 16;

/// The lane's item for one `turn` of the `span` of K with this number. It is `lane / 4` past `outer`, which is
/// a row of A or a column of B.
///
/// # Safety
/// The caller must be a consumer. `outer` must be a multiple of 8, and it and the span inside the matrix.
#[inline(always)]
unsafe fn read<T: Factor>(
    stage: Stage<'_, T>,
    is_left: bool,
    outer: usize,
    span: usize,
    turn: usize,
) -> T::Word {
    let stored = |outer, k| stage.stored(if is_left { [outer, k] } else { [k, outer] });
    let locate = |(row, byte)| stage.geometry.locate(row, byte);
    let own = locate(stored(lane() / 4, lane() % 2 * 3 + lane() / 2 % 2 * 12));
    // The swizzle is linear over XOR. What it does not touch is added, which a load does for free.
    let near = if is_left == stage.transposed { outer % SPAN } else { 0 };
    let (rows, bytes) = stored(outer - near, span * SPAN);
    let offset = own ^ locate(stored(near, turn / 2 * 8 + turn % 2));
    // SAFETY: the caller guarantees that the item is inside the stage, for which it has waited.
    unsafe {
        let first = stage.data.add(offset as usize);
        first.add(stage.geometry.unswizzled(rows, bytes) as usize).cast::<T::Word>().read()
    }
}

/// Puts a lane's four columns of a span into the order of its turns.
#[inline(always)]
fn in_turns<T: Copy>(mut items: [T; 4]) -> [T; 4] {
    for bit in unrolled([1, 2]) {
        items = from_fn(|at| select_unpredictable(lane() & bit == 0, items[at], items[at ^ bit]));
    }
    items
}

/// # Safety
/// The whole warp must make this call, as a consumer that has waited for the stages. `T` must be `f64`.
#[cfg_attr(target_os = "cuda", inline(always))]
#[cfg_attr(not(target_os = "cuda"), cold, inline(never))]
pub unsafe fn multiply<T: Factor, const R: usize, const K: usize, const N: usize>(
    sums: &mut [T::Sum],
    a: Source<'_, T, R, K>,
    b: Stage<'_, T>,
) {
    let (groups, sums) = (Fragments::<R, N>::ROW_GROUPS, sums.as_chunks_mut::<4>().0);
    for step in unrolled(0..K / T::DEPTH) {
        let (span, turn) = (step / 2, step % 2 * 2);
        // SAFETY: the caller guarantees the warp and the stages. Every place and index is inside its matrix.
        unsafe {
            let mut left = [core::mem::zeroed::<[T::Word; 4]>(); 2];
            for part in unrolled(0..4 * groups) {
                let (group, word) = (part / 4, part % 4);
                left[group][word] = match a {
                    Source::Shared(a) => {
                        let row = Fragments::<R, K>::warp_row(group) + word % 2 * 8;
                        read(a, true, row, span, turn + word / 2)
                    }
                    Source::Registers(a) => {
                        let down = 2 * group + word % 2;
                        let own = from_fn(|at| a.get(Place { down, across: 4 * span + at }));
                        T::word(|_| in_turns(own)[turn + word / 2])
                    }
                };
            }
            for column in unrolled(0..N / 8) {
                let right = from_fn(|word| read(b, false, column * 8, span, turn + word));
                for group in unrolled(0..groups) {
                    T::mma(&mut sums[group * N / 8 + column], left[group], right);
                }
            }
        }
    }
}
