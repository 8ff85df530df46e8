//! Step 2: blocks and grids have axes, so a thread can have a row and a column.

use ferrokern_std::prelude::*;

/// `out = a + b`.
#[kernel]
pub fn add(a: View<f32, 2>, b: View<f32, 2>, out: Output<f32, 2>) {
    assert!(a.shape() == out.shape() && b.shape() == out.shape(), "the shapes differ");

    // With a thread for each element, this loop runs once, and
    //     row    = block_idx_y() * block_dim_y() + thread_idx_y()
    //     column = block_idx_x() * block_dim_x() + thread_idx_x()
    // For a thread beyond the matrix's edge it does not run at all. Columns go with x because the
    // threads of a warp are neighbours along x, and the elements of a row are neighbours in memory.
    for ([row, column], slot) in out.indexed() {
        *slot = a[[row, column]] + b[[row, column]];
    }
}
