//! The kernels that run on every GPU, and on the simulator.

use ferrokern_gpu::axes::Divisor;
use ferrokern_gpu::matmul::{direct, tiled};
use ferrokern_std::entry::Instance;

use super::tiling::{Candidate, choose};
use super::{Stack, dtype_label, has_aligned_rows, has_vectors, instance};
use crate::base::Result;
use crate::kernel::launch::Launch;
use crate::ops::plan::matmul::{Product, accumulator};
use crate::runtime::DynArray;

/// Whether a tile would be nearly all padding.
pub fn is_tiny(product: &Product) -> bool {
    fits_direct(product.m as u64, product.n as u64, product.k)
}

fn fits_direct(m: u64, n: u64, k: usize) -> bool {
    (m * n <= 256 || m.min(n) <= 4) && k <= 64
}

pub fn multiply(stack: &Stack<'_>) -> Result<()> {
    if fits_direct(stack.a.outer, stack.b.outer, stack.k) {
        multiply_directly(stack)
    } else {
        multiply_in_tiles(stack, None)
    }
}

fn multiply_directly(stack: &Stack<'_>) -> Result<()> {
    let &Stack { stream, arrays: [a_array, b_array, _], len, k, a, b, .. } = stack;
    let (m, n, elements) =
        (Divisor::new(a.outer), Divisor::new(b.outer), len as u64 * a.outer * b.outer);
    let kernel = instance(&direct::MATMUL_DIRECT_KERNEL, &[dtype_label(stack.dtype())]);
    let launch = Launch::covering(kernel.expect("every dtype has this kernel"), elements);
    stack.write(1, stack.bias.is_none(), [a.outer as usize, b.outer as usize], |array, c| {
        let keeps_sums = stack.keeps_sums(array);
        let job = direct::Job { a, b, c, m, n, k: k as u32, elements, keeps_sums };
        // SAFETY: the stack lies in these arrays.
        unsafe { launch.run(stream, &job, &[a_array, b_array], &[array]) }
    })
}

/// Queues a kernel that does nothing if `ranges` turn out to suit tensor cores.
pub fn multiply_unless_suited(stack: &Stack<'_>, ranges: &DynArray) -> Result<()> {
    multiply_in_tiles(stack, Some(ranges))
}

/// About how many nanoseconds [`multiply`] takes.
pub fn estimate(stack: &Stack<'_>) -> f64 {
    if fits_direct(stack.a.outer, stack.b.outer, stack.k) {
        0.0
    } else {
        choose(stack, candidates(stack), true).2
    }
}

fn candidates(
    stack: &Stack<'_>,
) -> impl Iterator<Item = Candidate<(&'static Instance, tiled::Tile)>> {
    let (dtype, slots) = (stack.dtype(), stack.stream.device().multiprocessors() as usize);
    let kernels = [
        (&tiled::MATMUL_TILED_LARGE_KERNEL, tiled::LARGE, [175.0, 175.0]),
        (&tiled::MATMUL_TILED_MEDIUM_KERNEL, tiled::MEDIUM, [150.0, 150.0]),
        (&tiled::MATMUL_TILED_SMALL_KERNEL, tiled::SMALL, [99.0, 118.0]),
        (&tiled::MATMUL_TILED_WIDE_KERNEL, tiled::WIDE, [63.0, 78.0]),
        (&tiled::MATMUL_TILED_TALL_KERNEL, tiled::TALL, [58.0, 75.0]),
        (&tiled::MATMUL_TILED_FLAT_KERNEL, tiled::FLAT, [90.0, 114.0]),
    ];
    kernels.into_iter().filter_map(move |(kernel, tile, rates)| {
        let kernel = (instance(kernel, &[dtype_label(dtype)])?, tile);
        Some(Candidate { kernel, tile: [tile.m, tile.n, tile.k], slots, rates })
    })
}

fn multiply_in_tiles(stack: &Stack<'_>, ranges: Option<&DynArray>) -> Result<()> {
    let (&Stack { stream, arrays: [a_array, b_array, _], a, b, .. }, dtype) =
        (stack, stack.dtype());
    // Behind tensor cores this kernel rarely works, but every first call waits for the driver to
    // compile it, so the smallest serves. A sum over splits could not be skipped along with it.
    let candidates =
        candidates(stack).filter(|each| ranges.is_none() || each.tile[0] == tiled::SMALL.m);
    let (Candidate { kernel: (kernel, tile), .. }, tiling, _) =
        choose(stack, candidates, ranges.is_none());
    let reads = [a_array, b_array, ranges.unwrap_or(a_array)];
    let ranges = ranges.map_or(std::ptr::null(), |ranges| ranges.address() as *const _);
    let launch = Launch::new(kernel, tiling.pieces.into())
        .with_shared(tile.shared_bytes(accumulator(dtype).size()));

    let size = [a.outer as usize, b.outer as usize];
    stack.write(tiling.splits, stack.bias.is_none(), size, |array, c| {
        let [a_vectors, b_vectors] = [a, b].map(|each| has_vectors(&each, dtype, tiled::PATCH));
        let vectors =
            [a_vectors, b_vectors, has_aligned_rows(&c, tiled::PATCH * array.dtype().size())];
        let job =
            tiled::Job { a, b, c, tiling, vectors, ranges, keeps_sums: stack.keeps_sums(array) };
        // SAFETY: the stack lies in these arrays, and the tiling is for this kernel's tile.
        unsafe { launch.run(stream, &job, &reads, &[array]) }
    })
}
