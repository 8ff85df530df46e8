//! A matrix in the registers of the consumers.

use core::cell::UnsafeCell;
use core::marker::PhantomData;

use super::current::is_alone;
use super::fragments::{Fragments, Place};
use super::multiply::settle;
use super::roles::{check_place, in_consumers, is_producer, reconverge};
use crate::tile::Pure;
use crate::tile::pure::OwnCell;
use crate::{Float, platform};

/// `R` rows of `C` items, spread over the registers of a block as tensor cores need them.
///
/// `R` is that of the tiles of the kernel's [`Products`](super::Products), and `C` is a multiple of 16 up
/// to 256. Either can also be one, and such a matrix broadcasts along that axis, as in NumPy.
///
/// A closure runs for each item, in no particular order, and cannot change what it captures.
pub struct Matrix<T: Copy, const R: usize, const C: usize> {
    /// The producer has none.
    items: OwnCell<storage::Items<T, C>>,
    /// Whether the tensor cores may still be adding to the items. Whatever reads them first waits for that.
    is_pending: OwnCell<bool>,
    thread: PhantomData<*const ()>,
}

impl<T: Copy, const R: usize, const C: usize> Clone for Matrix<T, R, C> {
    #[inline(always)]
    #[track_caller]
    fn clone(&self) -> Self {
        check_place();
        Self::new(Clone::clone(self.reader().items))
    }
}

impl<T: Copy, const R: usize, const C: usize> Matrix<T, R, C> {
    /// A matrix in which every item is `value`.
    #[inline(always)]
    #[track_caller]
    pub fn splat(value: T) -> Self {
        Self::from_places(|_| value)
    }

    /// The matrix whose item at `[row, column]` is what `item` gives for that index.
    #[inline(always)]
    #[track_caller]
    pub fn from_fn(item: impl Fn([usize; 2]) -> T + Pure) -> Self {
        let index = Fragments::<R, C>::fresh_indices();
        Self::from_closure(|place| item(index(place)))
    }

    /// Applies `change` to each item.
    #[inline(always)]
    #[track_caller]
    pub fn map<U: Copy>(&self, change: impl Fn(T) -> U + Pure) -> Matrix<U, R, C> {
        let own = self.reader();
        // SAFETY: the places are a consumer's, of this shape.
        Matrix::from_closure(|place| change(unsafe { own.get(place) }))
    }

    /// Pairs each item with that of `other`, which has the same shape or broadcasts to it. It is free on a GPU.
    #[inline(always)]
    #[track_caller]
    pub fn zip<U: Copy, const ROWS: usize, const COLUMNS: usize>(
        &self,
        other: &Matrix<U, ROWS, COLUMNS>,
    ) -> Matrix<(T, U), R, C> {
        let (own, other) = (self.reader(), other.broadcast::<R, C>());
        // SAFETY: the places are a consumer's, of a shape to which both broadcast.
        Matrix::from_places(|place| unsafe { (own.get(place), other.get(place)) })
    }

    /// Pairs each item with its index, as `([row, column], item)`. It is free on a GPU.
    #[inline(always)]
    #[track_caller]
    pub fn indexed(&self) -> Matrix<([usize; 2], T), R, C> {
        let (own, index) = (self.reader(), Fragments::<R, C>::fresh_indices());
        // SAFETY: the places are a consumer's, of this shape.
        Matrix::from_places(|place| (index(place), unsafe { own.get(place) }))
    }

    /// Calls `visit` exactly once for each item. It is the place for atomics and scatters.
    #[inline(always)]
    #[track_caller]
    pub fn for_each(&self, visit: impl Fn(T) + Pure) {
        let own = self.reader();
        in_consumers(true, || {
            if Fragments::<R, C>::is_first_holder() {
                // SAFETY: the places are a consumer's, of this shape.
                Fragments::<R, C>::each(|place| visit(unsafe { own.get(place) }));
            }
        });
        reconverge();
    }

    /// Rounds each item to the nearest `U`, as to make sums the left operand of another product.
    #[inline(always)]
    #[track_caller]
    pub fn narrow<U: Float<Accumulator = T>>(&self) -> Matrix<U, R, C> {
        self.map(U::narrow)
    }

    /// Converts each item to the type that sums of it have, which is exact.
    #[inline(always)]
    #[track_caller]
    pub fn widen(&self) -> Matrix<T::Accumulator, R, C>
    where
        T: Float,
    {
        self.map(T::widen)
    }

    /// `item` must be the library's own, and unable to panic. The producer does not call it.
    #[inline(always)]
    #[track_caller]
    pub(super) fn from_places(item: impl FnMut(Place) -> T) -> Self {
        Fragments::<R, C>::check();
        let items = if is_producer() { storage::none() } else { storage::collect::<T, R, C>(item) };
        Self::new(items)
    }

    /// As [`from_places`](Self::from_places), where `item` calls a closure of the kernel's.
    #[inline(always)]
    #[track_caller]
    pub(super) fn from_closure(item: impl FnMut(Place) -> T) -> Self {
        Fragments::<R, C>::check();
        let mut items = storage::none();
        in_consumers(R > 1 && C > 1, || items = storage::collect::<T, R, C>(item));
        Self::new(items)
    }

    #[inline(always)]
    fn new(items: storage::Items<T, C>) -> Self {
        let (items, is_pending) = (UnsafeCell::new(items), UnsafeCell::new(false));
        Self { items: OwnCell(items), is_pending: OwnCell(is_pending), thread: PhantomData }
    }

    /// All threads must make this call, since it may wait for a product.
    #[inline(always)]
    #[cfg_attr(not(target_os = "cuda"), track_caller)]
    pub(super) fn reader(&self) -> Reader<'_, T, R, C> {
        // SAFETY: the items of a pending matrix have no reader yet, and are a consumer's sums of 32 bits. On a
        // GPU any other matrix may come here too, and nothing about it changes.
        unsafe {
            // ptxas runs products one by one unless every path to a reader has a wait.
            if const { size_of::<T>() == 4 && R > 1 && C > 1 }
                && platform::may_be(self.is_pending.0.get().replace(false))
            {
                let items = (*self.items.0.get()).as_mut_ptr();
                settle(items.cast(), Fragments::<R, C>::HEIGHT * Fragments::<R, C>::WIDTH);
            }
            Reader { items: &*self.items.0.get(), is_alone: is_alone() }
        }
    }

    /// Notes whether a product that adds to it has been left in the background.
    #[inline(always)]
    pub(super) fn set_pending(&mut self, is_pending: bool) {
        *self.is_pending.0.get_mut() = is_pending;
    }

    /// A reader for the places of a matrix of `ROWS` by `COLUMNS`.
    #[inline(always)]
    #[track_caller]
    pub(super) fn broadcast<const ROWS: usize, const COLUMNS: usize>(&self) -> Reader<'_, T, R, C> {
        let fits = (R == ROWS || R == 1) && (C == COLUMNS || C == 1);
        let text = &"only the right matrix broadcasts, so each of its lengths must be that of the left one, or else one";
        crate::platform::require(fits, text);
        // The link step gives that error only after it has optimised what follows.
        assert!(fits);
        self.reader()
    }

    /// The caller's items, in the order of their slots.
    ///
    /// # Safety
    /// The caller must be a consumer. Only `wgmma` may use the items of a pending matrix.
    #[inline(always)]
    pub(super) unsafe fn items_mut(&mut self) -> &mut [T] {
        let [height, width] = Fragments::<R, C>::extent();
        let first = self.items.0.get_mut().as_mut_ptr();
        // SAFETY: a consumer has written all of its slots.
        unsafe { core::slice::from_raw_parts_mut(first.cast(), height * width) }
    }
}

/// Reads a matrix's items. On the CPU it saves asking for each whether the thread is alone.
#[derive(Clone, Copy)]
pub struct Reader<'a, T: Copy, const R: usize, const C: usize> {
    items: &'a storage::Items<T, C>,
    is_alone: bool,
}

impl<T: Copy, const R: usize, const C: usize> Reader<'_, T, R, C> {
    /// # Safety
    /// The caller must be a consumer, and `place` one of its own, of a shape to which the matrix broadcasts.
    #[inline(always)]
    pub(super) unsafe fn get(self, place: Place) -> T {
        // SAFETY: a consumer has written the slots of all its places.
        unsafe { storage::read(self.items, Fragments::<R, C>::slot(self.is_alone, place)) }
    }

    /// The item at `place`, whose column is even, and the next.
    ///
    /// # Safety
    /// As for [`get`](Self::get).
    #[inline(always)]
    pub(super) unsafe fn pair(self, place: Place) -> [T; 2] {
        // SAFETY: a thread has both columns of a pair.
        unsafe { [self.get(place), self.get(Place { across: place.across + 1, ..place })] }
    }
}

/// Every slot is a constant, so the items are registers, and those that are never written do not exist.
#[cfg(target_os = "cuda")]
mod storage {
    use core::mem::{MaybeUninit, transmute_copy};

    use super::{Fragments, Place};
    use crate::entry::unrolled;

    /// A thread has at most `C` items, or four of one column.
    #[derive(Clone, Copy)]
    #[repr(C, align(4))]
    pub struct Room<T, const C: usize>([T; C], [T; 3]);

    pub type Items<T, const C: usize> = MaybeUninit<Room<T, C>>;

    /// Two items of 16 bits share a register only if they are always read and written together.
    const fn is_paired<T, const C: usize>() -> bool {
        size_of::<T>() == 2 && C > 1
    }

    #[inline(always)]
    pub fn none<T, const C: usize>() -> Items<T, C> {
        MaybeUninit::uninit()
    }

    #[inline(always)]
    pub fn collect<T: Copy, const R: usize, const C: usize>(
        mut item: impl FnMut(Place) -> T,
    ) -> Items<T, C> {
        let (mut items, mut pairs) = (none::<T, C>(), none::<T, C>());
        let first = items.as_mut_ptr().cast::<T>();
        // SAFETY: there is room for every slot.
        Fragments::<R, C>::each(|at| unsafe {
            first.add(Fragments::<R, C>::slot(false, at)).write(item(at))
        });
        if const { !is_paired::<T, C>() } {
            return items;
        }
        for pair in unrolled(0..Fragments::<R, C>::HEIGHT * Fragments::<R, C>::WIDTH / 2) {
            // SAFETY: both rooms have that many aligned words.
            unsafe {
                let word = first.cast::<MaybeUninit<u32>>().add(pair).read();
                pairs.as_mut_ptr().cast::<MaybeUninit<u32>>().add(pair).write(word);
            }
        }
        pairs
    }

    /// # Safety
    /// The slot must have been written.
    #[inline(always)]
    pub unsafe fn read<T: Copy, const C: usize>(items: &Items<T, C>, slot: usize) -> T {
        // SAFETY: the caller guarantees the slot, and a pair is written together.
        unsafe {
            if const { is_paired::<T, C>() } {
                let word = items.as_ptr().cast::<MaybeUninit<u32>>().add(slot / 2).read();
                return transmute_copy::<_, [T; 2]>(&word)[slot % 2];
            }
            items.as_ptr().cast::<T>().add(slot).read()
        }
    }
}

/// A whole matrix is too large for a simulated thread's stack.
#[cfg(not(target_os = "cuda"))]
mod storage {
    use alloc::vec::Vec;

    use super::{Fragments, Place};

    pub type Items<T, const C: usize> = Vec<T>;

    pub fn none<T>() -> Vec<T> {
        Vec::new()
    }

    #[inline(always)]
    pub fn collect<T: Copy, const R: usize, const C: usize>(
        mut item: impl FnMut(Place) -> T,
    ) -> Vec<T> {
        let [height, width] = Fragments::<R, C>::extent();
        let mut items = Vec::<T>::with_capacity(height * width);
        let (first, is_alone) = (items.as_mut_ptr(), super::is_alone());
        // SAFETY: each place has a slot of its own, below their number.
        unsafe {
            Fragments::<R, C>::each(|at| {
                first.add(Fragments::<R, C>::slot(is_alone, at)).write(item(at))
            });
            items.set_len(height * width);
        }
        items
    }

    /// # Safety
    /// The slot must have been written.
    #[inline(always)]
    pub unsafe fn read<T: Copy>(items: &[T], slot: usize) -> T {
        // SAFETY: the caller guarantees the slot.
        unsafe { *items.get_unchecked(slot) }
    }
}
