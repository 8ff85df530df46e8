//! From a position in a tile to an address in an array.

use core::array::from_fn;
use core::hint::select_unpredictable as select;
use core::mem::MaybeUninit;

use crate::entry::unrolled;
use crate::{View, platform, vector};

/// An array that is read or written in vectors.
pub(super) struct Array<'a, T, const N: usize> {
    pub view: View<'a, T, N>,
    /// If set, its rows consist of whole, aligned vectors, and each stride is from 0 to 2^31 - 1.
    is_usual: bool,
}

impl<T, const N: usize> Clone for Array<'_, T, N> {
    #[inline(always)]
    fn clone(&self) -> Self {
        *self
    }
}

impl<T, const N: usize> Copy for Array<'_, T, N> {}

impl<'a, T, const N: usize> Array<'a, T, N> {
    /// For vectors of `lanes` items, or of a divisor of that. The kernel is also compiled for the usual case.
    #[inline(always)]
    pub fn new(view: View<'a, T, N>, lanes: usize) -> Self {
        let (data, strides) = view.start_and_strides();
        let all_bits = strides.iter().fold(0, |bits, stride| bits | stride);
        let is_whole = view.shape()[N - 1].is_multiple_of(lanes);
        Self {
            view,
            is_usual: platform::is_usual(
                has_vectors(data, strides, lanes) & is_whole & (all_bits >> 31 == 0),
            ),
        }
    }

    /// `starts_vector` may be set only if the origin's column is a multiple of `lanes` in the usual case.
    #[inline(always)]
    pub fn at(&self, origin: [isize; N], lanes: usize, starts_vector: bool) -> Addresses<T, N> {
        let (data, strides) = self.view.start_and_strides();
        let usual = |axis| {
            if axis == N - 1 { size_of::<T>() as isize } else { strides[axis] & i32::MAX as isize }
        };
        let strides: [isize; N] = from_fn(|axis| select(self.is_usual, usual(axis), strides[axis]));
        let first = (0..N).fold(data, |item, axis| {
            item.wrapping_byte_offset(origin[axis].wrapping_mul(strides[axis]))
        });
        let has_whole_vectors = self.is_usual & starts_vector;
        Addresses {
            first,
            strides,
            has_vectors: has_whole_vectors | has_vectors(first, strides, lanes),
            has_whole_vectors,
        }
    }
}

/// Whether the rows are contiguous, and each is aligned for a vector in the column that `item` is in.
#[inline(always)]
fn has_vectors<T, const N: usize>(item: *const T, strides: [isize; N], lanes: usize) -> bool {
    let bits = strides[..N - 1].iter().fold(item.addr(), |bits, &stride| bits | stride as usize);
    (strides[N - 1] == size_of::<T>() as isize)
        & bits.is_multiple_of(vector::alignment(lanes * size_of::<T>()))
}

/// An array's strides in bytes, and the address that the item at a tile's origin has or would have.
#[derive(Clone, Copy)]
pub(super) struct Addresses<T, const N: usize> {
    pub first: *const T,
    strides: [isize; N],
    /// Whether the rows are contiguous, and each is aligned for a vector at the origin's column.
    pub has_vectors: bool,
    /// If set, it has vectors, and no edge of the array cuts through one.
    pub has_whole_vectors: bool,
}

impl<T, const N: usize> Addresses<T, N> {
    /// Moves `item` by `count` along an axis.
    #[inline(always)]
    pub fn step(&self, item: *const T, axis: usize, count: isize) -> *const T {
        item.wrapping_byte_offset(count.wrapping_mul(self.strides[axis]))
    }

    /// The start of the tile's row that has these coordinates.
    #[inline(always)]
    pub fn row(&self, at: [usize; 3]) -> *const T {
        let outer = N.saturating_sub(3)..N - 1;
        outer.fold(self.first, |item, axis| self.step(item, axis, at[axis + 3 - N] as isize))
    }

    /// Whether the rows are contiguous, but some are not aligned for a vector.
    #[inline(always)]
    pub fn is_unaligned(&self) -> bool {
        !self.has_vectors & (self.strides[N - 1] == size_of::<T>() as isize)
    }
}

/// The same items, copied byte by byte if one can straddle two words, as a pixel of three bytes does. LLVM
/// keeps a variable in local memory if it is accessed both as such items and as words.
#[inline(always)]
pub(super) fn copied_bytewise<T: Copy, const L: usize>(items: [T; L]) -> [T; L] {
    if const { size_of::<T>() <= 2 || size_of::<T>().is_multiple_of(4) || !cfg!(target_os = "cuda") }
    {
        return items;
    }
    let mut copy = MaybeUninit::<[T; L]>::uninit();
    let (from, to) =
        (items.as_ptr().cast::<MaybeUninit<u8>>(), copy.as_mut_ptr().cast::<MaybeUninit<u8>>());
    // SAFETY: both have this many bytes, and all of them are copied.
    unsafe {
        for byte in unrolled(0..size_of::<[T; L]>()) {
            to.add(byte).write(from.add(byte).read());
        }
        copy.assume_init()
    }
}
