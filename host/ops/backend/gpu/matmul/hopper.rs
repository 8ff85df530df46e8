//! Launches the hand-written kernel for Hopper's products of 16-bit floats.

use ferrokern_gpu::matmul::Operand;
use ferrokern_gpu::matmul::hopper::half::{self, Large, Medium, Narrow, Small};
use ferrokern_gpu::matmul::hopper::{self, Job, OUTPUT_ROWS, SLAB, Shape, Tile};

use super::aligned::{ALIGNMENT, along_k, layouts};
use super::choice::Choice;
use super::{Stack, has_aligned_rows, launch_with, tma};
use crate::base::Result;
use crate::kernel::builtin::{self, Size};
use crate::kernel::{self, Argument};

fn size([_, columns, _]: [usize; 3]) -> (Size, Tile) {
    let sizes = [
        (Size::Large, Large::TILE),
        (Size::Narrow, Narrow::TILE),
        (Size::Medium, Medium::TILE),
        (Size::Small, Small::TILE),
    ];
    let own = sizes.into_iter().find(|(_, tile)| tile.n as usize == columns);
    own.expect("each tile in the table has a kernel")
}

/// The nanoseconds that a block's TMA takes to load its part of a step. It skips slabs that lie outside.
pub fn loading_time(stack: &Stack<'_>, tile: [usize; 3]) -> f64 {
    let side = |operand: &Operand, lines: u32| {
        let inside = lines.min(operand.outer as u32);
        let is_clamped = along_k(operand, stack.dtype()) && inside < SLAB;
        let outside = if is_clamped { 0 } else { inside.wrapping_neg() % SLAB };
        tma::loading_time(stack, operand, inside as usize, outside as usize)
    };
    let (_, tile) = size(tile);
    let own_columns = (tile.n / SLAB).div_ceil(tile.cluster) * SLAB;
    side(&stack.a, tile.m() / tile.cluster) + side(&stack.b, own_columns)
}

/// The operands must be [aligned](super::aligned::is_aligned).
pub fn multiply(stack: &Stack<'_>, choice: &Choice) -> Result<()> {
    // Only rounded results are stored by TMA.
    match choice.tiling.splits == 1 && !stack.keeps_sums(stack.arrays[2]) {
        true => tma::with_storable_results(stack, |stack| launch(stack, choice)),
        false => launch(stack, choice),
    }
}

fn launch(stack: &Stack<'_>, &Choice { tile, tiling, .. }: &Choice) -> Result<()> {
    let (&Stack { stream, arrays: [_, _, c_array], a, b, c, .. }, (size, tile)) =
        (stack, size(tile));
    let [a_along_k, b_along_k] = layouts(stack);
    let kernel = builtin::matmul_hopper(size, a_along_k, b_along_k, stack.dtype())
        .expect("every layout has a kernel");
    let blocks = tiling.pieces.min(stream.device().multiprocessors() / tile.cluster) * tile.cluster;
    let padded = [(a.outer as u32).next_multiple_of(OUTPUT_ROWS), tiling.columns * tile.n];
    // The kernel does not clip the sums that it keeps, so C can take them only if it needs no padding.
    let takes_sums = padded.map(u64::from) == [a.outer, b.outer] && has_aligned_rows(&c, ALIGNMENT);
    let can_finish = takes_sums || !stack.keeps_sums(c_array);
    let padded = padded.map(|size| size as usize);
    stack.write_padded(tiling.splits, can_finish, padded, |array, partials| {
        let [a_matrices, b_matrices] = tma::operands(stack);
        let [a, b] = [a, b].map(|it| hopper::Operand {
            batch_step: (it.batch_stride != 0).into(),
            outer: it.outer as u32,
        });
        let results =
            (!stack.keeps_sums(array)).then(|| tma::results(stack, array, c, 1).select(1, 0));
        let (results, writes) = (results.transpose()?, [array]);
        let job = half::Job { product: Job { a, b, partials, tiling }, bias: stack.bias() };
        let job = kernel::Job::new(&job, stack.bias.as_slice(), &writes);
        let arguments = [
            Argument::Array(&a_matrices),
            Argument::Array(&b_matrices),
            results.as_ref().map_or(Argument::Null, Argument::Array),
            Argument::Job(&job),
        ];
        // SAFETY: the job is for these arrays, the tiling is for this kernel's tile, and partial sums
        // have their padding.
        unsafe { launch_with(stream, kernel, blocks, &arguments) }
    })
}
