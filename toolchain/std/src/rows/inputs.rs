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

        /// The same without a branch, so that several loads can be in flight. The items are zeros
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
        let is_vector = L > 1 && sealed::Inputs::has_vectors::<L>(self, shift);
        // SAFETY: the caller guarantees that the columns are in bounds and are a vector, which is
        // contiguous and aligned if `is_vector` is set.
        unsafe {
            if L == 1 {
                first.cast::<[T; L]>().read()
            } else {
                vector::load_or_gather(first, stride, is_vector)
            }
        }
    }

    #[inline(always)]
    unsafe fn load_if<const L: usize>(self, column: usize, vectors: Vectors) -> [T; L] {
        let (start, stride) = self.start_and_stride();
        let is_readable = vectors.is_whole(column) & (stride == size_of::<T>() as isize);
        let source = start.wrapping_byte_offset(vectors.offset::<T>(column));
        // SAFETY: if `is_readable`, the vector is in the row, and so in bounds, and it is contiguous.
        unsafe {
            platform::load_if::<T, L, false>(source, start.wrapping_sub(vectors.shift), is_readable)
        }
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
        // One slice serves all rows, so it cannot be aligned for each if they have heads. It is then loaded in
        // halves where that is enough.
        let bytes = size_of::<[T; L]>();
        let alignment = if bytes.is_multiple_of(16) { 8 } else { vector::alignment(bytes) };
        vector::is_multiple(self.as_ptr().wrapping_sub(shift).addr(), alignment)
    }

    #[inline(always)]
    unsafe fn load<const L: usize>(self, column: usize, shift: usize) -> [T; L] {
        // SAFETY: the view has the slice's elements, for which the caller guarantees the same.
        unsafe { sealed::Inputs::load(View::new(self, [self.len()]), column, shift) }
    }

    #[inline(always)]
    unsafe fn load_if<const L: usize>(self, column: usize, vectors: Vectors) -> [T; L] {
        let start = self.as_ptr();
        let source = start.wrapping_byte_offset(vectors.offset::<T>(column));
        // SAFETY: a whole vector is in the row, and so in bounds.
        unsafe {
            platform::load_if::<T, L, true>(
                source,
                start.wrapping_sub(vectors.shift),
                vectors.is_whole(column),
            )
        }
    }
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
