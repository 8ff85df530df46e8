//! The shape of a tile, as a type.

use core::panic::RefUnwindSafe;

/// The lengths of a tile's axes: [`Shape1`], [`Shape2`] or [`Shape3`]. They need not be powers of two.
///
/// A *row* runs along the last axis. Where an array has more axes than a tile, the tile spans the
/// array's last axes, and has length one along the others.
pub trait Shape: sealed::Shape + Copy + RefUnwindSafe + 'static {
    /// A position in the tile: `[usize; N]`, for `N` axes.
    type Index: Copy + RefUnwindSafe + AsRef<[usize]> + AsMut<[usize]> + Default;
    /// The distance to a neighbour: `[i32; N]`.
    type Offset: Copy + AsRef<[i32]>;
    /// The shape that has one item for each row. For a tile of one axis, that is `Shape1<1>`.
    type Rows: Shape;
    /// The same rows with `K` items each.
    type WithColumns<const K: usize>: Shape<Index = Self::Index>;
    /// The shape with the last two axes exchanged. One axis stays as it is.
    type Transposed: Shape<Index = Self::Index>;

    /// The length of each axis.
    const LENGTHS: &'static [usize];
}

pub(super) mod sealed {
    pub trait Shape {
        /// A type with room for all items. Stable Rust cannot multiply the lengths in a type.
        type Array<T: Copy>: Copy;
    }
}

/// `LEN` items in a row.
#[derive(Clone, Copy, Debug)]
pub struct Shape1<const LEN: usize>;

/// `ROWS` rows of `COLUMNS` items.
#[derive(Clone, Copy, Debug)]
pub struct Shape2<const ROWS: usize, const COLUMNS: usize>;

/// `PLANES` planes, each with `ROWS` rows of `COLUMNS` items.
#[derive(Clone, Copy, Debug)]
pub struct Shape3<const PLANES: usize, const ROWS: usize, const COLUMNS: usize>;

impl<const C: usize> Shape for Shape1<C> {
    type Index = [usize; 1];
    type Offset = [i32; 1];
    type Rows = Shape1<1>;
    type WithColumns<const K: usize> = Shape1<K>;
    type Transposed = Self;
    const LENGTHS: &'static [usize] = &[C];
}

impl<const R: usize, const C: usize> Shape for Shape2<R, C> {
    type Index = [usize; 2];
    type Offset = [i32; 2];
    type Rows = Shape1<R>;
    type WithColumns<const K: usize> = Shape2<R, K>;
    type Transposed = Shape2<C, R>;
    const LENGTHS: &'static [usize] = &[R, C];
}

impl<const P: usize, const R: usize, const C: usize> Shape for Shape3<P, R, C> {
    type Index = [usize; 3];
    type Offset = [i32; 3];
    type Rows = Shape2<P, R>;
    type WithColumns<const K: usize> = Shape3<P, R, K>;
    type Transposed = Shape3<P, C, R>;
    const LENGTHS: &'static [usize] = &[P, R, C];
}

impl<const C: usize> sealed::Shape for Shape1<C> {
    type Array<T: Copy> = [T; C];
}

impl<const R: usize, const C: usize> sealed::Shape for Shape2<R, C> {
    type Array<T: Copy> = [[T; C]; R];
}

impl<const P: usize, const R: usize, const C: usize> sealed::Shape for Shape3<P, R, C> {
    type Array<T: Copy> = [[[T; C]; R]; P];
}

/// `values` as the last of `N` axes, with `missing` along the earlier ones.
#[inline(always)]
pub(super) const fn padded<T: Copy, const N: usize>(values: &[T], missing: T) -> [T; N] {
    assert!(values.len() <= N, "a tile cannot have more axes than what it is a part of");
    let (mut all, mut axis) = ([missing; N], 0);
    while axis < values.len() {
        all[N - values.len() + axis] = values[axis];
        axis += 1;
    }
    all
}

/// The last of three coordinates, as many as `S` has axes.
#[inline(always)]
pub(super) fn index_of<S: Shape>(coordinates: [usize; 3]) -> S::Index {
    let mut index = S::Index::default();
    for (axis, coordinate) in index.as_mut().iter_mut().enumerate() {
        *coordinate = coordinates[3 - S::LENGTHS.len() + axis];
    }
    index
}
