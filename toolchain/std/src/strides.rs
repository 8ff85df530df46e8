//! From an index to an address, for an array with any strides.

use core::array::from_fn;
use core::hint::select_unpredictable as select;

use ferrokern_abi::OutputAxis;

use crate::platform::{is_usual, scale};
use crate::shape::narrow;

/// An array's strides, in bytes. Its methods compute both the simple and the general case and then
/// select one, because a branch for each access would slow down the link step.
#[derive(Clone, Copy)]
pub struct Strides<const N: usize> {
    bytes: [isize; N],
    /// If set, the last axis is contiguous, and every stride is from 0 to 2^31 - 1.
    pub is_simple: bool,
}

impl<const N: usize> Strides<N> {
    #[inline(always)]
    pub fn any(bytes: [isize; N]) -> Self {
        Self { bytes, is_simple: false }
    }

    /// The same, but the kernel is also compiled for the usual strides of an array of `T`, with
    /// which each axis costs at most one instruction.
    #[inline(always)]
    pub fn of<T>(bytes: [isize; N]) -> Self {
        let size = size_of::<T>() as isize;
        let all_bits = bytes[..N - 1].iter().fold(size, |bits, stride| bits | stride);
        let is_simple = is_usual((bytes[N - 1] == size) & (all_bits >> 31 == 0));
        let simple = |axis| if axis == N - 1 { size } else { bytes[axis] as u32 as isize };
        Self { bytes: from_fn(|axis| select(is_simple, simple(axis), bytes[axis])), is_simple }
    }

    /// Those of an output of several axes. The arguments are as for [`stated_strides`].
    #[inline(always)]
    pub fn of_output<T>(axes: [usize; N], align: usize) -> Self {
        let stated = stated_strides(axes, align);
        let strides = Self::of::<T>(stated);
        match strides.is_simple | (stated[N - 1] != 0) {
            true => strides,
            false => Self::any(row_major::<T, N>(axes.map(narrow::<N>))),
        }
    }

    /// The address of the item at `index`, if that is in bounds.
    #[inline(always)]
    pub fn locate<T>(self, first: *const T, index: [usize; N]) -> *const T {
        // The column comes first, as a thread keeps it throughout its loop. The compiler must see
        // this product, to make a constant offset of the 1 in `x + 1`.
        let column = select(self.is_simple, index[N - 1], narrow::<N>(index[N - 1]));
        let column = (column as isize).wrapping_mul(self.bytes[N - 1]);
        (0..N - 1).fold(first.wrapping_byte_offset(column), |item, axis| {
            item.wrapping_byte_offset(self.step(axis, index[axis], false))
        })
    }

    /// The bytes that `count` items along `axis` span, forwards or backwards. The axis must be
    /// longer than that.
    #[inline(always)]
    pub fn step(self, axis: usize, count: usize, is_backwards: bool) -> isize {
        let stride = if is_backwards { self.bytes[axis].wrapping_neg() } else { self.bytes[axis] };
        match N {
            1 => (count as isize).wrapping_mul(stride),
            _ => scale(count as u32 as isize, stride, self.is_simple),
        }
    }
}

/// The strides in bytes that a launch has passed, as an [`OutputAxis`] for each axis with a multiple of
/// `align`. They are zeros if it has passed none.
#[inline(always)]
pub fn stated_strides<const N: usize>(axes: [usize; N], align: usize) -> [isize; N] {
    axes.map(|word| OutputAxis::from_word(word).stride as isize * align as isize)
}

/// The strides of a contiguous array of `T`, in bytes.
#[inline(always)]
pub fn row_major<T, const N: usize>(shape: [usize; N]) -> [isize; N] {
    let (mut strides, mut stride) = ([0; N], size_of::<T>());
    for axis in (0..N).rev() {
        (strides[axis], stride) = (stride as isize, stride.wrapping_mul(shape[axis]));
    }
    strides
}
