//! Step 9: a block copies tiles of both operands to shared memory, where each value serves 32 threads.

use ferrokern_std::prelude::*;

const TILE: usize = 32;

/// `c = a @ b`. The grid needs a block of 32 x 32 threads for each such tile of `c`.
///
/// `min_blocks` holds down the registers, so that one block can multiply while another waits for
/// its tiles. A card without room for two such blocks ignores it.
#[kernel(max_block_threads = 1024, min_blocks = 2)]
pub fn matmul(a: View<f32, 2>, b: View<f32, 2>, c: Output<f32, 2>) {
    let ([rows, depth], [_, columns]) = (a.shape(), b.shape());
    assert!(b.shape()[0] == depth && c.shape() == [rows, columns], "the shapes do not fit");
    let size = thread::block_dim();
    assert!([size.x, size.y, size.z] == [32, 32, 1], "a block must have 32 x 32 threads");

    let (y, x) = (thread::thread_idx_y() as usize, thread::thread_idx_x() as usize);
    let row = thread::block_idx_y() as usize * TILE + y;
    let column = thread::block_idx_x() as usize * TILE + x;
    let a_tile = shared_array![[[f32; TILE]; TILE]; 1];
    let b_tile = shared_array![[[f32; TILE]; TILE]; 1];

    // Threads beyond the edge of `c` take part too, since the others need what they copy.
    let mut sum = 0.0;
    for start in (0..depth).step_by(TILE) {
        // Zeros fill a tile that hangs over an edge, and add nothing to a sum.
        let from_a = a.get([row, start + x]).copied().unwrap_or(0.0);
        let from_b = b.get([start + y, column]).copied().unwrap_or(0.0);
        // SAFETY: each thread writes its own cells, and a barrier follows the last round's reads.
        unsafe { ((*a_tile)[y][x], (*b_tile)[y][x]) = (from_a, from_b) };
        thread::sync_threads();

        for k in 0..TILE {
            // A warp reads one cell of `a_tile` and one row of `b_tile`, so no banks conflict.
            // SAFETY: every cell was written before the barrier, and none is until the next.
            let (left, right) = unsafe { ((*a_tile)[y][k], (*b_tile)[k][x]) };
            sum = left.mul_add(right, sum);
        }
        // Otherwise a fast warp would overwrite tiles that a slow one is still reading.
        thread::sync_threads();
    }

    for (index, slot) in c.indexed() {
        assert!(index == [row, column], "the grid must have a block for each tile");
        *slot = sum;
    }
}
