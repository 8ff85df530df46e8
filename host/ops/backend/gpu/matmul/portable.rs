//! The kernels that run on every GPU, and on the simulator.

use ferrokern_gpu::axes::Divisor;
use ferrokern_gpu::matmul::direct;
use ferrokern_gpu::matmul::tiled::{self, Shape};

use super::tiling::{Candidate, choose};
use super::{Stack, blocks_for, has_aligned_rows, has_vectors, kernel_dtype, launch};
use crate::base::{DType, Result};
use crate::kernel::{Kernel, builtin};
use crate::ops::plan::matmul::Product;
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
    let kernel =
        builtin::matmul_direct(kernel_dtype(stack.dtype())).expect("every dtype has this kernel");
    stack.write(1, stack.bias.is_none(), [a.outer as usize, b.outer as usize], |array, c| {
        let keeps_sums = stack.keeps_sums(array);
        let job = direct::Job { a, b, c, m, n, k: k as u32, elements, keeps_sums };
        // SAFETY: the stack lies in these arrays.
        unsafe { launch(stream, kernel, blocks_for(elements), &job, &[a_array, b_array], &[array]) }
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

/// Gives the instance of one size of tile for a dtype, if there is one.
type Chooser = fn(DType) -> Option<Kernel>;

fn candidates(stack: &Stack<'_>) -> impl Iterator<Item = Candidate<Kernel>> {
    let dtype = kernel_dtype(stack.dtype());
    let slots = stack.stream.device().multiprocessors() as usize;
    let sizes: [(Chooser, _, _); _] = [
        (builtin::matmul_tiled_large, tiled::Large::TILE, [175.0, 175.0]),
        (builtin::matmul_tiled_medium, tiled::Medium::TILE, [150.0, 150.0]),
        (builtin::matmul_tiled_small, tiled::Small::TILE, [99.0, 118.0]),
        (builtin::matmul_tiled_wide, tiled::Wide::TILE, [63.0, 78.0]),
        (builtin::matmul_tiled_tall, tiled::Tall::TILE, [58.0, 75.0]),
        (builtin::matmul_tiled_flat, tiled::Flat::TILE, [90.0, 114.0]),
    ];
    sizes.into_iter().filter_map(move |(choose, tile, rates)| {
        Some(Candidate { kernel: choose(dtype)?, tile: [tile.m, tile.n, tile.k], slots, rates })
    })
}

fn multiply_in_tiles(stack: &Stack<'_>, ranges: Option<&DynArray>) -> Result<()> {
    let (&Stack { stream, arrays: [a_array, b_array, _], a, b, .. }, dtype) =
        (stack, stack.dtype());
    // With `ranges` this is the fallback for NaN and infinity, so it seldom runs. The first call
    // still pays to compile it, so use the smallest tile. K is not split then, because the kernel
    // that sums the splits could not be skipped along with this one.
    let candidates =
        candidates(stack).filter(|each| ranges.is_none() || each.tile[0] == tiled::Small::TILE.m);
    let (Candidate { kernel, .. }, tiling, _) = choose(stack, candidates, ranges.is_none());
    let reads = [a_array, b_array, ranges.unwrap_or(a_array)];
    let ranges = ranges.map_or(std::ptr::null(), |ranges| ranges.address() as *const _);

    let size = [a.outer as usize, b.outer as usize];
    stack.write(tiling.splits, stack.bias.is_none(), size, |array, c| {
        let [a_vectors, b_vectors] = [a, b].map(|each| has_vectors(&each, dtype, tiled::PATCH));
        let vectors =
            [a_vectors, b_vectors, has_aligned_rows(&c, tiled::PATCH * array.dtype().size())];
        let job =
            tiled::Job { a, b, c, tiling, vectors, ranges, keeps_sums: stack.keeps_sums(array) };
        // SAFETY: the stack lies in these arrays, and the tiling is for this kernel's tile.
        unsafe { launch(stream, kernel, tiling.pieces, &job, &reads, &[array]) }
    })
}
