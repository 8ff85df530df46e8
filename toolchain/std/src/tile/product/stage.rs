//! An array as a launch passes it, and the layout of one of its tiles in shared memory.

use core::marker::PhantomData;

#[cfg(target_os = "cuda")]
use ferrokern_abi::TensorBox;
use ferrokern_abi::pipeline::Ring;

use crate::tile::shape::padded;
use crate::{Plain, platform, vector};

/// The launch parameter that follows the tensor map of [`Operands`](super::Operands),
/// [`Products`](super::Products) or [`Sums`](super::Sums). The address and all strides but the last are multiples of 16 bytes, and
/// rows are contiguous. The launch has copied any other array.
#[repr(C)]
pub struct Staged<T, const N: usize> {
    pub(super) data: *mut T,
    pub(super) shape: [usize; N],
    /// In bytes.
    pub(super) strides: [isize; N],
    pub(super) ring: Ring,
}

impl<T, const N: usize> Clone for Staged<T, N> {
    #[inline(always)]
    fn clone(&self) -> Self {
        *self
    }
}

impl<T, const N: usize> Copy for Staged<T, N> {}

impl<T, const N: usize> Staged<T, N> {
    /// The address of the item at `index`, which need not be inside the array.
    #[inline(always)]
    pub(super) fn address(&self, index: [isize; N]) -> *mut T {
        let offsets = (0..N - 1).map(|axis| index[axis].wrapping_mul(self.strides[axis]));
        self.data
            .wrapping_byte_offset(offsets.fold(0, isize::wrapping_add))
            .wrapping_offset(index[N - 1])
    }

    /// How many tiles of the shape `tile` cover each axis.
    #[inline(always)]
    pub(super) fn tile_counts(&self, tile: [usize; 2]) -> [usize; N] {
        let lengths = padded::<_, N>(&tile, 1);
        core::array::from_fn(|axis| self.shape[axis].div_ceil(lengths[axis]))
    }

    /// The start of its stage number `stage`, if each has `bytes`.
    #[inline(always)]
    pub(super) fn stage(&self, stage: u32, bytes: usize) -> *mut u8 {
        platform::dynamic_shared().wrapping_add((self.ring.offset + stage * bytes as u32) as usize)
    }

    /// The box that TMA moves for a tile with `columns`, of which it takes `rows` at a time.
    #[cfg(target_os = "cuda")]
    pub(crate) const fn tensor_box(rows: usize, columns: usize) -> TensorBox {
        assert!(N >= 2 && N <= 5, "an array whose tiles are multiplied has from 2 to 5 axes");
        assert!(
            rows != 1 || (columns * size_of::<T>()).is_multiple_of(128),
            "a tile of one row has a multiple of 128 bytes"
        );
        assert!(
            (rows == 1 || is_length(rows))
                && is_length(columns)
                && (columns * size_of::<T>()).is_multiple_of(32),
            "each length of a tile in a product is a multiple of 16, up to 256. A row of 8-bit items has a \
             multiple of 32"
        );
        let (mut shape, width) = ([1; N], Geometry::of::<T>(rows, columns).width);
        (shape[N - 2], shape[N - 1]) = (rows, width / size_of::<T>());
        match TensorBox::new(&shape, if rows == 1 { 0 } else { width }, false, size_of::<T>()) {
            Ok(checked) => checked,
            Err(rule) => panic!("{}", rule),
        }
    }
}

pub(super) const fn is_length(len: usize) -> bool {
    matches!(len, 16..=256) && len.is_multiple_of(16)
}

/// A tile in shared memory is a row of *boxes*. Each has all rows, and `width` bytes of each row. It is
/// swizzled as TMA does it, so that eight rows of a column of 16 bytes lie in different banks. A single row
/// is one box, without a swizzle.
#[derive(Clone, Copy)]
pub(super) struct Geometry {
    pub rows: usize,
    pub width: usize,
    pub boxes: usize,
}

impl Geometry {
    pub const fn of<T>(rows: usize, columns: usize) -> Self {
        let bytes = columns * size_of::<T>();
        let width = if rows == 1 { bytes } else { 1 << (bytes | 128).trailing_zeros() };
        Self { rows, width, boxes: bytes / width }
    }

    #[inline(always)]
    pub const fn box_bytes(self) -> usize {
        self.rows * self.width
    }

    #[inline(always)]
    pub const fn bytes(self) -> usize {
        self.boxes * self.box_bytes()
    }

    /// The offset of a `byte` of a `row`, before the swizzle.
    #[inline(always)]
    pub fn unswizzled(self, row: usize, byte: usize) -> u32 {
        (byte / self.width * self.box_bytes() + row * self.width + byte % self.width) as u32
    }

    #[inline(always)]
    pub fn locate(self, row: usize, byte: usize) -> u32 {
        self.unswizzled(row, byte) ^ (row * self.width / 128 * 16 % self.width) as u32
    }

    /// What [`locate`](Self::locate) gave for a place in the first box, moved by a multiple of 8 `rows`, and
    /// by `bytes` that have no bit in common with its own. A lane then needs few registers for addresses.
    #[inline(always)]
    pub fn moved(self, offset: u32, rows: usize, bytes: usize) -> u32 {
        (offset ^ (bytes % self.width) as u32) + self.unswizzled(rows, bytes - bytes % self.width)
    }
}

/// A filled stage, as a matrix. If it is `transposed`, the matrix's rows are the stored columns.
#[derive(Clone, Copy)]
pub struct Stage<'a, T> {
    pub(super) data: *const u8,
    pub(super) geometry: Geometry,
    pub(super) transposed: bool,
    /// Whether the operand is borrowed, or in the scratch.
    pub(super) is_borrowed: bool,
    pub(super) items: PhantomData<&'a T>,
}

impl<T: Plain> Stage<'_, T> {
    /// The stored row of an item of the matrix, and its byte in that row.
    #[inline(always)]
    pub(super) fn stored(self, [row, column]: [usize; 2]) -> (usize, usize) {
        let (row, column) = if self.transposed { (column, row) } else { (row, column) };
        (row, column * size_of::<T>())
    }

    /// # Safety
    /// The caller must be a consumer, and `index` must be inside the matrix.
    #[inline(always)]
    pub(super) unsafe fn item(self, index: [usize; 2]) -> T {
        let (row, byte) = self.stored(index);
        // SAFETY: the consumer has waited for the stage, which stays as it is while it is borrowed.
        unsafe { self.data.add(self.geometry.locate(row, byte) as usize).cast::<T>().read() }
    }

    /// The item at `index`, and the next in its row, by one load.
    ///
    /// # Safety
    /// As for [`item`](Self::item). The column must be even, and the stage not transposed.
    #[inline(always)]
    pub(super) unsafe fn pair(self, [row, column]: [usize; 2]) -> [T; 2] {
        let offset = self.geometry.locate(row, column * size_of::<T>());
        // SAFETY: as for `item`. The swizzle moves whole 16 bytes, so the pair is together and aligned.
        unsafe { vector::load(self.data.add(offset as usize).cast()) }
    }
}
