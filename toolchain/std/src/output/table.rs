//! How a thread walks an output of several axes.
//!
//! All axes but the last together number the rows. A thread's columns follow from the launch's x
//! axis, and its rows from y and z. Only the set-up divides: the step between rows is split into a
//! step along each axis, and these are added to the index with a carry, like the digits of a number.

use core::hint::select_unpredictable as select;

use ferrokern_abi::MAX_AXIS_LEN;

use crate::platform::is_usual;
use crate::position::ThreadPosition;

/// The elements that a thread has left. Their indices are in bounds, and only increase.
pub(super) struct Table<const N: usize> {
    shape: [u32; N],
    /// The index of the next element, if there is one.
    index: [u32; N],
    /// The step between rows along each earlier axis, and last the step between columns.
    steps: [u32; N],
    first_column: u32,
    /// The end of this block's range of rows.
    end: usize,
    /// The rows from the next element's to `end`. Once this is zero, it stays so.
    rows_left: isize,
    row_step: isize,
    /// If set, the thread has only one column, and all row numbers fit 32 bits.
    is_simple: bool,
}

impl<const N: usize> Table<N> {
    #[inline(always)]
    pub(super) fn new(shape: [usize; N], thread: ThreadPosition) -> Self {
        let (column, column_step) = thread.along_x();
        let [(block, blocks), (thread, threads)] =
            thread.along_y_and_z().map(|(index, count)| (index as usize, count as usize));
        let width = shape[N - 1] as u64;
        let rows: usize = shape[..N - 1].iter().product();
        let is_simple = is_usual((column_step >= width) & ((rows | (blocks * threads)) < 1 << 30));

        // A block's rows are consecutive, so that a stencil finds in the cache what its previous
        // step read.
        macro_rules! rows_in {
            ($word:ty) => {{
                let [rows, block, blocks, thread, threads] =
                    [rows, block, blocks, thread, threads].map(|number| number as $word);
                let all_threads = (blocks * threads).max(1);
                let height = rows.div_ceil(all_threads) * threads;
                let end = if column < width { rows.min(block * height + height) } else { 0 };
                (end.min(block * height + thread) as usize, end as usize)
            }};
        }
        let (row, end) = if is_simple { rows_in!(u32) } else { rows_in!(u64) };

        let shape = shape.map(|len| len as u32);
        Self {
            shape,
            index: index_of(row, column as u32, shape),
            steps: index_of(threads, column_step.min(width) as u32, shape),
            first_column: column as u32,
            end,
            rows_left: (end - row) as isize,
            row_step: threads as isize,
            is_simple,
        }
    }

    /// Returns the row-major position and the index of the next element, and whether there is one.
    /// If not, the first two mean nothing.
    #[inline(always)]
    pub(super) fn next(&mut self) -> (usize, [usize; N], bool) {
        let Self { shape, index, steps, rows_left, .. } = *self;

        // An index and a step are each below 2^31, so a sum wraps only after the last element.
        let further = index[N - 1].wrapping_add(steps[N - 1]);
        let ends_row = self.is_simple | (further >= shape[N - 1]);
        self.index[N - 1] = select(ends_row, self.first_column, further);
        let mut carry = false;
        for axis in (0..N - 1).rev() {
            let sum = index[axis].wrapping_add(select(ends_row, steps[axis], 0) + u32::from(carry));
            carry = axis > 0 && sum >= shape[axis];
            self.index[axis] = sum - select(carry, shape[axis], 0);
        }

        let row_step = select(ends_row, self.row_step, 0);
        macro_rules! count_in {
            ($signed:ty, $unsigned:ty) => {{
                let left = rows_left as $signed;
                let row = (self.end as $signed - left) as $unsigned as usize;
                (row, left > 0, (left - row_step as $signed).max(0) as isize)
            }};
        }
        let (row, is_inside);
        (row, is_inside, self.rows_left) =
            if self.is_simple | (N == 2) { count_in!(i32, u32) } else { count_in!(i64, u64) };

        // The mask changes no index. It tells the compiler that `x + 1` still fits 32 bits.
        let index = index.map(|index| index as usize & MAX_AXIS_LEN);
        (row * shape[N - 1] as usize + index[N - 1], index, is_inside)
    }
}

/// The index of `column` in `row`. If there is no such row, only the first axis is out of bounds.
#[inline(always)]
fn index_of<const N: usize>(mut row: usize, column: u32, shape: [u32; N]) -> [u32; N] {
    let mut index = [column; N];
    for axis in (1..N - 1).rev() {
        let len = shape[axis].max(1) as usize;
        (row, index[axis]) = (row / len, (row % len) as u32);
    }
    index[0] = row as u32;
    index
}
