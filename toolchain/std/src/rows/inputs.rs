//! What can be read alongside a row.

use core::array::from_fn;

use crate::{Plain, View};

/// A slice, a [`View`] of one axis, or a tuple of up to four of those. Its item is an element, or a
/// tuple of them.
pub trait Inputs: sealed::Inputs {}

impl<I: sealed::Inputs> Inputs for I {}

pub(super) mod sealed {
    pub trait Inputs: Copy {
        type Item: Copy;

        fn has_len(self, len: usize) -> bool;

        /// Whether each `L` from the first on are contiguous and aligned.
        fn has_vectors<const L: usize>(self) -> bool;

        /// # Safety
        /// The columns must be inside. With `is_vector`, there must be such vectors, and `column`
        /// be a multiple of `L`.
        unsafe fn load<const L: usize>(self, column: usize, is_vector: bool) -> [Self::Item; L];
    }
}

impl<T: Plain> sealed::Inputs for View<'_, T, 1> {
    type Item = T;

    #[inline(always)]
    fn has_len(self, len: usize) -> bool {
        self.len() == len
    }

    #[inline(always)]
    fn has_vectors<const L: usize>(self) -> bool {
        View::has_vectors::<L>(&self)
    }

    #[inline(always)]
    unsafe fn load<const L: usize>(self, column: usize, is_vector: bool) -> [T; L] {
        // SAFETY: the caller's promise.
        unsafe { self.load_unchecked([column], is_vector) }
    }
}

impl<T: Plain> sealed::Inputs for &[T] {
    type Item = T;

    #[inline(always)]
    fn has_len(self, len: usize) -> bool {
        self.len() == len
    }

    #[inline(always)]
    fn has_vectors<const L: usize>(self) -> bool {
        View::new(self, [self.len()]).has_vectors::<L>()
    }

    #[inline(always)]
    unsafe fn load<const L: usize>(self, column: usize, is_vector: bool) -> [T; L] {
        // SAFETY: the caller's promise.
        unsafe { View::new(self, [self.len()]).load_unchecked([column], is_vector) }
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
            fn has_vectors<const L: usize>(self) -> bool {
                $(self.$field.has_vectors::<L>())&*
            }

            #[inline(always)]
            unsafe fn load<const L: usize>(self, column: usize, is_vector: bool) -> [Self::Item; L] {
                // SAFETY: the caller's promise.
                let packs = unsafe { ($(self.$field.load::<L>(column, is_vector),)*) };
                from_fn(|i| ($(packs.$field[i],)*))
            }
        }
    )*};
}

tuples! {
    A 0, B 1;
    A 0, B 1, C 2;
    A 0, B 1, C 2, D 3;
}
