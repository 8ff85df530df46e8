//! A tile in registers.

use core::marker::PhantomData;
use core::mem::MaybeUninit;
use core::ops::{Add, Div, Mul, Sub};
use core::panic::RefUnwindSafe;

use super::Pure;
use super::addresses::{Array, copied_bytewise};
use super::layout::{Layout, Place};
use super::memory::{in_closure, refuse_in_closure};
use super::message::Message;
use super::shape::Shape;
use super::source::{Edge, Source};
use super::threads::{THREADS, each_thread};
use crate::position::note_block_wide;
use crate::{Plain, View};

const MOST_REGISTERS: usize = 255;

/// A tile whose items are spread over the registers of the block's threads.
///
/// Its closures run once for each item, in no particular order. To read another item than that one, make
/// it a [`Shared`](super::Shared) tile by [`share`](Self::share).
pub struct Tile<T: Copy, S: Shape> {
    /// Only the first few slots are used, and the compiler removes the rest.
    #[cfg(target_os = "cuda")]
    items: MaybeUninit<[T; MOST_REGISTERS]>,
    #[cfg(not(target_os = "cuda"))]
    items: MaybeUninit<S::Array<T>>,
    /// The items are one thread's, so the tile must not move to another.
    thread: PhantomData<*const S>,
}

impl<T: Copy, S: Shape> Clone for Tile<T, S> {
    #[inline(always)]
    fn clone(&self) -> Self {
        *self
    }
}

impl<T: Copy, S: Shape> Copy for Tile<T, S> {}

impl<T: Copy, S: Shape> RefUnwindSafe for Tile<T, S> {}

impl<T: Copy, S: Shape> Tile<T, S> {
    pub(super) const LAYOUT: Layout = Layout::of::<S>();

    /// The tile whose item at each index is `item(index)`.
    #[inline(always)]
    #[track_caller]
    pub fn from_fn<const N: usize>(item: impl Fn([usize; N]) -> T + Pure) -> Self
    where
        S: Shape<Index = [usize; N]>,
    {
        const { check_registers(Self::LAYOUT.slots() * size_of::<T>().div_ceil(4)) };
        Self::from_places(|place| item(place.index::<S>()))
    }

    /// The tile whose items are all `value`.
    #[inline(always)]
    #[track_caller]
    pub fn splat(value: T) -> Self {
        const { check_registers(Self::LAYOUT.slots() * size_of::<T>().div_ceil(4)) };
        Self::from_places(|_| value)
    }

    /// Loads the part of `array` that starts at `origin`. `edge` says what lies outside the array.
    ///
    /// An origin that has wrapped below zero, as in `z.wrapping_sub(1)`, lies before the array.
    ///
    /// # Panics
    /// If the array is empty, and the edge is one that takes its items.
    #[inline(always)]
    #[track_caller]
    pub fn load<'a, const N: usize>(
        array: impl Into<View<'a, T, N>>,
        origin: [usize; N],
        edge: Edge<T>,
    ) -> Self
    where
        T: Plain,
    {
        Self::load_from(Array::new(array.into(), Self::LAYOUT.lanes), origin, edge)
    }

    #[inline(always)]
    #[track_caller]
    pub(super) fn load_from<const N: usize>(
        array: Array<'_, T, N>,
        origin: [usize; N],
        edge: Edge<T>,
    ) -> Self
    where
        T: Plain,
    {
        const { check_registers(Self::LAYOUT.slots() * size_of::<T>().div_ceil(4)) };
        let source = Source::new::<S>(array, origin, edge, Self::LAYOUT.lanes);
        if const { Self::LAYOUT.lanes == 4 } {
            Self::load_vectors::<N, 4>(&source)
        } else if const { Self::LAYOUT.lanes == 2 } {
            Self::load_vectors::<N, 2>(&source)
        } else {
            Self::load_vectors::<N, 1>(&source)
        }
    }

    /// `L` must be the layout's number of lanes.
    #[inline(always)]
    #[track_caller]
    fn load_vectors<const N: usize, const L: usize>(source: &Source<T, N>) -> Self
    where
        T: Plain,
    {
        if const { Self::HAS_UNALIGNED_PATHS }
            && let Some(addresses) = source.unaligned::<S>()
        {
            // SAFETY: the tile is inside the array, whose rows are contiguous.
            return unsafe { Self::load_unaligned(addresses) };
        }
        let mut tile = Self::uninit();
        Self::LAYOUT.each_vector(|first| {
            let items = source.load::<L>(first.coordinates().map(|at| at as i32));
            // SAFETY: this is the start of a vector, which has `L` items.
            unsafe { tile.set_vector(first, copied_bytewise(items)) };
        });
        tile
    }

    /// Applies `change` to each item.
    #[inline(always)]
    #[track_caller]
    pub fn map<U: Copy>(self, change: impl Fn(T) -> U + Pure) -> Tile<U, S> {
        const { check_registers(Self::LAYOUT.slots() * size_of::<U>().div_ceil(4)) };
        // SAFETY: `from_places` passes the places of this shape that the caller holds.
        Tile::from_places(|place| change(unsafe { self.get(place) }))
    }

    /// Pairs each item with the one at the same index in `other`. On a GPU this costs nothing.
    #[inline(always)]
    #[track_caller]
    pub fn zip<U: Copy>(self, other: Tile<U, S>) -> Tile<(T, U), S> {
        // SAFETY: `from_places` passes the places of this shape that the caller holds.
        Tile::from_places(|place| unsafe { (self.get(place), other.get(place)) })
    }

    /// Pairs each item with its index. On a GPU this costs nothing.
    #[inline(always)]
    #[track_caller]
    pub fn indexed(self) -> Tile<(S::Index, T), S> {
        // SAFETY: `from_places` passes the places of this shape that the caller holds.
        Tile::from_places(|place| (place.index::<S>(), unsafe { self.get(place) }))
    }

    /// Calls `visit` with each item, as to count it in a [`Histogram`](super::Histogram).
    #[inline(always)]
    #[track_caller]
    pub fn for_each(self, visit: impl Fn(T) + Pure) {
        note_block_wide();
        // SAFETY: `each_place` passes the places of this shape that the caller holds.
        Self::each_place(|place| visit(unsafe { self.get(place) }));
    }

    #[inline(always)]
    #[track_caller]
    pub(super) fn from_places(mut item: impl FnMut(Place) -> T) -> Self {
        let mut tile = Self::uninit();
        // SAFETY: `each_place` passes places of this shape.
        Self::each_place(|place| unsafe { tile.set(place, item(place)) });
        tile
    }

    /// Visits each item that the caller holds, with a closure of the kernel's own.
    #[inline(always)]
    #[track_caller]
    pub(super) fn each_place(mut visit: impl FnMut(Place)) {
        // The general loop comes to the same for one item in each thread, but takes far longer to compile.
        if const { matches!(S::LENGTHS, [THREADS]) } {
            refuse_in_closure();
            in_closure(|| each_thread(|thread| visit(Place::only(thread))));
        } else {
            Self::LAYOUT.each_item(visit);
        }
    }

    /// The caller must [`set`](Self::set) each item that it holds before anything else uses the tile.
    #[inline(always)]
    pub(super) fn uninit() -> Self {
        const { check_registers(Self::LAYOUT.slots()) };
        Self { items: MaybeUninit::uninit(), thread: PhantomData }
    }

    /// # Safety
    /// `place` must be from this shape's layout, for one of the running threads.
    #[inline(always)]
    pub(super) unsafe fn get(&self, place: Place) -> T {
        // SAFETY: the caller guarantees the place.
        unsafe { self.get_vector::<1>(place)[0] }
    }

    /// # Safety
    /// `place` must be from this shape's layout.
    #[inline(always)]
    pub(super) unsafe fn set(&mut self, place: Place, item: T) {
        // SAFETY: the caller guarantees the place.
        unsafe { self.set_vector(place, [item]) }
    }

    /// # Safety
    /// As for [`get`](Self::get), and the place's vector must have `L` items from there on.
    #[inline(always)]
    pub(super) unsafe fn get_vector<const L: usize>(&self, place: Place) -> [T; L] {
        // SAFETY: a vector's slots are consecutive and within the storage. Those of the running
        // threads have been set.
        unsafe { self.items.as_ptr().cast::<T>().add(place.slot).cast::<[T; L]>().read() }
    }

    /// # Safety
    /// As for [`set`](Self::set), and the place's vector must have `L` items from there on.
    #[inline(always)]
    pub(super) unsafe fn set_vector<const L: usize>(&mut self, place: Place, items: [T; L]) {
        // SAFETY: a vector's slots are consecutive and within the storage.
        unsafe { self.items.as_mut_ptr().cast::<T>().add(place.slot).cast::<[T; L]>().write(items) }
    }
}

macro_rules! operators {
    ($($name:ident $method:ident),*) => {$(
        /// Applies the operator to the items at each index.
        impl<T: Copy + $name<Output = T>, S: Shape> $name for Tile<T, S> {
            type Output = Self;

            #[inline(always)]
            #[track_caller]
            fn $method(self, other: Self) -> Self {
                // SAFETY: `from_places` passes the places of this shape that the caller holds.
                Self::from_places(|place| unsafe { self.get(place).$method(other.get(place)) })
            }
        }

        /// Applies the operator to each item and `value`.
        impl<T: Copy + $name<Output = T>, S: Shape> $name<T> for Tile<T, S> {
            type Output = Self;

            #[inline(always)]
            #[track_caller]
            fn $method(self, value: T) -> Self {
                self.$method(Self::splat(value))
            }
        }
    )*};
}

operators!(Add add, Sub sub, Mul mul, Div div);

/// Stops the build if each thread would need more `registers` for one tile than it has.
const fn check_registers(registers: usize) {
    let message =
        Message::new().text("a thread has 255 registers, but this tile needs ").number(registers);
    assert!(registers <= MOST_REGISTERS, "{}", message.as_str());
}
