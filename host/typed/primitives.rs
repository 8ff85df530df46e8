//! Scans, sorts, masks, indices and new arrays. A negative `axis` counts from the end.

use ferrokern_std::Item;

use super::operand::Operand;
use super::operand::sealed::Private;
use super::{between_replays, item};
use crate::base::{Result, shape};
use crate::ops::{self, Cumulative, Distribution};
use crate::runtime::{DynArray, Stream};
use crate::typed::access::{Access, Writable};
use crate::typed::array::Array;
use crate::typed::element::{Element, Float, Integer, Value};

/// `make` must give a new array of `T`.
fn new<T: Item>(make: impl FnOnce() -> Result<DynArray>) -> Result<Array<T>> {
    between_replays(make).map(Array::wrap)
}

/// The sum of each element and those before it along `axis`, with the same bits in every run.
///
/// ```
/// # let stream = ferrokern::Device::preferred()?.default_stream();
/// let x = ferrokern::Array::from_slice(&stream, &[3u8, 200, 100], &[3])?;
/// assert_eq!(ferrokern::cumulative_sum(&stream, &x, 0)?.to_vec(&stream)?, [3u64, 203, 303]);
/// # Ok::<(), ferrokern::Error>(())
/// ```
pub fn cumulative_sum<T: Value>(
    stream: &Stream,
    x: &Array<T, impl Access>,
    axis: isize,
) -> Result<Array<T::Sum>> {
    new(|| ops::cumulative(stream, Cumulative::Sum, &x.untyped, axis))
}

/// The product of each element and those before it along `axis`.
pub fn cumulative_prod<T: Value>(
    stream: &Stream,
    x: &Array<T, impl Access>,
    axis: isize,
) -> Result<Array<T::Sum>> {
    new(|| ops::cumulative(stream, Cumulative::Product, &x.untyped, axis))
}

/// The way in which [`sort`] and [`argsort`] go. NaN counts as larger than infinity.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// The smallest element is first.
    Ascending,
    /// The largest element is first.
    Descending,
}

/// The elements in order along `axis`. Equal ones keep their order.
pub fn sort<T: Element>(
    stream: &Stream,
    x: &Array<T, impl Access>,
    axis: isize,
    direction: Direction,
) -> Result<Array<T>> {
    new(|| ops::sort(stream, &x.untyped, axis, direction == Direction::Descending))
}

/// The indices along `axis` that [`sort`] takes the elements from.
pub fn argsort<T: Element>(
    stream: &Stream,
    x: &Array<T, impl Access>,
    axis: isize,
    direction: Direction,
) -> Result<Array<i64>> {
    new(|| ops::argsort(stream, &x.untyped, axis, direction == Direction::Descending))
}

/// Which end of a run of equal elements [`search_sorted`] finds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    /// The index of the first.
    Left,
    /// The index after the last.
    Right,
}

/// The index at which each of `values` would go into the ascending vector `sorted`.
pub fn search_sorted<T: Element>(
    stream: &Stream,
    sorted: &Array<T, impl Access>,
    values: &Array<T, impl Access>,
    side: Side,
) -> Result<Array<i64>> {
    new(|| ops::search_sorted(stream, &sorted.untyped, &values.untyped, side == Side::Right))
}

/// The items at these `indices` along `axis`, whose shape takes the place of that axis. A negative index counts from the end.
///
/// An index that is out of range is an [`Error::Index`](crate::Error::Index). On a GPU, that is the error of the
/// first wait for the result.
pub fn take<T: Item>(
    stream: &Stream,
    x: &Array<T, impl Access>,
    indices: &Array<impl Integer, impl Access>,
    axis: isize,
) -> Result<Array<T>> {
    let axis = shape::axis_position(axis, x.shape().len())? as isize;
    new(|| ops::take(stream, &x.untyped, axis, &[&indices.untyped]))
}

/// Writes `values`, which are broadcast, to the items that [`take`] would read. Of several values for one item, the last
/// wins. If an index is out of range, nothing is written.
pub fn put<T: Item>(
    stream: &Stream,
    x: &mut Array<T, impl Writable>,
    indices: &Array<impl Integer, impl Access>,
    axis: isize,
    values: impl Operand<T>,
) -> Result<()> {
    let axis = shape::axis_position(axis, x.shape().len())? as isize;
    let values = values.to_untyped(Private)?;
    between_replays(|| {
        ops::put(stream, &x.untyped, axis, &[&indices.untyped], ops::Operand::Array(&values), true)
    })
}

/// The elements where `mask`, which has the shape of `x`, is true. It waits for the mask, to learn their number.
pub fn compress<T: Value>(
    stream: &Stream,
    x: &Array<T, impl Access>,
    mask: &Array<bool, impl Access>,
) -> Result<Array<T>> {
    new(|| ops::compress(stream, &mask.untyped, Some(&x.untyped)))
}

/// The row-major positions of the elements that are not zero, or false. It waits for `x`, to learn their number.
pub fn nonzero<T: Value>(stream: &Stream, x: &Array<T, impl Access>) -> Result<Array<i64>> {
    new(|| ops::compress(stream, &x.untyped, None))
}

/// For each number below `len`, how often it is among `bins`.
pub fn bincount(
    stream: &Stream,
    bins: &Array<impl Integer, impl Access>,
    len: usize,
) -> Result<Array<i64>> {
    new(|| ops::bincount(stream, &bins.untyped, None, len))
}

/// The integers from zero up to `len`.
pub fn arange(stream: &Stream, len: usize) -> Result<Array<i64>> {
    new(|| ops::count_up(stream, len))
}

/// A source of random arrays of `f32` or `f64`, from the counter-based generator Philox. With the same seed, it gives the
/// values of Python's `fk.random.default_rng`.
#[derive(Clone, Debug)]
pub struct Random {
    seed: u64,
    drawn: u64,
}

impl Random {
    /// The start of this seed's sequence of arrays.
    pub fn new(seed: u64) -> Self {
        Self { seed, drawn: 0 }
    }

    /// Values that are uniform in `[0, 1)`.
    pub fn uniform<T: Float>(&mut self, stream: &Stream, shape: &[usize]) -> Result<Array<T>> {
        self.draw(stream, shape, false)
    }

    /// Standard normal values.
    pub fn normal<T: Float>(&mut self, stream: &Stream, shape: &[usize]) -> Result<Array<T>> {
        self.draw(stream, shape, true)
    }

    fn draw<T: Float>(
        &mut self,
        stream: &Stream,
        shape: &[usize],
        is_normal: bool,
    ) -> Result<Array<T>> {
        let (source, distribution) =
            ([self.seed, self.drawn], Distribution { is_normal, shift: 0.0, scale: 1.0 });
        new(|| ops::random(stream, source, distribution, shape, item::dtype::<T>()))
            .inspect(|_| self.drawn += 1)
    }
}
