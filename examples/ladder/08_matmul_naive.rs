//! Step 8: a matrix product with a thread for each element of the result.

use ferrokern_std::prelude::*;

/// `c = a @ b`.
#[kernel]
pub fn matmul(a: View<f32, 2>, b: View<f32, 2>, c: Output<f32, 2>) {
    let ([rows, depth], [_, columns]) = (a.shape(), b.shape());
    assert!(b.shape()[0] == depth && c.shape() == [rows, columns], "the shapes do not fit");

    for ([row, column], slot) in c.indexed() {
        let mut sum = 0.0;
        // A warp reads one element of `a`, and 32 neighbours of `b`. That is the best pattern
        // there is, but each multiplication still waits for two loads from global memory.
        for k in 0..depth {
            sum = a[[row, k]].mul_add(b[[k, column]], sum);
        }
        *slot = sum;
    }
}
