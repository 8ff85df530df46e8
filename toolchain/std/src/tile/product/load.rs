//! Moves a part of an array straight to registers or back, without the pipeline.

use core::array::from_fn;

use super::Matrix;
use super::fragments::{Fragments, Place};
use crate::entry::unrolled;
use crate::tile::shape::padded;
use crate::{Plain, Scatter, View, vector};

impl<T: Plain, const R: usize, const C: usize> Matrix<T, R, C> {
    /// The part of a `View` or a slice that starts at `origin`, with zeros for what lies outside. A matrix of
    /// one row or one column can come from an array of one axis.
    ///
    /// It suits a bias or a mask. The producer does not load it ahead, but the consumers wait for it only
    /// where they first use it.
    #[inline(always)]
    #[track_caller]
    pub fn load<'a, const N: usize>(array: impl Into<View<'a, T, N>>, origin: [usize; N]) -> Self {
        let lengths =
            const { if N == 1 { padded::<_, N>(&[R * C], 1) } else { padded(&[R, C], 1) } };
        let (array, index) = (array.into(), Fragments::<R, C>::fresh_indices());
        let ((data, strides), shape) = (array.start_and_strides(), array.shape());
        let offset = |axis: usize| strides[axis].wrapping_mul(origin[axis].cast_signed());
        let first = data.wrapping_byte_offset((0..N).map(offset).fold(0, isize::wrapping_add));
        let row_stride = if R == 1 { 0 } else { strides[N.saturating_sub(2)] };
        let is_inside =
            (0..N).all(|axis| shape[axis].saturating_sub(origin[axis]) >= lengths[axis]);
        let has_pairs = (C > 1)
            & (strides[N - 1] == size_of::<T>() as isize)
            & (first.addr() | row_stride as usize)
                .is_multiple_of(vector::alignment(2 * size_of::<T>()));
        if is_inside & has_pairs {
            return Self::from_places(|place| {
                let [row, column] = index(Place { across: place.across & !1, ..place });
                // SAFETY: the whole matrix is inside the array, and each even column is aligned for a pair.
                let pair: [T; 2] = unsafe {
                    vector::load(first.byte_offset(row as isize * row_stride).add(column))
                };
                pair[place.across % 2]
            });
        }
        Self::from_places(|place| {
            let item = array.get(Self::in_array(origin, index(place)));
            // SAFETY: zeros are a valid `Plain`.
            item.copied().unwrap_or(unsafe { core::mem::zeroed() })
        })
    }

    /// The reverse of [`load`](Self::load): writes the items that lie inside the array, one by one. It suits a
    /// value for each row.
    #[inline(always)]
    #[track_caller]
    pub fn store<const N: usize>(&self, array: Scatter<'_, T, N>, origin: [usize; N]) {
        self.indexed().for_each(|(index, item)| {
            let at = Self::in_array(origin, index);
            if unrolled(0..N).fold(true, |all, axis| all & (at[axis] < array.shape()[axis])) {
                // SAFETY: the index is in bounds.
                unsafe { array.set_unchecked(at, item) };
            }
        });
    }

    /// Where the item at `[row, column]` is in an array, if the matrix starts at `origin`.
    #[inline(always)]
    fn in_array<const N: usize>(origin: [usize; N], [row, column]: [usize; 2]) -> [usize; N] {
        const {
            assert!(
                N > 1 || R == 1 || C == 1,
                "only a matrix of one row or one column can come from an array of one axis, or go to one"
            );
        }
        let within = if N == 1 { [0, row + column] } else { [row, column] };
        from_fn(|axis| {
            origin[axis].wrapping_add((axis + 2).checked_sub(N).map_or(0, |it| within[it]))
        })
    }
}
