//! An output that blocks write, a tile at a time.

use core::array::from_fn;
use core::marker::PhantomData;

use super::addresses::{Array, copied_bytewise};
use super::layout::Layout;
use super::origins::Origins;
use super::shape::{Shape, padded};
use super::threads::barrier;
use super::zip::{Counted, Zip};
use super::{Edge, Tile};
use crate::entry::unrolled;
use crate::position::{note_block_wide, note_same_in_block};
use crate::{Output, Plain, platform, vector};

/// An array of `N` axes, divided into tiles of the shape `S`, each of which belongs to exactly one block.
/// Iterating over it yields this block's tiles. It takes the same arrays as an [`Output`].
#[repr(transparent)]
pub struct Tiles<'launch, T, const N: usize, S> {
    array: Output<'launch, T, N>,
    shape: PhantomData<S>,
}

impl<'launch, T, const N: usize, S: Shape> Tiles<'launch, T, N, S> {
    /// Makes the `Tiles` of the simulated thread that is running.
    ///
    /// # Safety
    /// `data` must point at the items of `shape`. Nothing else may access them during the lifetime, except
    /// through one such `Tiles` for each other thread of the launch.
    #[doc(hidden)]
    #[cfg(not(target_os = "cuda"))]
    pub unsafe fn from_raw_parts(data: *mut T, shape: [usize; N]) -> Self {
        // SAFETY: the caller guarantees the memory, and the `Output` is used only as tiles.
        Self::from_launch(unsafe { Output::from_raw_parts(data, shape) })
    }

    #[cfg(not(target_os = "cuda"))]
    pub(crate) fn from_launch(array: Output<'launch, T, N>) -> Self {
        Self { array, shape: PhantomData }
    }

    /// The length of each axis of the whole array.
    #[inline(always)]
    pub fn shape(&self) -> [usize; N] {
        self.array.shape()
    }

    /// Pairs each tile with the one at the same place among the tiles of `other`, whose shape may differ.
    ///
    /// # Panics
    /// Unless both have the same number of tiles along each axis.
    #[inline(always)]
    #[track_caller]
    pub fn zip<'other, U, Z: Shape>(
        self,
        other: Tiles<'other, U, N, Z>,
    ) -> Zip<TilesOfBlock<'launch, T, N, S>, TilesOfBlock<'other, U, N, Z>, N> {
        Zip::new(self.into_iter(), other.into_iter())
    }
}

impl<T, const N: usize, S: Shape> Counted<N> for TilesOfBlock<'_, T, N, S> {
    #[inline(always)]
    fn counts(&self) -> [usize; N] {
        self.origins.counts
    }
}

impl<'launch, T, const N: usize, S: Shape> IntoIterator for Tiles<'launch, T, N, S> {
    type Item = OutputTile<'launch, T, N, S>;
    type IntoIter = TilesOfBlock<'launch, T, N, S>;

    #[inline(always)]
    fn into_iter(self) -> Self::IntoIter {
        // SAFETY: the view is used only for this block's tiles, and each thread keeps to its own items.
        let (array, thread) = unsafe { self.array.into_view() };
        let origins = Origins::new(array.shape(), thread, true);
        // A part of a tile never has longer vectors than the whole.
        let array = Array::new(array, const { Layout::of::<S>().lanes });
        TilesOfBlock { array, origins, launch: PhantomData }
    }
}

/// One block's tiles of a [`Tiles`].
pub struct TilesOfBlock<'launch, T, const N: usize, S> {
    /// The whole array. It is never read but through an [`OutputTile`].
    array: Array<'launch, T, N>,
    origins: Origins<S, N>,
    launch: PhantomData<&'launch mut [T]>,
}

impl<'launch, T, const N: usize, S: Shape> Iterator for TilesOfBlock<'launch, T, N, S> {
    type Item = OutputTile<'launch, T, N, S>;

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        let origin = self.origins.next()?;
        Some(OutputTile { array: self.array, origin, launch: PhantomData })
    }
}

/// One tile of an output, which belongs to this block. At the array's far edges it is clipped.
pub struct OutputTile<'launch, T, const N: usize, S> {
    array: Array<'launch, T, N>,
    /// It is inside the array.
    origin: [usize; N],
    launch: PhantomData<(&'launch mut [T], S)>,
}

impl<'launch, T: Plain, const N: usize, S: Shape> OutputTile<'launch, T, N, S> {
    const LENGTHS: [usize; N] = padded(S::LENGTHS, 1);

    /// The index of its first item in the array.
    #[inline(always)]
    pub fn origin(&self) -> [usize; N] {
        self.origin
    }

    /// Its length along each of the array's axes, without what is clipped.
    #[inline(always)]
    pub fn shape(&self) -> [usize; N] {
        let shape = self.array.view.shape();
        from_fn(|axis| (shape[axis] - self.origin[axis]).min(Self::LENGTHS[axis]))
    }

    /// Its old contents, with zeros for what is clipped.
    #[inline(always)]
    #[track_caller]
    pub fn load(&self) -> Tile<T, S> {
        // A thread reads only the items that it would store.
        Tile::load_from(self.array, self.origin, Edge::Zero)
    }

    /// Writes the items of `tile` that lie inside the array.
    #[inline(always)]
    #[track_caller]
    pub fn store(&self, tile: Tile<T, S>) {
        note_block_wide();
        if const { Tile::<T, S>::LAYOUT.lanes == 4 } {
            self.store_vectors::<4>(tile);
        } else if const { Tile::<T, S>::LAYOUT.lanes == 2 } {
            self.store_vectors::<2>(tile);
        } else {
            self.store_vectors::<1>(tile);
        }
    }

    /// `L` must be the layout's number of lanes.
    #[inline(always)]
    #[track_caller]
    fn store_vectors<const L: usize>(&self, mut tile: Tile<T, S>) {
        let starts_vector = self.origin[N - 1].is_multiple_of(L);
        let addresses = self.array.at(self.origin.map(|at| at as isize), L, starts_vector);
        let room: [_; 3] = padded(&self.shape()[N.saturating_sub(3)..], 1);
        let has = |at: usize, axis: usize| (at as u32) < room[axis] as u32;
        // SAFETY: these are the caller's vectors, of `L` items each.
        Tile::<T, S>::LAYOUT.each_vector(|place| unsafe {
            tile.set_vector(
                place,
                copied_bytewise(platform::computed(copied_bytewise(tile.get_vector::<L>(place)))),
            )
        });
        if const { Tile::<T, S>::HAS_UNALIGNED_PATHS } {
            let [planes, rows, columns] = const { padded(S::LENGTHS, 1) };
            let is_whole = has(planes - 1, 0) & has(rows - 1, 1) & has(columns - 1, 2);
            if addresses.is_unaligned() & is_whole {
                // SAFETY: nothing is clipped, and the module's header says why no other thread has these items.
                return unsafe { tile.store_unaligned(addresses) };
            }
        }
        Tile::<T, S>::LAYOUT.each_vector(|place| {
            let at @ [plane, row, column] = place.coordinates();
            let has_row = has(plane, 0) & has(row, 1);
            let row = addresses.row(at);
            // SAFETY: the vector is the caller's. Only items inside the array are written, and the
            // module's header says why no other thread has them. A vector is aligned because the row is
            // at the origin's column, and `column` is a multiple of `L`.
            unsafe {
                let items = tile.get_vector::<L>(place);
                if addresses.has_vectors & has_row & has(column + L - 1, 2) {
                    vector::store(row.add(column).cast_mut(), copied_bytewise(items));
                } else if has_row & !addresses.has_whole_vectors {
                    platform::scalar_fallback(|| {
                        for lane in unrolled(0..L) {
                            if has(column + lane, 2) {
                                addresses
                                    .step(row, N - 1, (column + lane) as isize)
                                    .cast_mut()
                                    .write(items[lane]);
                            }
                        }
                    });
                }
            }
        });
    }

    /// Divides the tile into parts of the shape `Part`, whose lengths must divide its own. They come in
    /// row-major order, without those that lie wholly outside the array.
    ///
    /// A block can thus carry something from one part to the next, such as a running sum.
    #[inline(always)]
    #[track_caller]
    pub fn split<Part: Shape>(self) -> Parts<'launch, T, N, Part> {
        const {
            let (part, mut axis) = (padded::<_, N>(Part::LENGTHS, 1), 0);
            while axis < N {
                assert!(
                    Self::LENGTHS[axis].is_multiple_of(part[axis]),
                    "a part's lengths must divide those of its tile"
                );
                axis += 1;
            }
        }
        // An item belongs to another thread in a part than in the whole, so all threads must split the
        // same tile.
        note_block_wide();
        note_same_in_block(self.array.view.start_and_strides().0.addr());
        for at in self.origin {
            note_same_in_block(at);
        }
        // For the same reason, what the block has stored to the whole must come before the parts.
        barrier();
        Parts {
            array: self.array,
            start: self.origin,
            room: self.shape(),
            next: Some([0; N]),
            launch: PhantomData,
        }
    }
}

/// See [`OutputTile::split`].
pub struct Parts<'launch, T, const N: usize, S> {
    array: Array<'launch, T, N>,
    /// The origin and the clipped shape of the whole.
    start: [usize; N],
    room: [usize; N],
    /// It counts from `start`.
    next: Option<[usize; N]>,
    launch: PhantomData<(&'launch mut [T], S)>,
}

impl<'launch, T: Plain, const N: usize, S: Shape> Iterator for Parts<'launch, T, N, S> {
    type Item = OutputTile<'launch, T, N, S>;

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        let mut offset = self.next?;
        let origin = from_fn(|axis| self.start[axis] + offset[axis]);
        let mut carries = true;
        for axis in unrolled((0..N).rev()) {
            if carries {
                offset[axis] += OutputTile::<T, N, S>::LENGTHS[axis];
                carries = offset[axis] >= self.room[axis];
                offset[axis] = if carries { 0 } else { offset[axis] };
            }
        }
        self.next = (!carries).then_some(offset);
        Some(OutputTile { array: self.array, origin, launch: PhantomData })
    }
}
