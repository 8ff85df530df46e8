//! The kernels that run on every GPU, and on the simulator.

use ferrokern_gpu::axes::Divisor;
use ferrokern_gpu::matmul::direct;
use ferrokern_gpu::matmul::tiled::{self, Shape};

use super::choice::Choice;
use super::{Stack, blocks_for, has_aligned_rows, has_vectors, kernel_dtype, launch};
use crate::base::{DType, Result};
use crate::kernel::{Kernel, builtin};
use crate::runtime::DynArray;

/// Whether a tile would be nearly all padding.
pub fn is_tiny(m: u64, n: u64, k: usize) -> bool {
    (m * n <= 256 || m.min(n) <= 4) && k <= 64
}

pub fn multiply_directly(stack: &Stack<'_>) -> Result<()> {
    let &Stack { stream, arrays: [a_array, b_array, _], len, k, a, b, .. } = stack;
    let (m, n, elements) =
        (Divisor::new(a.outer), Divisor::new(b.outer), len as u64 * a.outer * b.outer);
    let kernel =
        builtin::matmul_direct(kernel_dtype(stack.dtype())).expect("every dtype has this kernel");
    stack.write(1, stack.bias.is_none(), |array, c| {
        let keeps_sums = stack.keeps_sums(array);
        let job = direct::Job { a, b, c, m, n, k: k as u32, elements, keeps_sums };
        // SAFETY: the stack lies in these arrays.
        unsafe { launch(stream, kernel, blocks_for(elements), &job, &[a_array, b_array], &[array]) }
    })
}

/// Gives the instance of one size of tile for a dtype, if there is one.
type Chooser = fn(DType) -> Option<Kernel>;

/// The kernel with this `tile`, if the stack's dtype has one.
pub fn kernel(stack: &Stack<'_>, tile: [usize; 3]) -> Option<Kernel> {
    let sizes: [(Chooser, _); _] = [
        (builtin::matmul_tiled_large, tiled::Large::TILE),
        (builtin::matmul_tiled_medium, tiled::Medium::TILE),
        (builtin::matmul_tiled_small, tiled::Small::TILE),
        (builtin::matmul_tiled_wide, tiled::Wide::TILE),
        (builtin::matmul_tiled_tall, tiled::Tall::TILE),
        (builtin::matmul_tiled_flat, tiled::Flat::TILE),
    ];
    let (choose, _) = sizes.into_iter().find(|(_, own)| [own.m, own.n, own.k] == tile)?;
    choose(kernel_dtype(stack.dtype()))
}

/// Given the `largest` magnitudes in A and B, the kernel does nothing if those suit planes.
pub fn multiply_in_tiles(
    stack: &Stack<'_>,
    &Choice { tile, tiling, .. }: &Choice,
    largest: Option<&DynArray>,
) -> Result<()> {
    let (&Stack { stream, arrays: [a_array, b_array, _], a, b, .. }, dtype) =
        (stack, stack.dtype());
    let kernel = kernel(stack, tile).expect("only a tile that has a kernel is chosen");
    let reads = [a_array, b_array, largest.unwrap_or(a_array)];
    let largest = largest.map_or(std::ptr::null(), |largest| largest.address() as *const _);
    stack.write(tiling.splits, stack.bias.is_none(), |array, c| {
        let [a_vectors, b_vectors] = [a, b].map(|each| has_vectors(&each, dtype, tiled::PATCH));
        let vectors =
            [a_vectors, b_vectors, has_aligned_rows(&c, tiled::PATCH * array.dtype().size())];
        let job =
            tiled::Job { a, b, c, tiling, vectors, largest, keeps_sums: stack.keeps_sums(array) };
        // SAFETY: the stack lies in these arrays, and the tiling is for this kernel's tile.
        unsafe { launch(stream, kernel, tiling.pieces, &job, &reads, &[array]) }
    })
}
