//! Output that any thread may write at any index.
//!
//! # Why it is sound
//!
//! Several threads may write one item at the same time, so each write must be atomic.
//!
//! - Every write is one relaxed atomic store of a whole item. So the item ends up with the value of one
//!   of its writers, and never with parts of several.
//! - Such a store needs an address that is a multiple of the item's size, which may be more than the type's
//!   alignment, as it is for `[f32; 2]`. The signature therefore states the size as the alignment, and the host
//!   passes only such addresses and strides. An item for which there is no such store does not compile.
//! - Each index is checked against its own axis.
//! - Nothing can read an item or get a reference to one, and the host refuses an array that overlaps another
//!   argument. So there is no other access during the launch.
//! - It has no constructor, and `#[kernel]` ties its lifetime to a local of the entry point.

use core::marker::PhantomData;
use core::mem::MaybeUninit;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicU8, AtomicU16, AtomicU32, AtomicU64};

use crate::platform;
use crate::shape::narrow;
use crate::strides::Strides;
use crate::view::check_index;

/// An array of `N` axes that any thread can write anywhere, and that none can read. If several threads
/// set one item, any one of them wins. The items that none sets keep their values.
///
/// An item has 1, 2, 4 or 8 bytes. It takes the same arrays as an [`Output`](crate::Output), but does
/// not set the grid.
///
/// ```
/// use ferrokern_std::prelude::*;
///
/// #[kernel]
/// pub fn invert(permutation: &[u32], inverse: Scatter<u32>) {
///     for i in thread::grid_stride(permutation.len()) {
///         inverse.set(permutation[i] as usize, i as u32);
///     }
/// }
///
/// #[kernel]
/// pub fn plot(points: &[[usize; 2]], image: Scatter<[u8; 4], 2>) {
///     for i in thread::grid_stride(points.len()) {
///         image.set(points[i], [255, 0, 0, 255]);
///     }
/// }
/// # fn main() {}
/// ```
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Scatter<'launch, T, const N: usize = 1> {
    data: *mut T,
    /// The length if there is one axis, and otherwise an [`OutputAxis`](ferrokern_abi::OutputAxis) for each.
    axes: [usize; N],
    launch: PhantomData<&'launch mut [T]>,
}

// SAFETY: all that it does to the array is atomic. Every thread of the launch has one anyway.
unsafe impl<T: Send, const N: usize> Sync for Scatter<'_, T, N> {}

/// An index into a [`Scatter`]: `[usize; N]`, or a `usize` if there is one axis.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an index into this `Scatter`",
    note = "an index is `[usize; {N}]`, or a `usize` if there is one axis"
)]
pub trait ScatterIndex<const N: usize> {
    /// The index along each axis.
    fn along_axes(self) -> [usize; N];
}

impl ScatterIndex<1> for usize {
    #[inline(always)]
    fn along_axes(self) -> [usize; 1] {
        [self]
    }
}

impl<const N: usize> ScatterIndex<N> for [usize; N] {
    #[inline(always)]
    fn along_axes(self) -> Self {
        self
    }
}

/// Stops the build unless one store can write a whole `T`.
pub(crate) const fn check_item<T>() {
    assert!(
        matches!(size_of::<T>(), 1 | 2 | 4 | 8),
        "an item of a `Scatter` must have 1, 2, 4 or 8 bytes, so that one store writes all of it"
    );
}

impl<T: Copy, const N: usize> Scatter<'_, T, N> {
    /// Makes the `Scatter` of a simulated thread.
    ///
    /// # Safety
    /// `data` must point at the items of `shape`. Nothing else may access them during the lifetime,
    /// except through a `Scatter`.
    #[doc(hidden)]
    #[cfg(not(target_os = "cuda"))]
    pub unsafe fn from_raw_parts(data: *mut T, shape: [usize; N]) -> Self {
        let len = crate::shape::checked_len(shape);
        assert!(len.is_some(), "a `Scatter` cannot have the shape {shape:?}");
        assert!(
            len == Some(0) || data.addr().is_multiple_of(size_of::<T>()),
            "the items of a `Scatter` must be aligned to their size"
        );
        Self { data, axes: shape, launch: PhantomData }
    }

    /// The length of each axis.
    #[inline(always)]
    pub fn shape(&self) -> [usize; N] {
        self.axes.map(narrow::<N>)
    }

    /// The number of items.
    #[inline(always)]
    pub fn len(&self) -> usize {
        self.shape().iter().product()
    }

    /// Whether there are no items.
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Writes the item at `index`. Of one thread's writes to an item, only the last can win.
    ///
    /// # Panics
    /// If `index` is out of bounds.
    #[inline(always)]
    #[track_caller]
    pub fn set(&self, index: impl ScatterIndex<N>, value: T) {
        let index = index.along_axes();
        check_index(index, self.shape());
        // SAFETY: the index has just been checked.
        unsafe { self.set_unchecked(index, value) }
    }

    /// # Safety
    /// `index` must be in bounds.
    #[inline(always)]
    #[cfg_attr(not(target_os = "cuda"), track_caller)]
    pub(crate) unsafe fn set_unchecked(&self, index: [usize; N], value: T) {
        const { check_item::<T>() };
        let item = match N {
            1 => self.data.wrapping_add(index[0]),
            _ => Strides::of_output::<T>(self.axes, size_of::<T>())
                .locate(self.data, index)
                .cast_mut(),
        };
        let mut word = MaybeUninit::<u64>::zeroed();
        // SAFETY: a `T` fits a `u64`, whose low bytes come first. The index is in bounds, and the module's
        // header says why the item is aligned for its size, and why all accesses to it are atomic.
        unsafe {
            word.as_mut_ptr().cast::<T>().write(value);
            // An item may have padding, which an integer must not.
            let word = platform::freeze(word);
            match size_of::<T>() {
                1 => AtomicU8::from_ptr(item.cast()).store(word as u8, Relaxed),
                2 => AtomicU16::from_ptr(item.cast()).store(word as u16, Relaxed),
                4 => AtomicU32::from_ptr(item.cast()).store(word as u32, Relaxed),
                _ => AtomicU64::from_ptr(item.cast()).store(word, Relaxed),
            }
        }
    }
}
