//! Turns a matrix in registers into the left operand of `mma.sync` or `wgmma`.

use core::array::from_fn;
use core::mem::transmute_copy;

use super::Factor;
use crate::platform::{self, Shuffle};
use crate::tile::product::fragments::Place;
use crate::tile::product::matrix::Reader;
use crate::tile::product::roles::lane;

/// A lane's four words of one row `group`, for one `step` of K.
///
/// # Safety
/// The whole warp must make this call, as a consumer. The group and the step must be in the matrix.
#[inline(always)]
pub unsafe fn from_registers<T: Factor, const R: usize, const K: usize>(
    items: Reader<'_, T, R, K>,
    group: usize,
    step: usize,
) -> [T::Word; 4] {
    from_fn(|i| {
        let (down, across) = (2 * group + i % 2, (2 * step + i / 2) * T::LANES);
        // SAFETY: these are the consumer's own places. A word of 8-bit items is a `u32`.
        unsafe {
            let own = T::word(|at| items.get(Place { down, across: across + at }));
            match const { size_of::<T>() == 1 } {
                true => transmute_copy(&adjacent_bytes(transmute_copy(&own))),
                false => own,
            }
        }
    })
}

/// Of 16 columns, lane `q` of four holds the pairs that start at `2 * q` and `2 * q + 8`. Tensor cores expect
/// it to have the four bytes from `4 * q` on, which two neighbouring lanes hold.
#[inline(always)]
fn adjacent_bytes(own: u32) -> u32 {
    let q = lane() as u32 % 4;
    let [first, second] = [0, 1].map(|next| {
        platform::shuffle(Shuffle::Index, u32::MAX, own, q % 2 * 2 + next, 4).0 >> (q / 2 * 16)
    });
    first & 0xffff | second << 16
}
