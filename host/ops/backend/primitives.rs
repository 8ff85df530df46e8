//! The primitives that move and order elements. Every array here is row-major too, and no output overlaps an input.

use ferrokern_gpu::order::Order;

use crate::base::{DType, Result};
use crate::runtime::{DynArray, Stream};

/// The operation of a scan.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cumulative {
    /// Addition.
    Sum,
    /// Multiplication.
    Product,
}

/// What a sort gives.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Sorted {
    Keys,
    /// The column that each key came from, as `int64`.
    Places,
}

/// An array as a stack of matrices, whose rows are picked.
#[derive(Clone, Copy)]
pub struct Rows {
    /// How many each matrix has.
    pub len: usize,
    /// The size of one.
    pub bytes: usize,
}

/// Standard random numbers, times `scale`, plus `shift`.
#[derive(Clone, Copy, Debug)]
pub struct Distribution {
    /// Whether they are normal, or else uniform in `[0, 1)`.
    pub is_normal: bool,
    /// What is added.
    pub shift: f64,
    /// The factor.
    pub scale: f64,
}

/// The rows to write, their stable order if any may repeat, and the flag of [`Primitives::join_axis`].
pub type Targets<'a> = (&'a DynArray, Option<&'a DynArray>, &'a DynArray);

/// The kernels, or the loops of `cpu`.
pub trait Primitives {
    /// Scans the last axis. The dtype is `int64`, `float64`, `float32` for a sum, or `complex128` for a product.
    fn scan(
        &self,
        stream: &Stream,
        operation: Cumulative,
        x: &DynArray,
        out: &DynArray,
    ) -> Result<()>;

    /// Sorts the last axis.
    fn sort(
        &self,
        stream: &Stream,
        wanted: Sorted,
        order: Order,
        keys: &DynArray,
        out: &DynArray,
    ) -> Result<()>;

    /// Finds the place of each of `values`. `sorted` has their dtype, and may be empty.
    fn search(
        &self,
        stream: &Stream,
        order: Order,
        is_right: bool,
        sorted: &DynArray,
        values: &DynArray,
        out: &DynArray,
    ) -> Result<()>;

    /// The elements of `x`, or without it the indices, where the bytes of `mask` are not zero. It waits for their number.
    fn compact(&self, stream: &Stream, mask: &DynArray, x: Option<&DynArray>) -> Result<DynArray>;

    /// Adds one, or a `float64` weight, to a total for each of the `int64` bins.
    fn count_bins(
        &self,
        stream: &Stream,
        bins: &DynArray,
        weights: Option<&DynArray>,
        totals: &DynArray,
    ) -> Result<()>;

    /// Picks rows by `indices`, which are `int32` or `int64`, and checks those.
    fn take(
        &self,
        stream: &Stream,
        rows: Rows,
        x: &DynArray,
        indices: &DynArray,
        out: &DynArray,
    ) -> Result<()>;

    /// Checks the `indices` along one more axis, and joins them to the row-major positions along the `earlier` ones.
    fn join_axis(
        &self,
        stream: &Stream,
        earlier: Option<&DynArray>,
        indices: &DynArray,
        len: usize,
        has_failed: &DynArray,
        out: &DynArray,
    ) -> Result<()>;

    /// Writes the rows of `values`.
    fn put(
        &self,
        stream: &Stream,
        rows: Rows,
        values: &DynArray,
        targets: Targets<'_>,
        out: &DynArray,
    ) -> Result<()>;

    /// Writes each element's index, as `int64`.
    fn count_up(&self, stream: &Stream, out: &DynArray) -> Result<()>;

    /// Fills rows of one batch each.
    fn random(
        &self,
        stream: &Stream,
        source: [u64; 2],
        distribution: Distribution,
        out: &DynArray,
    ) -> Result<()>;
}

/// The unsigned integers of this size, as which elements are moved.
pub fn word_of(size: usize) -> DType {
    [DType::U8, DType::U16, DType::U32, DType::U64][size.ilog2() as usize]
}

impl Rows {
    /// Both arrays as the widest words that make up whole rows, and how many of those a row has.
    pub fn in_words(self, arrays: [&DynArray; 2]) -> Result<([DynArray; 2], usize)> {
        let all_bits = self.bytes | arrays[0].address() | arrays[1].address() | 8;
        let word = word_of(1 << all_bits.trailing_zeros());
        let words = |array: &DynArray| {
            array.reshaped(&[array.layout().len()])?.expect("it is row-major").viewed_as(word)
        };
        Ok(([words(arrays[0])?, words(arrays[1])?], self.bytes / word.size()))
    }
}
