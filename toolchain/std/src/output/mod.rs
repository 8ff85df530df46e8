//! Output that is safe to write.
//!
//! # Why it is sound
//!
//! Threads hold `&mut` to elements of one array, so no element may be handed out twice, and none
//! may outlive the launch.
//!
//! - With one axis, the elements are divided into vectors, and thread `t` of `n` gets the vectors `t`,
//!   `t + n` and so on: a grid-stride loop. `t` counts over all six launch axes in 64 bits, so no two
//!   threads have the same `t`. A vector's length depends only on the launch and on the output's length.
//! - With more axes, the columns (the last axis) are distributed one by one along the launch's x
//!   axis. Along its y and z axes, each block gets a range of consecutive rows, over which its
//!   threads stride. So any two threads differ in their columns or in their rows.
//! - Two different indices are two different items in memory, whatever the strides are, because the
//!   host refuses an output that overlaps itself. It passes only strides that keep each item aligned.
//! - Every way to iterate uses that same distribution, so different threads may iterate in
//!   different ways.
//! - A thread gets its `Output` from the launch, once. It has no constructor and no `Clone`, and
//!   iteration and [`zip`](Output::zip) consume it.
//! - `zip` panics unless both have the same shape. Each applies its own strides to the shared index.
//! - It holds a raw pointer, so it is neither `Send` nor `Sync`, and a safe kernel cannot take it
//!   inside another type.
//! - `#[kernel]` ties its lifetime to a local of the entry point.
//! - The host refuses an output that overlaps another argument. For an output of several axes, it
//!   also refuses an array of another rank, and an axis that is too long for 32-bit index
//!   arithmetic.

mod flat;
mod table;

use core::marker::PhantomData;

use self::flat::Flat;
use self::table::Table;
use crate::View;
use crate::platform::pointer_if;
use crate::position::{Owner, ThreadPosition};
use crate::shape::narrow;
use crate::strides::{Strides, row_major, stated_strides};

/// An array of `N` axes in which each element belongs to exactly one thread. Iterating over it
/// yields this thread's elements with their row-major positions. Their old contents can be read.
///
/// With several axes, it is written in place even if it is sliced, transposed or reversed. With one
/// axis, it accepts an array of any shape.
///
/// ```
/// use ferrokern_std::prelude::*;
///
/// #[kernel]
/// pub fn square(x: &[f32], out: Output<f32>) {
///     for (i, slot) in out {
///         *slot = x[i] * x[i];
///     }
/// }
///
/// #[kernel]
/// pub fn multiplication_table(out: Output<usize, 2>) {
///     for ([row, column], slot) in out.indexed() {
///         *slot = row * column;
///     }
/// }
///
/// #[kernel]
/// pub fn sine_and_cosine(angles: &[f32], sines: Output<f32>, cosines: Output<f32>) {
///     for (i, (sine, cosine)) in sines.zip(cosines) {
///         (*sine, *cosine) = angles[i].sin_cos();
///     }
/// }
/// # fn main() {}
/// ```
#[repr(C)]
pub struct Output<'launch, T, const N: usize = 1> {
    data: *mut T,
    /// The length if there is one axis, and otherwise an [`OutputAxis`](ferrokern_abi::OutputAxis) for each.
    shape: [usize; N],
    owner: Owner,
    launch: PhantomData<&'launch mut [T]>,
}

impl<'launch, T, const N: usize> Output<'launch, T, N> {
    /// Makes the `Output` of the simulated thread that is running.
    ///
    /// # Safety
    /// `data` must point at the elements of `shape`. Nothing else may access them during the
    /// lifetime, except through one such `Output` for each other thread of the launch.
    #[doc(hidden)]
    #[cfg(not(target_os = "cuda"))]
    pub unsafe fn from_raw_parts(data: *mut T, shape: [usize; N]) -> Self {
        assert!(
            crate::shape::checked_len(shape).is_some(),
            "an output cannot have the shape {shape:?}"
        );
        // SAFETY: the caller guarantees the memory, and these lengths leave every stride zero.
        unsafe { Self::from_launch(data, shape) }
    }

    /// # Safety
    /// As for [`from_raw_parts`](Self::from_raw_parts), with the elements that `axes` describe. No
    /// two of those may overlap.
    #[cfg(not(target_os = "cuda"))]
    pub(crate) unsafe fn from_launch(data: *mut T, axes: [usize; N]) -> Self {
        Self { data, shape: axes, owner: Owner::current(), launch: PhantomData }
    }

    /// The length of each axis.
    #[inline(always)]
    pub fn shape(&self) -> [usize; N] {
        self.shape.map(narrow::<N>)
    }

    /// The number of elements, over all threads.
    #[inline(always)]
    pub fn len(&self) -> usize {
        self.shape().iter().product()
    }

    /// Whether there are no elements.
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The whole array and this thread's position, for a type that shares out the elements in another way.
    ///
    /// # Safety
    /// The caller may access an element only while no other thread writes it.
    #[inline(always)]
    pub(crate) unsafe fn into_view(self) -> (View<'launch, T, N>, ThreadPosition) {
        let (shape, stated) = (self.shape(), stated_strides(self.shape, align_of::<T>()));
        let strides = if N > 1 && stated[N - 1] != 0 { stated } else { row_major::<T, N>(shape) };
        // SAFETY: these are the output's own elements, and the caller keeps the threads apart.
        (unsafe { View::from_parts(self.data, shape, strides) }, self.owner.position())
    }

    /// The strides of an output of several axes.
    #[inline(always)]
    fn strides(&self) -> Strides<N> {
        Strides::of_output::<T>(self.shape, align_of::<T>())
    }
}

/// Two outputs that are iterated together. Each element is a pair.
pub struct Zip<A, B, const N: usize>(A, B);

/// An [`Output`] of `N` axes, or a [`Zip`] of them.
pub trait Outputs<const N: usize>: sealed::Outputs<N> {}

impl<O: sealed::Outputs<N>, const N: usize> Outputs<N> for O {}

mod sealed {
    pub trait Outputs<const N: usize> {
        type Slot;

        fn shape_and_thread(&self) -> ([usize; N], super::ThreadPosition);

        /// The element at `index`, if `is_inside`. Its address is computed in either case, which
        /// leaves the loop around it with only one branch.
        ///
        /// # Safety
        /// If `is_inside`, `index` must be in bounds and belong to this thread, and must not be
        /// passed twice.
        unsafe fn slot(&self, index: [usize; N], is_inside: bool) -> Option<Self::Slot>;
    }
}

impl<'launch, T, const N: usize> sealed::Outputs<N> for Output<'launch, T, N> {
    type Slot = &'launch mut T;

    #[inline(always)]
    fn shape_and_thread(&self) -> ([usize; N], ThreadPosition) {
        (self.shape(), self.owner.position())
    }

    #[inline(always)]
    unsafe fn slot(&self, index: [usize; N], is_inside: bool) -> Option<&'launch mut T> {
        // SAFETY: the caller guarantees that `index` is in bounds, belongs to this thread and is
        // passed only once. The module's header says why no other thread has it.
        unsafe {
            if N == 1 {
                return is_inside.then(|| &mut *self.data.add(index[0]));
            }
            let item = self.strides().locate(self.data, index);
            pointer_if(is_inside, item).map(|mut item| item.as_mut())
        }
    }
}

impl<A: Outputs<N>, B: Outputs<N>, const N: usize> sealed::Outputs<N> for Zip<A, B, N> {
    type Slot = (A::Slot, B::Slot);

    #[inline(always)]
    fn shape_and_thread(&self) -> ([usize; N], ThreadPosition) {
        self.0.shape_and_thread()
    }

    #[inline(always)]
    unsafe fn slot(&self, index: [usize; N], is_inside: bool) -> Option<Self::Slot> {
        // SAFETY: `zip` has checked that both outputs have the same shape and the same thread. So
        // the index that the caller guarantees for the pair is valid for each.
        unsafe { self.0.slot(index, is_inside).zip(self.1.slot(index, is_inside)) }
    }
}

macro_rules! ways_to_iterate {
    ($([$($generics:tt)*] $outputs:ty;)*) => {$(
        impl<$($generics)*, const N: usize> $outputs {
            /// Yields each element with its index along every axis.
            #[inline(always)]
            pub fn indexed(self) -> Indexed<Self, N> {
                Indexed(self.into_iter())
            }

            /// Pairs each element with the one at the same position in `other`.
            ///
            /// # Panics
            /// If their shapes differ.
            #[inline(always)]
            #[track_caller]
            pub fn zip<Other: Outputs<N>>(self, other: Other) -> Zip<Self, Other, N> {
                let (a, own) = sealed::Outputs::shape_and_thread(&self);
                let (b, theirs) = other.shape_and_thread();
                assert!(a == b, "outputs of shapes {a:?} and {b:?} cannot be zipped");
                assert!(own == theirs, "the outputs are of different threads");
                Zip(self, other)
            }
        }

        impl<$($generics)*, const N: usize> IntoIterator for $outputs {
            type Item = (usize, <Self as sealed::Outputs<N>>::Slot);
            type IntoIter = Slots<Self, N>;

            #[inline(always)]
            fn into_iter(self) -> Slots<Self, N> {
                Slots::new(self)
            }
        }
    )*};
}

ways_to_iterate! {
    [T] Output<'_, T, N>;
    [A: Outputs<N>, B: Outputs<N>] Zip<A, B, N>;
}

/// One thread's elements, with their row-major positions.
pub struct Slots<O, const N: usize> {
    outputs: O,
    walk: Walk<N>,
}

/// Which elements a thread has left. The variant depends only on `N`.
enum Walk<const N: usize> {
    Flat(Flat),
    Table(Table<N>),
}

impl<O: Outputs<N>, const N: usize> Slots<O, N> {
    #[inline(always)]
    fn new(outputs: O) -> Self {
        let (shape, thread) = outputs.shape_and_thread();
        let walk = if N == 1 {
            Walk::Flat(Flat::new(shape[0], thread))
        } else {
            Walk::Table(Table::new(shape, thread))
        };
        Self { outputs, walk }
    }

    /// Returns the next element, with its position and its index.
    #[inline(always)]
    fn advance(&mut self) -> Option<(usize, [usize; N], O::Slot)> {
        let (position, index, is_inside) = match &mut self.walk {
            Walk::Flat(flat) if N == 1 => flat.next().map(|at| (at, [at; N], true))?,
            Walk::Table(table) if N > 1 => table.next(),
            _ => return None,
        };
        // SAFETY: each walk says `is_inside` only of indices that are in bounds and belong to this
        // thread, and of none twice.
        unsafe { self.outputs.slot(index, is_inside) }.map(|slot| (position, index, slot))
    }
}

impl<O: Outputs<N>, const N: usize> Iterator for Slots<O, N> {
    type Item = (usize, O::Slot);

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        self.advance().map(|(position, _, slot)| (position, slot))
    }
}

/// One thread's elements, with their indices.
pub struct Indexed<O, const N: usize>(Slots<O, N>);

impl<O: Outputs<N>, const N: usize> Iterator for Indexed<O, N> {
    type Item = ([usize; N], O::Slot);

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        self.0.advance().map(|(_, index, slot)| (index, slot))
    }
}
