//! Writes a matrix from registers to its tile, without TMA.

use super::ProductTile;
use super::fragments::Fragments;
use super::matrix::Reader;
use super::products::pair;
use crate::{Plain, vector};

impl<T: Plain, const N: usize, const R: usize, const C: usize> ProductTile<'_, T, N, R, C> {
    /// # Safety
    /// The whole warp must make this call, as a consumer.
    #[inline(always)]
    pub(super) unsafe fn store_from_registers(&self, items: Reader<'_, T, R, C>) {
        Fragments::<R, C>::each(|place| {
            if let Some(first) = self.address(place).filter(|_| place.across.is_multiple_of(2)) {
                // SAFETY: the pair is this thread's. Rows are aligned, and own their last 16 bytes.
                unsafe { vector::store(first, pair(items, place)) };
            }
        });
    }
}
