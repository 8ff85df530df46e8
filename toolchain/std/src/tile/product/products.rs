//! An output to which blocks store matrices.

use core::array::from_fn;
use core::marker::PhantomData;

use ferrokern_abi::pipeline::Form;

use super::Matrix;
use super::boxes::send_boxes;
use super::current::{self, is_alone};
use super::fragments::{Fragments, Place};
use super::roles::{form, is_producer};
use super::schedule::{Turns, origin_of};
use super::stage::Staged;
use crate::Plain;
use crate::hopper::tma::TensorMap;
use crate::tile::Shape2;
use crate::tile::shape::padded;
use crate::tile::zip::{Counted, Zip};

/// An array of `N` axes, divided into tiles of the shape `S`, each of which belongs to exactly one block.
/// Iterating over it yields this block's tiles. They have 64, 128, 192 or 256 rows, which settles the block.
///
/// It takes an array of any strides. One whose rows are not contiguous, or not whole, aligned multiples
/// of 16 bytes, is written through a copy.
pub struct Products<'launch, T, const N: usize, S> {
    map: &'launch TensorMap,
    array: Staged<T, N>,
    shape: PhantomData<S>,
}

impl<'launch, T, const N: usize, S> Products<'launch, T, N, S> {
    /// # Safety
    /// These must be the launch parameters that the host made for this type.
    #[inline(always)]
    pub(crate) unsafe fn from_launch(map: &'launch TensorMap, array: Staged<T, N>) -> Self {
        #[cfg(not(target_os = "cuda"))]
        super::current::FORM.set(array.ring.form);
        Self { map, array, shape: PhantomData }
    }

    /// The length of each axis of the whole array.
    #[inline(always)]
    pub fn shape(&self) -> [usize; N] {
        self.array.shape.map(crate::shape::narrow::<N>)
    }
}

impl<'launch, T, const N: usize, const R: usize, const C: usize> IntoIterator
    for Products<'launch, T, N, Shape2<R, C>>
{
    type Item = ProductTile<'launch, T, N, R, C>;
    type IntoIter = ProductsOfBlock<'launch, T, N, R, C>;

    #[inline(always)]
    fn into_iter(self) -> Self::IntoIter {
        let Self { map, array, .. } = self;
        // SAFETY: the host has given this output the slot, and this call consumes the output.
        let turns = unsafe { Turns::new(array.tile_counts([R, C]), array.ring) };
        ProductsOfBlock { map, array, turns }
    }
}

macro_rules! zip {
    ($($ty:ty),*) => {$(
        impl<'launch, T, const N: usize, const R: usize, const C: usize> $ty {
            /// Pairs each tile with the one at the same place among the tiles of `other`.
            ///
            /// # Panics
            /// Unless both have the same number of tiles along each axis.
            #[inline(always)]
            #[track_caller]
            pub fn zip<B: Counted<N>>(self, other: impl IntoIterator<IntoIter = B>) -> Zip<ProductsOfBlock<'launch, T, N, R, C>, B, N> {
                Zip::new(self.into_iter(), other.into_iter())
            }
        }
    )*};
}

// The iterator's own `zip` hides that of `Iterator`, which would pair the wrong tiles without a word.
zip!(Products<'launch, T, N, Shape2<R, C>>, ProductsOfBlock<'launch, T, N, R, C>);

impl<T, const N: usize, const R: usize, const C: usize> Counted<N>
    for ProductsOfBlock<'_, T, N, R, C>
{
    #[inline(always)]
    fn counts(&self) -> [usize; N] {
        self.turns.counts().map(|count| count as usize)
    }
}

/// One block's tiles of some [`Products`].
pub struct ProductsOfBlock<'launch, T, const N: usize, const R: usize, const C: usize> {
    map: &'launch TensorMap,
    array: Staged<T, N>,
    turns: Turns<N>,
}

impl<'launch, T, const N: usize, const R: usize, const C: usize> Iterator
    for ProductsOfBlock<'launch, T, N, R, C>
{
    type Item = ProductTile<'launch, T, N, R, C>;

    #[inline(always)]
    #[track_caller]
    fn next(&mut self) -> Option<Self::Item> {
        let origin = origin_of(self.turns.next()?, [R, C]);
        Some(ProductTile { map: self.map, array: self.array, origin })
    }
}

/// One tile of some [`Products`], which belongs to this block. At the array's far edges it is clipped.
pub struct ProductTile<'launch, T, const N: usize, const R: usize, const C: usize> {
    map: &'launch TensorMap,
    pub(super) array: Staged<T, N>,
    /// It is inside the array.
    origin: [usize; N],
}

impl<T: Plain, const N: usize, const R: usize, const C: usize> ProductTile<'_, T, N, R, C> {
    /// The index of its first item in the array.
    #[inline(always)]
    pub fn origin(&self) -> [usize; N] {
        self.origin
    }

    /// Its length along each of the array's axes, without what is clipped.
    #[inline(always)]
    pub fn shape(&self) -> [usize; N] {
        let lengths = padded::<_, N>(&[R, C], 1);
        from_fn(|axis| (self.array.shape[axis] - self.origin[axis]).min(lengths[axis]))
    }

    /// Its old contents, with zeros for what is clipped.
    #[inline(always)]
    #[track_caller]
    pub fn load(&self) -> Matrix<T, R, C> {
        // SAFETY: a thread reads only the items that it alone will store. Zeros are a valid `Plain`.
        let old = Matrix::from_places(|place| unsafe {
            self.address(place).map_or(core::mem::zeroed(), |item| item.read())
        });
        if form() == Form::Hopper && !is_producer() {
            current::fence_global_reads();
        }
        old
    }

    /// Writes the items of `matrix` that lie inside the array.
    #[inline(always)]
    #[track_caller]
    pub fn store(self, matrix: &Matrix<T, R, C>) {
        Fragments::<R, C>::check();
        if is_producer() {
            return;
        }
        let items = matrix.reader();
        if form() == Form::Hopper && !is_alone() {
            // SAFETY: all consumers are here, and the host has given this parameter buffers for Hopper.
            // Each box of this tile is one warp's alone.
            return unsafe {
                send_boxes(&self.array, self.origin, items, |corner, from| {
                    self.map.store(corner, from)
                })
            };
        }
        // SAFETY: all consumers are here.
        unsafe { self.store_from_registers(items) }
    }

    /// The address of one of the caller's items, unless it is clipped.
    #[inline(always)]
    pub(super) fn address(&self, place: Place) -> Option<*mut T> {
        let ([row, column], room) = (Fragments::<R, C>::index(place), self.shape());
        let first = self.array.address(self.origin.map(usize::cast_signed));
        let offset = self.array.strides[N - 2].wrapping_mul(row as isize);
        ((row < room[N - 2]) & (column < room[N - 1]))
            .then(|| first.wrapping_byte_offset(offset).wrapping_add(column))
    }
}
