//! Moves a tile's items to other places, through shared memory.

use super::Tile;
use super::layout::Layout;
use super::memory::Memory;
use super::shape::Shape;
use crate::Plain;

impl<T: Plain, S: Shape> Tile<T, S> {
    /// The tile with its last two axes exchanged.
    #[inline(always)]
    #[track_caller]
    pub fn transpose(self) -> Tile<T, S::Transposed> {
        const { assert!(S::LENGTHS.len() > 1, "a tile of one axis cannot be transposed") };
        let Layout { rows, rows_in_a_plane, columns, .. } = Self::LAYOUT;
        // Neighbouring threads read rows that are four apart. Shifting every fourth row by one vector
        // puts those in different banks.
        let position =
            |row: usize, column: usize| row * columns.next_multiple_of(4) + (row & !3) + column;
        let memory = Memory::written(position(rows, 0), |data: *mut T| {
            // SAFETY: the place is this thread's, and no other place has the same position.
            Self::LAYOUT.each_item(|place| unsafe {
                data.add(position(place.row, place.column)).write(self.get(place))
            });
        });
        Tile::from_places(|place| {
            let [plane, column, row] = place.coordinates();
            // SAFETY: these are the coordinates of an item, which was written before the last barrier.
            unsafe { memory.data().add(position(plane * rows_in_a_plane + row, column)).read() }
        })
    }

    /// The same items in row-major order, in another shape. It is free if the rows keep their length.
    #[inline(always)]
    #[track_caller]
    pub fn reshape<Other: Shape>(self) -> Tile<T, Other> {
        const {
            let (old, new) = (Self::LAYOUT, Layout::of::<Other>());
            assert!(
                old.rows * old.columns == new.rows * new.columns,
                "`reshape` must keep the number of items"
            );
        }
        if const { Self::LAYOUT.columns == Layout::of::<Other>().columns } {
            // SAFETY: a layout's slots depend only on its numbers of rows and columns, which are equal.
            return Tile::from_places(|place| unsafe { self.get(place) });
        }
        let Layout { rows, columns, .. } = Self::LAYOUT;
        let memory = Memory::written(rows * columns, |data: *mut T| {
            // SAFETY: the place is this thread's, and its row-major position is its own.
            Self::LAYOUT.each_item(|place| unsafe {
                data.add(place.row * columns + place.column).write(self.get(place))
            });
        });
        let columns = Tile::<T, Other>::LAYOUT.columns;
        // SAFETY: every row-major position was written before the last barrier.
        Tile::from_places(|place| unsafe {
            memory.data().add(place.row * columns + place.column).read()
        })
    }
}
