//! The inputs that a row's reductions and `fill` can read.

use core::array::from_fn;

use super::vectors::Vectors;
use crate::{Plain, View, platform, vector};

/// A slice, a [`View`] of one axis, [`Column`], or a tuple of up to four of those. Its item is an
/// element, or a tuple of them.
pub trait Inputs: sealed::Inputs {}

impl<I: sealed::Inputs> Inputs for I {}

/// The input whose item is the number of its column.
///
/// ```
/// use ferrokern_std::prelude::*;
///
/// /// Keeps each row's elements up to the diagonal.
/// #[kernel]
/// pub fn lower_triangle(x: View<f32, 2>, out: Rows<f32>) {
///     for row in out {
///         let index = row.index();
///         row.fill((x.row(index), Column), |(value, column)| if column <= index { value } else { 0.0 });
///     }
/// }
/// # fn main() {}
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Column;

pub(super) mod sealed {
    use super::Vectors;

    /// A vector is `L` consecutive columns. It starts `shift` columns before a multiple of `L`.
    #[diagnostic::on_unimplemented(
        message = "`{Self}` is not an input for a row",
        note = "pass a slice, a `View<T, 1>` such as `view.row(row.index())`, `Column`, or a tuple of up to four of those"
    )]
    pub trait Inputs: Copy {
        type Item: Copy;

        fn has_len(self, len: usize) -> bool;

        /// Whether each vector is contiguous, and aligned well enough for [`load_if`](Self::load_if).
        fn has_vectors<const L: usize>(self, shift: usize) -> bool;

        /// # Safety
        /// The `L` columns from `column` on must be in bounds, and be a vector.
        unsafe fn load<const L: usize>(self, column: usize, shift: usize) -> [Self::Item; L];

        /// Reads `P` items one by one, which suits any layout.
        ///
        /// # Safety
        /// The `P` columns from `column` on must be in the row of `vectors`, and the input must be as long.
        unsafe fn load_items<const P: usize>(
            self,
            column: usize,
            vectors: Vectors,
        ) -> [Self::Item; P];

        /// Loads a vector without a branch, so that several loads can be in flight. The items are zeros
        /// unless the vector is whole and the input has vectors.
        ///
        /// # Safety
        /// `column` must start one of the `vectors`, and the input must be as long as their row.
        unsafe fn load_if<const L: usize>(self, column: usize, vectors: Vectors)
        -> [Self::Item; L];
    }
}

impl<T: Plain> sealed::Inputs for View<'_, T, 1> {
    type Item = T;

    #[inline(always)]
    fn has_len(self, len: usize) -> bool {
        self.len() == len
    }

    #[inline(always)]
    fn has_vectors<const L: usize>(self, shift: usize) -> bool {
        let (start, stride) = self.start_and_stride();
        let alignment = vector::alignment(size_of::<[T; L]>());
        (stride == size_of::<T>() as isize)
            & vector::is_multiple(start.wrapping_sub(shift).addr(), alignment)
    }

    #[inline(always)]
    unsafe fn load<const L: usize>(self, column: usize, shift: usize) -> [T; L] {
        let (start, stride) = self.start_and_stride();
        let first = start.wrapping_byte_offset((column as isize).wrapping_mul(stride));
        let is_vector = sealed::Inputs::has_vectors::<L>(self, shift);
        // SAFETY: the caller guarantees that the columns are in bounds and are a vector, which is
        // contiguous and aligned if `is_vector` is set.
        unsafe { vector::load_or_gather(first, stride, is_vector) }
    }

    #[inline(always)]
    unsafe fn load_items<const P: usize>(self, column: usize, vectors: Vectors) -> [T; P] {
        let (start, stride) = self.start_and_stride();
        let is_contiguous = stride == size_of::<T>() as isize;
        let offset = if is_contiguous {
            vectors.offset::<T>(column)
        } else {
            (column as isize).wrapping_mul(stride)
        };
        // SAFETY: the caller guarantees that the columns are in bounds.
        from_fn(|i| unsafe { start.wrapping_byte_offset(offset + i as isize * stride).read() })
    }

    #[inline(always)]
    unsafe fn load_if<const L: usize>(self, column: usize, vectors: Vectors) -> [T; L] {
        let (start, stride) = self.start_and_stride();
        let is_readable = vectors.is_whole(column) & (stride == size_of::<T>() as isize);
        let source = start.wrapping_byte_offset(vectors.offset::<T>(column));
        let offset = low_bits(start.wrapping_sub(vectors.shift));
        // SAFETY: if `is_readable`, the vector is in the row, and so in bounds, and it is contiguous. It
        // starts a whole number of vectors from the address that gave `offset`.
        unsafe { platform::load_if::<T, L, false>(source, offset, is_readable) }
    }
}

impl<T: Plain> sealed::Inputs for &[T] {
    type Item = T;

    #[inline(always)]
    fn has_len(self, len: usize) -> bool {
        self.len() == len
    }

    #[inline(always)]
    fn has_vectors<const L: usize>(self, shift: usize) -> bool {
        let bytes = size_of::<[T; L]>();
        if bytes.is_multiple_of(16) {
            // Such a vector can be loaded in parts, from any even address.
            align_of::<T>() >= 2 || self.as_ptr().addr().is_multiple_of(2)
        } else {
            vector::is_multiple(self.as_ptr().wrapping_sub(shift).addr(), vector::alignment(bytes))
        }
    }

    #[inline(always)]
    unsafe fn load<const L: usize>(self, column: usize, shift: usize) -> [T; L] {
        // SAFETY: the view has the slice's elements, for which the caller guarantees the same.
        unsafe { sealed::Inputs::load(View::new(self, [self.len()]), column, shift) }
    }

    #[inline(always)]
    unsafe fn load_items<const P: usize>(self, column: usize, vectors: Vectors) -> [T; P] {
        let first = self.as_ptr().wrapping_byte_offset(vectors.offset::<T>(column));
        // SAFETY: the caller guarantees that the columns are in bounds.
        from_fn(|i| unsafe { first.add(i).read() })
    }

    #[inline(always)]
    unsafe fn load_if<const L: usize>(self, column: usize, vectors: Vectors) -> [T; L] {
        let start = self.as_ptr();
        let source = start.wrapping_byte_offset(vectors.offset::<T>(column));
        let offset = if size_of::<[T; L]>().is_multiple_of(16) {
            part_size(start, vectors) % 16
        } else {
            start.wrapping_sub(vectors.shift).addr() as u32
        };
        // SAFETY: a whole vector is in the row, and so in bounds. It starts a whole number of vectors
        // from `shift` items before the slice, and either `offset` holds for that address.
        unsafe { platform::load_if::<T, L, true>(source, offset, vectors.is_whole(column)) }
    }
}

/// The low bits of `address`. They are a constant if the launch shows that it is aligned to 16 bytes.
#[inline(always)]
fn low_bits<T>(address: *const T) -> u32 {
    if platform::is_always_multiple(address.addr(), 16) { 0 } else { address.addr() as u32 }
}

/// The size in bytes of the loads that read a vector of the slice at `start`.
///
/// One slice serves all rows, so it cannot be aligned for each if they have heads. A size that suits every row
/// is a launch constant, which spares each load a choice. Only below 4 bytes does it depend on the row.
#[inline(always)]
fn part_size<T>(start: *const T, vectors: Vectors) -> u32 {
    let of_all_rows = low_bits(start) | (vectors.shift_bits * size_of::<T>()) as u32 | 16;
    let of_this_row = start.wrapping_sub(vectors.shift).addr() as u32 | 4;
    let bits = if of_all_rows.is_multiple_of(4) { of_all_rows } else { of_this_row };
    bits & bits.wrapping_neg()
}

impl sealed::Inputs for Column {
    type Item = usize;

    #[inline(always)]
    fn has_len(self, _: usize) -> bool {
        true
    }

    #[inline(always)]
    fn has_vectors<const L: usize>(self, _: usize) -> bool {
        true
    }

    #[inline(always)]
    unsafe fn load<const L: usize>(self, column: usize, _: usize) -> [usize; L] {
        from_fn(|lane| column + lane)
    }

    #[inline(always)]
    unsafe fn load_items<const P: usize>(self, column: usize, _: Vectors) -> [usize; P] {
        from_fn(|lane| column + lane)
    }

    #[inline(always)]
    unsafe fn load_if<const L: usize>(self, column: usize, _: Vectors) -> [usize; L] {
        from_fn(|lane| column.wrapping_add(lane))
    }
}

macro_rules! tuples {
    ($($($name:ident $field:tt),*;)*) => {$(
        impl<$($name: Inputs),*> sealed::Inputs for ($($name,)*) {
            type Item = ($($name::Item,)*);

            #[inline(always)]
            fn has_len(self, len: usize) -> bool {
                $(self.$field.has_len(len))&*
            }

            #[inline(always)]
            fn has_vectors<const L: usize>(self, shift: usize) -> bool {
                $(self.$field.has_vectors::<L>(shift))&*
            }

            #[inline(always)]
            unsafe fn load<const L: usize>(self, column: usize, shift: usize) -> [Self::Item; L] {
                // SAFETY: a tuple's `has_len` holds only if it holds for each field, so the caller's
                // bounds apply to every field.
                let vectors = unsafe { ($(self.$field.load::<L>(column, shift),)*) };
                from_fn(|i| ($(vectors.$field[i],)*))
            }

            #[inline(always)]
            unsafe fn load_items<const P: usize>(self, column: usize, vectors: Vectors) -> [Self::Item; P] {
                // SAFETY: as for `load`.
                let items = unsafe { ($(self.$field.load_items::<P>(column, vectors),)*) };
                from_fn(|i| ($(items.$field[i],)*))
            }

            #[inline(always)]
            unsafe fn load_if<const L: usize>(self, column: usize, vectors: Vectors) -> [Self::Item; L] {
                // SAFETY: as for `load`.
                let vectors = unsafe { ($(self.$field.load_if::<L>(column, vectors),)*) };
                from_fn(|i| ($(vectors.$field[i],)*))
            }
        }
    )*};
}

tuples! {
    A 0, B 1;
    A 0, B 1, C 2;
    A 0, B 1, C 2, D 3;
}
