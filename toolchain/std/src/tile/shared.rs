//! A tile in shared memory.

use core::marker::PhantomData;
use core::ops::Index;
use core::panic::RefUnwindSafe;

use super::Tile;
use super::memory::Memory;
use super::shape::{Shape, Shape1, padded};
use crate::Plain;
use crate::position::{note_block_wide, note_same_in_block};

/// A tile in shared memory, of which any thread can read any item.
///
/// `H` is its halo: how many items it also holds on each side of each axis, for
/// [`neighbour`](Self::neighbour). A halo with fewer axes than the tile is along the last ones.
///
/// Its memory is free again when it is dropped.
pub struct Shared<T, S, H = Shape1<0>> {
    pub(super) memory: Memory<T>,
    shape: PhantomData<(S, H)>,
}

impl<T, S, H> RefUnwindSafe for Shared<T, S, H> {}

/// Where the items of a shared tile are. Each array has the planes, the rows and the columns.
#[derive(Clone, Copy)]
pub(super) struct Geometry {
    pub lengths: [usize; 3],
    halo: [usize; 3],
    /// What is stored before the tile's first item: the halo, with its columns rounded up to vectors.
    pub margin: [usize; 3],
    /// The lengths with the margin on both sides, and the columns rounded up to vectors.
    pub stored: [usize; 3],
    /// The items in a vector, which one instruction can load.
    pub lanes: usize,
    /// The items from one row to the next.
    pitch: usize,
}

impl Geometry {
    const fn of<T, S: Shape, H: Shape>() -> Self {
        assert!(H::LENGTHS.len() <= S::LENGTHS.len(), "a halo cannot have more axes than its tile");
        let (lengths, halo): ([_; 3], [_; 3]) = (padded(S::LENGTHS, 1), padded(H::LENGTHS, 0));
        assert!(
            lengths[0] * lengths[1] * lengths[2] > 0,
            "a tile cannot have an axis of length zero"
        );
        let lanes = match size_of::<T>() {
            ..=2 => 8,
            3..=4 => 4,
            5..=8 => 2,
            _ => 1,
        };
        let margin = [halo[0], halo[1], halo[2].next_multiple_of(lanes)];
        let [planes, rows] = [lengths[0] + 2 * halo[0], lengths[1] + 2 * halo[1]];
        let columns = (margin[2] + lengths[2] + halo[2]).next_multiple_of(lanes);
        // With an odd number of vectors in a row, the vectors of a column are in different banks.
        let pitch = if planes * rows > 1 { ((columns / lanes) | 1) * lanes } else { columns };
        Self { lengths, halo, margin, stored: [planes, rows, columns], lanes, pitch }
    }

    pub const fn len(self) -> usize {
        self.stored[0] * self.stored[1] * self.pitch
    }

    /// The position of an item, from its row over all stored planes and its stored column.
    #[inline(always)]
    pub fn position(self, row: usize, column: usize) -> usize {
        row * self.pitch + column
    }

    /// The position of an item whose coordinates count from the tile's origin. They wrap in the halo.
    #[inline(always)]
    pub fn locate(self, [plane, row, column]: [usize; 3]) -> usize {
        let row =
            plane.wrapping_add(self.margin[0]) * self.stored[1] + row.wrapping_add(self.margin[1]);
        self.position(row, column.wrapping_add(self.margin[2]))
    }
}

impl<T: Plain, S: Shape, H: Shape> Shared<T, S, H> {
    pub(super) const GEOMETRY: Geometry = Geometry::of::<T, S, H>();

    /// `write` must give a value to each item of the tile and of its halo.
    #[inline(always)]
    #[track_caller]
    pub(super) fn written(write: impl FnOnce(*mut T)) -> Self {
        Self::in_memory(Memory::written(Self::GEOMETRY.len(), write))
    }

    /// Each item must have been written by the time that the tile is read.
    #[inline(always)]
    pub(super) fn in_memory(memory: Memory<T>) -> Self {
        Self { memory, shape: PhantomData }
    }

    /// The item at `index + offset`, which may lie in the halo.
    ///
    /// # Panics
    /// If it lies beyond the halo.
    #[inline(always)]
    #[track_caller]
    pub fn neighbour(&self, index: S::Index, offset: S::Offset) -> &T {
        let (index, offset): ([_; 3], [_; 3]) =
            (padded(index.as_ref(), 0), padded(offset.as_ref(), 0));
        let Geometry { lengths, halo, .. } = Self::GEOMETRY;
        let at = [0, 1, 2].map(|axis| index[axis].wrapping_add_signed(offset[axis] as isize));
        for axis in 0..3 {
            let is_inside = at[axis].wrapping_add(halo[axis]) < lengths[axis] + 2 * halo[axis];
            check!(
                is_inside,
                "a neighbour is outside a tile of length {} with a halo of {}",
                lengths[axis],
                halo[axis]
            );
        }
        // SAFETY: each coordinate is in the tile or its halo, as checked above.
        unsafe { self.get_unchecked(at) }
    }

    /// Copies the part of the tile that starts at `origin` into registers. With fewer axes than this tile,
    /// the part is one of its planes or rows.
    ///
    /// # Panics
    /// If the part reaches outside the tile.
    #[inline(always)]
    #[track_caller]
    pub fn slice<Part: Shape>(&self, origin: S::Index) -> Tile<T, Part> {
        const {
            assert!(
                Part::LENGTHS.len() <= S::LENGTHS.len(),
                "a slice cannot have more axes than its tile"
            )
        };
        let (origin, part): ([_; 3], [_; 3]) =
            (padded(origin.as_ref(), 0), const { padded(Part::LENGTHS, 1) });
        for (axis, len) in Self::GEOMETRY.lengths.into_iter().enumerate() {
            let fits = origin[axis] <= len && part[axis] <= len - origin[axis];
            check!(
                fits,
                "a slice from index {} on does not fit the tile's length {}",
                origin[axis],
                len
            );
        }
        Tile::from_places(|place| {
            let [plane, row, column] = place.coordinates();
            // SAFETY: the whole part is inside the tile, as checked above.
            unsafe { *self.get_unchecked([origin[0] + plane, origin[1] + row, origin[2] + column]) }
        })
    }

    /// Copies the tile into registers, without its halo.
    #[inline(always)]
    #[track_caller]
    pub fn to_tile(&self) -> Tile<T, S> {
        // SAFETY: a place of this shape is inside the tile.
        Tile::from_places(|place| unsafe { *self.get_unchecked(place.coordinates()) })
    }

    /// # Safety
    /// The coordinates must be in the tile or its halo.
    #[inline(always)]
    pub(super) unsafe fn get_unchecked(&self, coordinates: [usize; 3]) -> &T {
        // SAFETY: the caller guarantees an item, which was written before the last barrier. Nothing
        // writes it again until a barrier that this borrow cannot outlast.
        unsafe { &*self.address(coordinates) }
    }

    #[inline(always)]
    pub(super) fn address(&self, coordinates: [usize; 3]) -> *mut T {
        self.memory.data().wrapping_add(Self::GEOMETRY.locate(coordinates))
    }
}

impl<T: Plain, S: Shape> Shared<T, S> {
    /// Replaces all items, as between the steps of an iteration.
    #[inline(always)]
    #[track_caller]
    pub fn replace(&mut self, tile: Tile<T, S>) {
        note_block_wide();
        // A thread that set another tile could still hold a reference into this one.
        note_same_in_block(self.memory.data().addr());
        self.memory.rewrite(|data| tile.write_to(data));
    }
}

impl<T: Plain, S: Shape> Tile<T, S> {
    /// Puts the tile in shared memory, where it can be indexed.
    #[inline(always)]
    #[track_caller]
    pub fn share(self) -> Shared<T, S> {
        Shared::written(|data| self.write_to(data))
    }

    #[inline(always)]
    fn write_to(&self, data: *mut T) {
        // SAFETY: both callers pass the memory of a `Shared<T, S>` between two barriers, and each place
        // belongs to one thread.
        Self::LAYOUT.each_item(|place| unsafe {
            data.add(Shared::<T, S>::GEOMETRY.locate(place.coordinates())).write(self.get(place));
        });
    }
}

/// Panics if the index is outside the tile.
impl<T: Plain, S: Shape<Index = [usize; N]>, H: Shape, const N: usize> Index<[usize; N]>
    for Shared<T, S, H>
{
    type Output = T;

    #[inline(always)]
    #[track_caller]
    fn index(&self, index: [usize; N]) -> &T {
        for (axis, &len) in S::LENGTHS.iter().enumerate() {
            let at = index[axis];
            check!(at < len, "the index {} is out of bounds for the tile's length {}", at, len);
        }
        // SAFETY: each coordinate is inside the tile, as checked above.
        unsafe { self.get_unchecked(padded(&index, 0)) }
    }
}
