//! How a thread walks an output of several axes.

use crate::position::ThreadPosition;
use crate::shape::narrow;

/// The rows and columns that a thread has left. All axes but the last count as rows.
pub(super) struct Table<const N: usize> {
    shape: [usize; N],
    /// The end of this block's range of rows.
    rows: usize,
    /// The row and the column of this thread's next element.
    next: [usize; 2],
    /// The distance between this thread's rows, and between its columns.
    steps: [usize; 2],
    first_column: usize,
}

impl<const N: usize> Table<N> {
    #[inline(always)]
    pub(super) fn new(shape: [usize; N], thread: ThreadPosition) -> Self {
        let (column, column_step) = thread.along_x();
        let width = shape[N - 1];
        let (row, row_step, rows) = rows_of_thread(shape[..N - 1].iter().product(), thread);
        let first_column = narrow::<N>(column as usize);
        Self {
            shape,
            rows: if column < width as u64 { rows } else { 0 },
            next: [row, first_column],
            steps: [row_step, (column_step as usize).min(width)],
            first_column,
        }
    }

    /// Returns the position and the index of the next element. Positions only increase.
    #[inline(always)]
    pub(super) fn next(&mut self) -> Option<(usize, [usize; N])> {
        let [mut row, column] = self.next;
        let width = self.shape[N - 1];
        let is_inside = row < self.rows;
        // The width, and so the step, is below 2^31, so this sum fits 32 bits.
        let further = column as u32 + self.steps[1] as u32;
        let wraps = further >= width as u32;
        let row_step = if wraps & is_inside { self.steps[0] } else { 0 };
        self.next =
            [row + row_step, if wraps { self.first_column as u32 } else { further } as usize];
        let position =
            (if N == 2 { narrow::<N>(row) } else { row }).wrapping_mul(width).wrapping_add(column);
        let mut index = [column; N];
        for axis in (0..N - 1).rev() {
            let len = self.shape[axis].max(1);
            (row, index[axis]) = if axis > 0 { (row / len, row % len) } else { (0, row) };
        }
        is_inside.then(|| (position, index.map(narrow::<N>)))
    }
}

/// Returns a thread's first row, its step between rows, and the end of its block's range of rows. A
/// block's rows are consecutive, so that a stencil finds in the cache what its previous step read.
#[inline(always)]
fn rows_of_thread(rows: usize, position: ThreadPosition) -> (usize, usize, usize) {
    let [(block, blocks), (thread, threads)] =
        position.along_y_and_z().map(|(index, count)| (index as usize, count as usize));
    let height = rows.div_ceil((blocks * threads).max(1)) * threads;
    (block * height + thread, threads, rows.min(block * height + height))
}
