//! From a position in a tile to an address in an array.

use core::array::from_fn;
use core::hint::select_unpredictable as select;
use core::mem::MaybeUninit;

use crate::entry::unrolled;
use crate::{View, platform, vector};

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
    /// For vectors of `lanes` items. The kernel is also compiled for the usual array: one whose rows consist of
    /// whole, aligned vectors.
    ///
    /// `starts_vector` may be set only if the origin's column is a multiple of `lanes` in such an array.
    #[inline(always)]
    pub fn new(
        array: View<'_, T, N>,
        origin: [isize; N],
        lanes: usize,
        starts_vector: bool,
    ) -> Self {
        let ((data, strides), size) = (array.start_and_strides(), size_of::<T>() as isize);
        let is_aligned = |start: *const T, strides: [isize; N]| {
            let bits =
                strides[..N - 1].iter().fold(start.addr(), |bits, &stride| bits | stride as usize);
            (strides[N - 1] == size)
                & bits.is_multiple_of(vector::alignment(lanes * size_of::<T>()))
        };
        let all_bits = strides.iter().fold(0, |bits, stride| bits | stride);
        let is_usual = platform::is_usual(
            is_aligned(data, strides)
                & (all_bits >> 31 == 0)
                & array.shape()[N - 1].is_multiple_of(lanes),
        );
        let usual = |axis| if axis == N - 1 { size } else { strides[axis] & i32::MAX as isize };
        let strides: [isize; N] = from_fn(|axis| select(is_usual, usual(axis), strides[axis]));
        let first = (0..N).fold(data, |item, axis| {
            item.wrapping_byte_offset(origin[axis].wrapping_mul(strides[axis]))
        });
        let has_whole_vectors = is_usual & starts_vector;
        let has_vectors = has_whole_vectors | is_aligned(first, strides);
        Self { first, strides, has_vectors, has_whole_vectors }
    }

    /// Moves `item` by `count` along an axis.
    #[inline(always)]
    pub fn step(&self, item: *const T, axis: usize, count: isize) -> *const T {
        item.wrapping_byte_offset(count.wrapping_mul(self.strides[axis]))
    }
}

/// The same items, copied byte by byte if one can straddle two words, as a pixel of three bytes does. LLVM
/// keeps a variable in local memory if it is accessed both as such items and as words.
#[inline(always)]
pub(super) fn regrouped<T: Copy, const L: usize>(items: [T; L]) -> [T; L] {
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
