//! A matrix times a vector, on either side.

use ferrokern_gpu::THREADS;
use ferrokern_gpu::matmul::vector::{self, ACROSS, ALONG, Job};
use ferrokern_gpu::matmul::{Target, Tiling};
use ferrokern_std::warp::WARP_SIZE;

use super::{Stack, has_vectors, kernel_dtype, launch};
use crate::base::Result;
use crate::kernel::builtin;
use crate::kernel::launch::MAX_BLOCKS;
use crate::ops::plan::matmul::Product;

/// The rounds of loads that a thread must have left for a split of K to pay.
const SHORTEST_SPLIT: u64 = 2;

pub fn takes(product: &Product) -> bool {
    // Each result may get a block of its own.
    let results = product.batch.len() * product.m * product.n;
    product.m.min(product.n) == 1 && results as u64 <= MAX_BLOCKS
}

pub fn multiply(stack: &Stack<'_>) -> Result<()> {
    let (&Stack { stream, arrays: [a_array, b_array, _], a, b, .. }, dtype) =
        (stack, stack.dtype());
    let is_row = a.outer == 1;
    let (matrix, vector) = if is_row { (b, a) } else { (a, b) };
    let (along_k, lanes, k) = (matrix.along_k(), 16 / dtype.size() as u64, stack.k as u64);
    let (threads, warp) = (u64::from(THREADS), u64::from(WARP_SIZE));
    let enough_blocks =
        u64::from(vector::resident_blocks(dtype.size()) * stream.device().multiprocessors());

    let width = if along_k {
        // More than a warp shares a result only where results are few.
        let to_fill = (enough_blocks * threads).div_ceil(stack.len as u64 * matrix.outer);
        k.div_ceil(lanes * ALONG as u64).min(to_fill.max(warp))
    } else {
        matrix.outer.div_ceil(lanes).min(warp)
    };
    let width = width.next_power_of_two().min(threads);
    let (along, across) = (width * lanes, threads / width);
    let (results, round) =
        if along_k { (across, along * ALONG as u64) } else { (along, across * ACROSS as u64) };
    let columns = matrix.outer.div_ceil(results);
    let splits = (enough_blocks / (stack.len as u64 * columns)).min(k / (SHORTEST_SPLIT * round));
    let k_share = k.div_ceil(splits.max(1)).next_multiple_of(round);
    let (columns, splits) = (columns as u32, k.div_ceil(k_share) as u32);
    let pieces = stack.len as u32 * columns * splits;
    let tiling = Tiling { rows: 1, columns, splits, pieces, k_share, k };

    let kernel =
        builtin::matmul_vector(along_k, kernel_dtype(dtype)).expect("every dtype has this kernel");
    let packs = [matrix, vector].map(|operand| has_vectors(&operand, dtype, lanes as usize));
    stack.write(splits, stack.bias.is_none(), |array, c| {
        let row_stride = if is_row { array.dtype().size() as i64 } else { c.row_stride };
        let (c, keeps_sums) = (Target { row_stride, ..c }, stack.keeps_sums(array));
        let job = Job { matrix, vector, c, packs, width_log2: width.ilog2(), tiling, keeps_sums };
        // SAFETY: the stack lies in these arrays, and the tiling is for this rectangle of threads.
        unsafe { launch(stream, kernel, pieces, &job, &[a_array, b_array], &[array]) }
    })
}
