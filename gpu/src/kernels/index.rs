//! Gather and scatter. The indexed array is a stack of matrices, whose `len` rows have `width` words each.
//!
//! The host reports a panic of a kernel whose name starts with `index_` as an index that is out of range.

use ferrokern_std::atomic::{AtomicU32, Ordering::Relaxed};
use ferrokern_std::prelude::*;

/// Picks single words from one vector.
#[kernel(T = [u8, u16, u32, u64], Index = [i32, i64])]
pub fn index_words<T: Plain, Index: Plain + Into<i64>>(x: &[T], indices: &[Index], out: Output<T>) {
    for (i, slot) in out {
        *slot = x[wrap_index(indices[i].into(), x.len())];
    }
}

/// Picks the same rows from each matrix.
#[kernel(T = [u8, u16, u32, u64])]
pub fn index_rows<T: Plain>(x: &[T], indices: &[i64], len: usize, width: usize, out: Output<T>) {
    for (i, slot) in out {
        let (row, column) = (i / width, i % width);
        let (matrix, index) = (row / indices.len(), indices[row % indices.len()]);
        *slot = x[(matrix * len + wrap_index(index, len)) * width + column];
    }
}

/// Joins the `indices` along one more axis to the row-major positions along the `earlier` ones. Before it panics it
/// sets `has_failed`, since the kernels after it still run.
#[kernel]
pub fn index_axis(
    earlier: Option<&[i64]>,
    indices: &[i64],
    len: usize,
    has_failed: &AtomicU32,
    out: Output<i64>,
) {
    for (i, slot) in out {
        if !(-(len as i64)..len as i64).contains(&indices[i]) {
            has_failed.store(1, Relaxed);
        }
        let before = earlier.map_or(0, |earlier| earlier[i]);
        *slot = before.wrapping_mul(len as i64).wrapping_add(wrap_index(indices[i], len) as i64);
    }
}

/// Writes the rows of `values` to those at `positions` of each matrix, unless the check of those `has_failed`.
///
/// `order` is the stable order of the positions, if any may be equal. As in NumPy, the last of those then wins.
#[kernel(T = [u8, u16, u32, u64])]
pub fn put_rows<T: Plain>(
    values: &[T],
    positions: &[i64],
    order: Option<&[i64]>,
    len: usize,
    width: usize,
    has_failed: &u32,
    out: Scatter<T>,
) {
    if *has_failed != 0 {
        return;
    }
    for i in thread::grid_stride(values.len()) {
        let (row, column) = (i / width, i % width);
        let (matrix, turn) = (row / positions.len(), row % positions.len());
        let source = order.map_or(turn, |order| order[turn] as usize);
        let next = order.and_then(|order| order.get(turn + 1));
        if next.is_none_or(|&next| positions[next as usize] != positions[source]) {
            let value = values[(matrix * positions.len() + source) * width + column];
            out.set((matrix * len + positions[source] as usize) * width + column, value);
        }
    }
}

list_kernels!(INDEX_WORDS_KERNEL, INDEX_ROWS_KERNEL, INDEX_AXIS_KERNEL, PUT_ROWS_KERNEL);
