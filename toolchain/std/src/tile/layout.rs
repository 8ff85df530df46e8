//! Which thread holds which items of a tile in registers.
//!
//! The block's threads form a rectangle. Each holds some consecutive rows, and of each of those the same
//! vectors of up to four columns. Neighbouring threads have neighbouring vectors, so their accesses are
//! coalesced, and a stencil reuses what it reads along both axes. The layout depends only on the shape,
//! so that tiles of different types can be combined without moving any item.

use super::memory::{in_closure, refuse_in_closure};
use super::shape::{Shape, index_of, padded};
use super::threads::{self, THREADS};
use crate::entry::unrolled;
use crate::platform::opaque;

/// The layout of one shape. The rows of all planes are numbered together.
#[derive(Clone, Copy)]
pub(super) struct Layout {
    pub rows: usize,
    pub rows_in_a_plane: usize,
    pub columns: usize,
    /// The items in a vector. It divides `columns`.
    pub lanes: usize,
    /// The threads that share a row. It is a power of two, and they have consecutive numbers.
    pub across: usize,
    /// The most rows that a thread has.
    pub height: usize,
    /// The most vectors that a thread has of each row.
    pub steps: usize,
}

/// An item of a tile.
#[derive(Clone, Copy)]
pub(super) struct Place {
    /// Where a [`Tile`](super::Tile) keeps it. On a GPU that is a constant, which stands for a register.
    /// On the CPU it is the row-major position, so that one thread can hold the whole tile.
    pub slot: usize,
    /// The row, counted over all planes.
    pub row: usize,
    pub column: usize,
    /// The plane, and the row within it.
    outer: [usize; 2],
}

impl Place {
    /// The item of `thread` in a row that has one for each thread.
    #[inline(always)]
    pub fn only(thread: usize) -> Self {
        let slot = if cfg!(target_os = "cuda") { 0 } else { thread };
        Self { slot, row: 0, column: thread, outer: [0, 0] }
    }

    #[inline(always)]
    pub fn coordinates(self) -> [usize; 3] {
        [self.outer[0], self.outer[1], self.column]
    }

    #[inline(always)]
    pub fn index<S: Shape>(self) -> S::Index {
        index_of::<S>(self.coordinates())
    }

    /// A later item of the same vector.
    #[inline(always)]
    pub fn lane(self, lane: usize) -> Self {
        Self { slot: self.slot + lane, column: self.column + lane, ..self }
    }
}

impl Layout {
    pub const fn of<S: Shape>() -> Self {
        let [planes, rows_in_a_plane, columns] = padded(S::LENGTHS, 1);
        let rows = planes * rows_in_a_plane;
        assert!(rows * columns > 0, "a tile cannot have an axis of length zero");
        let mut lanes = 4;
        while lanes > 1 && (columns % lanes != 0 || rows * columns < lanes * THREADS) {
            lanes /= 2;
        }
        let vectors = columns / lanes;
        let mut best =
            Self { rows, rows_in_a_plane, columns, lanes, across: 0, height: 0, steps: 0 };
        let mut across = if vectors < THREADS { vectors.next_power_of_two() } else { THREADS };
        // A narrower rectangle may leave fewer threads idle. Under eight it would waste memory bandwidth.
        while best.across == 0 || across >= 8 {
            let (height, steps) = (rows.div_ceil(THREADS / across), vectors.div_ceil(across));
            if best.across == 0 || height * steps < best.height * best.steps {
                best = Self { across, height, steps, ..best };
            }
            across /= 2;
        }
        best
    }

    /// The most items that a thread holds.
    pub const fn slots(self) -> usize {
        self.height * self.steps * self.lanes
    }

    /// The start of a thread's vector number `step` in its row number `down`, if the tile has that. If it
    /// has, it also has those with smaller numbers, and those of the threads above and to the left.
    #[inline(always)]
    pub fn place(self, thread: usize, down: usize, step: usize) -> Option<Place> {
        let Self { across, height, lanes, rows_in_a_plane: each, .. } = self;
        let (last_row, thread) = ((THREADS / across - 1) * height, thread % THREADS);
        let first_row = thread / across * height;
        // SAFETY: each bound is the value for the last thread.
        let (top, left) = unsafe {
            (opaque(first_row, last_row), opaque(thread % across * lanes, (across - 1) * lanes))
        };
        let (row, column) = (top + down, left + step * across * lanes);
        // Where it can, this tests all of a thread's rows at once, so that they need only one branch.
        let has_row = if self.rows.is_multiple_of(height) {
            top <= self.rows - height
        } else {
            row < self.rows
        };
        let outer = match each {
            _ if each == self.rows => [0, row],
            // Dividing before adding lets the compiler see that the rows are neighbours.
            _ if each.is_multiple_of(height) => {
                // SAFETY: the remainder is a multiple of `height` below `each`.
                [first_row / each, unsafe { opaque(first_row % each, each - height) } + down]
            }
            _ => [row / each, row % each],
        };
        let slot = match cfg!(target_os = "cuda") {
            true => (down * self.steps + step) * self.lanes,
            false => row * self.columns + column,
        };
        (has_row & (column <= self.columns - lanes)).then_some(Place { slot, row, column, outer })
    }

    /// Visits the start of each vector that the caller holds.
    #[inline(always)]
    #[track_caller]
    pub fn each_vector(self, visit: impl FnMut(Place)) {
        refuse_in_closure();
        self.each(self.lanes, visit);
    }

    /// Visits each item that the caller holds, with a closure of the kernel's own.
    #[inline(always)]
    #[track_caller]
    pub fn each_item(self, visit: impl FnMut(Place)) {
        refuse_in_closure();
        in_closure(|| self.each(1, visit));
    }

    /// Visits every `stride`th item of each vector.
    #[cfg(target_os = "cuda")]
    #[inline(always)]
    fn each(self, stride: usize, mut visit: impl FnMut(Place)) {
        let thread = threads::running().start;
        if self.place(thread, 0, 0).is_none() {
            return;
        }
        for vector in unrolled(0..self.height * self.steps) {
            if let Some(first) = self.place(thread, vector / self.steps, vector % self.steps) {
                for lane in unrolled(0..self.lanes / stride) {
                    visit(first.lane(lane));
                }
            }
        }
    }

    /// A thread that runs the whole block takes a row at a time, in a loop that can be vectorised.
    #[cfg(not(target_os = "cuda"))]
    #[inline(always)]
    fn each(self, stride: usize, mut visit: impl FnMut(Place)) {
        let running = threads::running();
        let (first_row, first) =
            (running.start / self.across * self.height, running.start % self.across);
        let (height, run, distance) = match running.len() {
            1 => (self.height, self.lanes, self.across * self.lanes),
            _ => (self.rows, self.columns, self.columns),
        };
        for row in unrolled(first_row..self.rows.min(first_row + height)) {
            let outer = [row / self.rows_in_a_plane, row % self.rows_in_a_plane];
            for start in (first * self.lanes..self.columns).step_by(distance) {
                for column in start / stride..self.columns.min(start + run) / stride {
                    let column = column * stride;
                    visit(Place { slot: row * self.columns + column, row, column, outer });
                }
            }
        }
    }
}
