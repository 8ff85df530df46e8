//! The box of a tensor map, and the rules that TMA has for one.

use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;

/// The most axes that a tensor map has.
pub const MAX_TENSOR_MAP_RANK: usize = 5;

/// The part of an array that one TMA copy moves, and its layout in shared memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TensorBox {
    rank: usize,
    shape: [usize; MAX_TENSOR_MAP_RANK],
    swizzle: usize,
    is_clamped: bool,
}

impl TensorBox {
    /// A box of elements of `element_size` bytes. An error is the rule that it breaks.
    pub const fn new(
        shape: &[usize],
        swizzle: usize,
        is_clamped: bool,
        element_size: usize,
    ) -> Result<Self, &'static str> {
        let rank = shape.len();
        if rank < 2 || rank > MAX_TENSOR_MAP_RANK {
            return Err("a tensor map has from 2 to 5 axes");
        }
        let mut checked = Self { rank, shape: [1; MAX_TENSOR_MAP_RANK], swizzle, is_clamped };
        let mut bytes = element_size;
        let mut axis = 0;
        while axis < rank {
            if shape[axis] < 1 || shape[axis] > 256 {
                return Err("a tensor map's box has from 1 to 256 elements along each axis");
            }
            checked.shape[axis] = shape[axis];
            bytes = bytes.saturating_mul(shape[axis]);
            axis += 1;
        }
        let row_bytes = shape[rank - 1] * element_size;
        if !row_bytes.is_multiple_of(16) {
            Err("the last axis of a tensor map's box must span a multiple of 16 bytes")
        } else if !matches!(swizzle, 0 | 32 | 64 | 128) {
            Err("a tensor map's swizzle is 32, 64 or 128 bytes, or 0 for none")
        } else if swizzle != 0 && row_bytes != swizzle {
            Err("the last axis of a swizzled box must span exactly as many bytes as its swizzle")
        } else if bytes > 227 << 10 {
            Err("a tensor map's box must fit in shared memory, which has at most 227 KiB")
        } else {
            Ok(checked)
        }
    }

    /// Its length along each axis, in the array's own order.
    pub const fn shape(&self) -> &[usize] {
        self.shape.split_at(self.rank).0
    }

    /// The width of its swizzle in bytes, or zero if it has none.
    pub const fn swizzle(&self) -> usize {
        self.swizzle
    }

    /// Whether it shrinks to fit a small array, along every axis but the last.
    pub const fn is_clamped(&self) -> bool {
        self.is_clamped
    }

    /// Its length along `axis`, for an array that has `array_len` elements along that axis. The
    /// host encodes this length and the kernel counts bytes by it, so both must ask here.
    #[inline(always)]
    pub fn len_along(&self, axis: usize, array_len: u32) -> u32 {
        let len = self.shape[axis] as u32;
        if self.is_clamped && axis + 1 < self.rank { len.min(array_len.max(1)) } else { len }
    }

    /// From what follows `box` in a header: `SWIZZLE CLAMPED LENGTH...`.
    pub(crate) fn from_header(line: &str, element_size: usize) -> Result<Self, String> {
        let numbers: Result<Vec<usize>, _> = line.split_whitespace().map(str::parse).collect();
        let Ok(&[swizzle, clamped @ (0 | 1), ref shape @ ..]) = numbers.as_deref() else {
            return Err(format!("`{line}` is not a box"));
        };
        Ok(Self::new(shape, swizzle, clamped == 1, element_size)?)
    }
}
