//! The sum of a token's and a position's embedding, and its backward pass.

use ferrokern_std::atomic::{AtomicF32, Ordering};
use ferrokern_std::prelude::*;

/// Each row of `out` has one of `tokens`, at one of `positions`.
#[kernel(T = [bf16, f32])]
pub fn forward<T: Float<Accumulator = f32>>(
    tokens: &[i64],
    positions: &[i64],
    token_table: View<T, 2>,
    position_table: View<T, 2>,
    out: Rows<T>,
) {
    for row in out {
        let token = token_table.row(tokens[row.index()] as usize);
        let position = position_table.row(positions[row.index()] as usize);
        row.fill((token, position), |(token, position)| {
            T::narrow(token.widen() + position.widen())
        });
    }
}

/// Adds each row of `dy` to the gradients of its token and of its position. Those repeat, so it takes atomics.
#[kernel(T = [bf16, f32])]
pub fn backward<T: Float<Accumulator = f32>>(
    tokens: &[i64],
    positions: &[i64],
    dy: View<T, 2>,
    d_token_table: &[AtomicF32],
    d_position_table: &[AtomicF32],
) {
    let [_, width] = dy.shape();
    for at in thread::grid_stride(dy.len()) {
        let (row, column) = (at / width, at % width);
        let dy = dy[[row, column]].widen();
        d_token_table[tokens[row] as usize * width + column].fetch_add(dy, Ordering::Relaxed);
        d_position_table[positions[row] as usize * width + column].fetch_add(dy, Ordering::Relaxed);
    }
}
