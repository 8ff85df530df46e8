//! An input array with any strides.
//!
//! The methods that read items are not inlined until LLVM has unrolled their loops over the axes.
//! Otherwise a stencil would have those loops once for each point, and count as a long kernel.
//!
//! # Why it is sound
//!
//! - Every access checks each index against its own axis, so it reaches only the array's elements.
//! - It hands out only shared references, and a safe kernel cannot take a view of cells or atomics.
//!   The host refuses an output that overlaps it, so nothing changes it during the launch.
//! - The host refuses an array of another rank or item type, and an array of several axes if one is
//!   too long for 32-bit index arithmetic. It passes only aligned items.
//! - A vectorised load is used only after the view has checked the wider alignment that it needs.
//! - Its fields are private, and [`View::new`] checks the shape against the slice.
//! - `#[kernel]` ties its lifetime to a local of the entry point.

use core::marker::PhantomData;
use core::ops::Index;

use crate::shape::{checked_len, narrow};
use crate::strides::{Strides, row_major};
use crate::{Plain, platform, vector};

/// An input of `N` axes. It is read in place, even if it is transposed, sliced, reversed or
/// broadcast.
///
/// ```
/// use ferrokern_std::prelude::*;
///
/// #[kernel]
/// pub fn transpose(x: View<f32, 2>, out: Output<f32, 2>) {
///     for ([row, column], slot) in out.indexed() {
///         *slot = x[[column, row]];
///     }
/// }
/// # fn main() {}
/// ```
#[repr(C)]
pub struct View<'launch, T, const N: usize> {
    data: *const T,
    shape: [usize; N],
    /// In bytes.
    strides: [isize; N],
    launch: PhantomData<&'launch [T]>,
}

impl<T, const N: usize> Clone for View<'_, T, N> {
    #[inline(always)]
    fn clone(&self) -> Self {
        *self
    }
}

impl<T, const N: usize> Copy for View<'_, T, N> {}

// SAFETY: it hands out only shared references, as a slice does.
unsafe impl<T: Sync, const N: usize> Sync for View<'_, T, N> {}

impl<'launch, T, const N: usize> View<'launch, T, N> {
    /// Views a slice as a row-major array.
    ///
    /// # Panics
    /// If the shape's number of elements is not the slice's, or if the shape has several axes and
    /// one has a length of 2^31 or more.
    #[inline(always)]
    #[track_caller]
    pub fn new(elements: &'launch [T], shape: [usize; N]) -> Self {
        let found = elements.len();
        assert!(
            checked_len(shape) == Some(found),
            "{found} elements cannot have the shape {shape:?}"
        );
        let strides = row_major::<T, N>(shape);
        Self { data: elements.as_ptr(), shape, strides, launch: PhantomData }
    }

    /// # Safety
    /// The parts must describe items that can be read during the lifetime.
    #[inline(always)]
    pub(crate) unsafe fn from_parts(
        data: *const T,
        shape: [usize; N],
        strides: [isize; N],
    ) -> Self {
        Self { data, shape, strides, launch: PhantomData }
    }

    /// The address of the first element, and the strides in bytes.
    #[inline(always)]
    pub(crate) fn start_and_strides(&self) -> (*const T, [isize; N]) {
        (self.data, self.strides)
    }

    /// A launch passes `None` as a view whose address is null.
    #[inline(always)]
    pub(crate) fn unless_null(self) -> Option<Self> {
        (!self.data.is_null()).then_some(self)
    }

    /// The length of each axis.
    #[inline(always)]
    pub fn shape(&self) -> [usize; N] {
        self.shape.map(narrow::<N>)
    }

    /// The number of elements.
    #[inline(always)]
    pub fn len(&self) -> usize {
        self.shape().iter().product()
    }

    /// Whether there are no elements.
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.shape.contains(&0)
    }

    /// The element at `index`, or `None` if that is out of bounds.
    #[inline]
    #[cfg_attr(target_os = "cuda", rustc_no_mir_inline)]
    pub fn get(&self, index: [usize; N]) -> Option<&'launch T> {
        let item = self.strides().locate(self.data, index);
        // SAFETY: if `contains` holds, the index is in bounds, so this is an item's address.
        unsafe { platform::pointer_if(self.contains(index), item).map(|item| item.as_ref()) }
    }

    /// One row, which runs along the last axis. All earlier axes together number the rows, as in
    /// [`Rows`](crate::Rows).
    ///
    /// # Panics
    /// If there is no such row.
    #[inline(always)]
    #[track_caller]
    pub fn row(&self, row: usize) -> View<'launch, T, 1> {
        let shape = self.shape();
        let rows = (0..N - 1).fold(1, |rows, axis| shape[axis].saturating_mul(rows));
        check!(row < rows, "row {} is out of bounds for {} rows", row, rows);
        let mut index = [0; N];
        index[0] = row;
        for axis in (1..N - 1).rev() {
            (index[0], index[axis]) = (index[0] / shape[axis], index[0] % shape[axis]);
        }
        let (shape, strides) = ([shape[N - 1]], [self.strides[N - 1]]);
        View {
            data: Strides::any(self.strides).locate(self.data, index),
            shape,
            strides,
            launch: PhantomData,
        }
    }

    /// The element at `index + offset`, with each coordinate clamped to the array's bounds. So the
    /// edge elements repeat outwards.
    ///
    /// # Panics
    /// If `index` itself is out of bounds.
    #[inline]
    #[cfg_attr(target_os = "cuda", rustc_no_mir_inline)]
    #[track_caller]
    pub fn neighbour(&self, index: [usize; N], offset: [i32; N]) -> &'launch T {
        self.check(index);
        let strides = self.strides();
        // Starting from the item at `index`, an axis whose offset is zero costs nothing.
        let step = |item: *const T, axis: usize| {
            let is_backwards = offset[axis] < 0;
            let wanted = offset[axis].unsigned_abs();
            let room = if is_backwards { index[axis] } else { self.shape[axis] - 1 - index[axis] };
            let count = match N {
                1 => room.min(wanted as usize),
                _ => platform::minimum(room as u32, wanted) as usize,
            };
            match wanted {
                0 => item,
                _ => item.wrapping_byte_offset(strides.step(axis, count, is_backwards)),
            }
        };
        // SAFETY: `index` was checked above, and each step stops at the end of its axis.
        unsafe { &*(0..N).fold(strides.locate(self.data, index), step) }
    }

    /// Loads `L` consecutive elements along the last axis, starting at `index`. If they are
    /// contiguous and aligned, this uses vectorised loads of up to 16 bytes.
    ///
    /// # Panics
    /// If any of them is out of bounds.
    #[inline]
    #[cfg_attr(target_os = "cuda", rustc_no_mir_inline)]
    #[track_caller]
    pub fn load<const L: usize>(&self, index: [usize; N]) -> [T; L]
    where
        T: Plain,
    {
        let shape = self.shape();
        let mut starts = *self;
        starts.shape[N - 1] = shape[N - 1].saturating_sub(const { L - 1 });
        if !starts.contains(index) {
            load_out_of_bounds::<N, L>(&index, &shape);
        }
        let is_aligned = vector::is_multiple(
            index[N - 1].wrapping_mul(size_of::<T>()),
            vector::alignment(size_of::<[T; L]>()),
        );
        // The kernel's fast version makes this test once, before it starts.
        let has_vectors = self.has_vectors::<L>();
        let is_vector = (platform::is_usual(has_vectors) | has_vectors) & is_aligned;
        let strides = self.strides();
        // SAFETY: `starts` holds the indices from which `L` elements are in bounds, and `index` is
        // one of them. The flag is set only if the elements are contiguous and aligned.
        unsafe {
            vector::load_or_gather(strides.locate(self.data, index), self.strides[N - 1], is_vector)
        }
    }

    /// Whether every row is contiguous, and starts at an address that is aligned for a vector of
    /// `L` elements.
    #[inline(always)]
    pub(crate) fn has_vectors<const L: usize>(&self) -> bool {
        let all_bits = self.strides[..N - 1]
            .iter()
            .fold(self.data.addr(), |bits, &stride| bits | stride as usize);
        (self.strides[N - 1] == size_of::<T>() as isize)
            & all_bits.is_multiple_of(vector::alignment(size_of::<[T; L]>()))
    }

    #[inline(always)]
    #[track_caller]
    fn check(&self, index: [usize; N]) {
        let shape = self.shape;
        if !self.contains(index) {
            out_of_bounds(&index, &shape);
        }
    }

    /// Uses `&` and not `&&`, so that all axes are checked with one branch.
    #[inline(always)]
    fn contains(&self, index: [usize; N]) -> bool {
        let is_below = |index: usize, len: usize| match N {
            1 => index < len,
            // The first test folds away for an output's index, which has 32 bits.
            _ => (index >> 32 == 0) & ((index as u32) < len as u32),
        };
        (0..N).fold(true, |all, axis| all & is_below(index[axis], self.shape[axis]))
    }

    #[inline(always)]
    fn strides(&self) -> Strides<N> {
        Strides::of::<T>(self.strides)
    }
}

impl<'launch, T> From<&'launch [T]> for View<'launch, T, 1> {
    #[inline(always)]
    fn from(elements: &'launch [T]) -> Self {
        let (shape, strides) = ([elements.len()], [size_of::<T>() as isize]);
        Self { data: elements.as_ptr(), shape, strides, launch: PhantomData }
    }
}

impl<T> View<'_, T, 1> {
    /// The address of the first element, and the stride in bytes.
    #[inline(always)]
    pub(crate) fn start_and_stride(&self) -> (*const T, isize) {
        let size = size_of::<T>() as isize;
        (
            self.data,
            if platform::is_usual(self.strides[0] == size) { size } else { self.strides[0] },
        )
    }
}

impl<T, const N: usize> Index<[usize; N]> for View<'_, T, N> {
    type Output = T;

    #[inline]
    #[cfg_attr(target_os = "cuda", rustc_no_mir_inline)]
    #[track_caller]
    fn index(&self, index: [usize; N]) -> &T {
        self.check(index);
        // SAFETY: `check` has panicked unless the index is in bounds.
        unsafe { &*self.strides().locate(self.data, index) }
    }
}

/// The position that an index from NumPy or PyTorch stands for, on an axis of this length. A negative one counts
/// from the end.
///
/// # Panics
/// If it is not in `-len..len`.
#[inline(always)]
#[track_caller]
pub fn wrap_index(index: i64, len: usize) -> usize {
    let position = if index < 0 { len.wrapping_add_signed(index as isize) } else { index as usize };
    if position >= len {
        let distance = index.unsigned_abs() as usize;
        check!(index >= 0, "index -{} is out of bounds for an axis of size {}", distance, len);
        check!(false, "index {} is out of bounds for an axis of size {}", distance, len);
    }
    position
}

/// Panics as a view of this `shape` would, if `index` is out of bounds.
#[inline(always)]
#[track_caller]
pub(crate) fn check_index<const N: usize>(index: [usize; N], shape: [usize; N]) {
    View::<(), N> { data: core::ptr::null(), shape, strides: [0; N], launch: PhantomData }
        .check(index);
}

#[cold]
#[track_caller]
fn out_of_bounds<const N: usize>(index: &[usize; N], shape: &[usize; N]) -> ! {
    #[cfg(target_os = "cuda")]
    panic_on_axis("the index {} is out of bounds for the length {} of axis {}", index, shape);
    #[cfg(not(target_os = "cuda"))]
    panic!("the index {index:?} is out of bounds for the shape {shape:?}");
}

#[cold]
#[track_caller]
fn load_out_of_bounds<const N: usize, const L: usize>(index: &[usize; N], shape: &[usize; N]) -> ! {
    #[cfg(target_os = "cuda")]
    panic_on_axis("a load from index {} on does not fit the length {} of axis {}", index, shape);
    #[cfg(not(target_os = "cuda"))]
    panic!("{L} elements from {index:?} on are not all inside the shape {shape:?}");
}

/// A GPU's panic report has room for only one axis. This picks the first on which `index` is out of
/// bounds, or else the last.
#[cfg(target_os = "cuda")]
#[track_caller]
fn panic_on_axis<const N: usize>(text: &str, index: &[usize; N], shape: &[usize; N]) -> ! {
    let numbers = |axis: usize| [index[axis], shape[axis], axis];
    let earlier = (0..N - 1).rev();
    let numbers = earlier.fold(numbers(N - 1), |later, axis| {
        if index[axis] >= shape[axis] { numbers(axis) } else { later }
    });
    platform::panic::panic_at(core::panic::Location::caller(), text, numbers)
}
