//! Matrix products.
//!
//! | Kernel | For |
//! |---|---|
//! | [`direct`] | tiny matrices, however many |
//! | [`vector`] | a matrix and a vector |
//! | [`tiled`] | every type, layout and GPU |
//! | [`mma`] | 16-bit floats and `f64` on the tensor cores of Ampere and later cards |
//! | `kernels::matmul_safe` | on Hopper's: `f64`, `f32` as three [`planes`] of 16-bit floats, and some small products of those |
//! | [`hopper`] | its other products of 16-bit floats |
//!
//! The safe kernels use the library of tiles. [`mma`] and [`hopper`] are faster than that library on some
//! shapes, for the reasons that docs/performance.md gives.
//!
//! With few tiles and a long K, most can *split* K among several blocks. They then write
//! accumulators as `[batch, split, M, N]`, and [`splits`] adds them up.
//!
//! A product of 16-bit floats is rounded only once. So each kernel can keep its `f32` sums, for a
//! wider result, and a [`Bias`] is added before the rounding: by a kernel for tensor cores that
//! rounds its own sums, and by [`splits`] otherwise.

mod bias;
pub mod direct;
mod fragments;
pub mod hopper;
pub mod mma;
pub mod planes;
pub mod splits;
pub mod tiled;
pub mod vector;

pub use bias::Bias;
use ferrokern_std::{GpuFloat, bf16, f16};

use crate::element::{Bool, Element};

/// An element type that matrices can be multiplied in. Unsigned integers use the signed kernels,
/// since wrapping gives the same bits.
pub trait Factor: Element {
    /// The type in which products are summed.
    type Accumulator: Element;

    /// `a * b + sum`.
    fn accumulate(
        a: Self::Accumulator,
        b: Self::Accumulator,
        sum: Self::Accumulator,
    ) -> Self::Accumulator;
}

macro_rules! factors {
    ($($($ty:ty),*: $accumulator:ty = $accumulate:expr;)*) => {$($(
        impl Factor for $ty {
            type Accumulator = $accumulator;

            #[inline(always)]
            fn accumulate(a: $accumulator, b: $accumulator, sum: $accumulator) -> $accumulator {
                $accumulate(a, b, sum)
            }
        }
    )*)*};
}

factors! {
    Bool: i32 = |a, b, sum| a & b | sum;
    i8, i16, i32: i32 = |a: i32, b, sum| a.times(b).plus(sum);
    i64: i64 = |a: i64, b, sum| a.times(b).plus(sum);
    f16, bf16, f32: f32 = GpuFloat::mul_add;
    f64: f64 = GpuFloat::mul_add;
}

/// A stack of A or of B. Its *outer* axis is the one that is not K: M for A, and N for B.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Operand {
    /// The first element.
    pub address: *const u8,
    /// The length of the outer axis.
    pub outer: u64,
    /// Bytes from one matrix to the next.
    pub batch_stride: i64,
    /// Bytes along the outer axis.
    pub outer_stride: i64,
    /// Bytes along K.
    pub k_stride: i64,
}

impl Operand {
    /// Whether K is the faster axis in memory.
    #[inline(always)]
    pub fn along_k(&self) -> bool {
        self.k_stride.unsigned_abs() <= self.outer_stride.unsigned_abs()
    }

    /// The place of an element, which may lie outside the array.
    #[inline(always)]
    fn at(&self, matrix: u32, outer: u64, k: u64) -> *const u8 {
        let offset = i64::from(matrix) * self.batch_stride
            + outer as i64 * self.outer_stride
            + k as i64 * self.k_stride;
        self.address.wrapping_offset(offset as isize)
    }
}

/// A stack of results, each with contiguous rows.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Target {
    /// The first element.
    pub address: *mut u8,
    /// Bytes from one matrix to the next.
    pub batch_stride: i64,
    /// Bytes from one row to the next.
    pub row_stride: i64,
}

impl Target {
    /// The place of an element of type `T`, which may lie outside the array.
    #[inline(always)]
    fn at<T>(&self, matrix: u32, row: u64, column: u64) -> *mut T {
        let offset = i64::from(matrix) * self.batch_stride + row as i64 * self.row_stride;
        self.address.wrapping_offset(offset as isize).cast::<T>().wrapping_add(column as usize)
    }
}

/// How the work is cut into pieces: one for each matrix, split of K, and tile of the result.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Tiling {
    /// Tiles along M.
    pub rows: u32,
    /// Tiles along N.
    pub columns: u32,
    /// Parts of K.
    pub splits: u32,
    /// The number of pieces in all.
    pub pieces: u32,
    /// The length of each part of K but the last: a multiple of the kernel's step.
    pub k_share: u64,
    /// The length of K.
    pub k: u64,
}

/// One piece of a [`Tiling`].
#[derive(Clone, Copy)]
struct Piece {
    /// Which matrices of the stacks.
    batch: u32,
    /// Which matrix of the target: there is one for each batch and split.
    target: u32,
    row: u32,
    column: u32,
    k_start: u64,
    k_end: u64,
}

impl Tiling {
    /// Tiles go down a band of this many rows before they move right. Blocks that run together
    /// then cover a squarish patch, whose operands fit in the L2 cache.
    const BAND: u32 = 8;

    #[inline(always)]
    fn piece(&self, number: u32) -> Piece {
        // No count is zero. Saying so again spares each division its check.
        let split = |number: u32, by: u32| (number / by.max(1), number % by.max(1));
        let (target, tile) = split(number, self.rows * self.columns);
        let (batch, part) = split(target, self.splits);
        let (band, in_band) = split(tile, self.rows.min(Self::BAND) * self.columns);
        let (column, row) = split(in_band, (self.rows - band * Self::BAND).min(Self::BAND));
        let k_start = u64::from(part) * self.k_share;
        let k_end = self.k.min(k_start + self.k_share);
        Piece { batch, target, row: band * Self::BAND + row, column, k_start, k_end }
    }
}
