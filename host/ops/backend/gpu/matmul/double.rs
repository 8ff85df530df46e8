//! `float64` through Hopper's TMA, for operands that are aligned.

use ferrokern_gpu::matmul::hopper::double::{self, Job, Large, Small};
use ferrokern_gpu::matmul::hopper::{self, Shape};

use super::aligned::{ALIGNMENT, layout_labels};
use super::hopper::{candidate, launch, map_operand};
use super::tiling::{Candidate, choose};
use super::{Stack, has_aligned_rows, instance, mma};
use crate::base::Result;

/// Leaves to the smaller tiles of [`mma`] what they do faster.
pub fn multiply(stack: &Stack<'_>) -> Result<()> {
    let &Stack { stream, arrays: [a_array, b_array, _], a, b, .. } = stack;
    let shapes = [("large", Large::TILE, 245.0), ("small", Small::TILE, 230.0)];
    let candidates = shapes.map(|(name, tile, rate)| candidate(stack, (name, tile), tile, rate));
    let (Candidate { kernel: (name, tile), slots, .. }, tiling, time) =
        choose(stack, candidates.into_iter(), true);
    if mma::estimate(stack) < time {
        return mma::multiply(stack);
    }
    let [a_along_k, b_along_k] = layout_labels(stack);
    let kernel = instance(&double::MATMUL_HOPPER_F64_KERNEL, &[name, a_along_k, b_along_k]);
    let kernel = kernel.expect("every layout has a kernel");
    let launch = launch(kernel, tile, tiling.pieces.min(slots as u32));
    let size = [a.outer as u32, b.outer as u32];
    stack.write(tiling.splits, true, size.map(|len| len as usize), |array, partials| {
        let (a, b) = (map_operand(stack, &a, tile)?, map_operand(stack, &b, tile)?);
        let product = hopper::Job { a, b, c: Default::default(), partials, tiling };
        let job = Job { product, size, aligned: has_aligned_rows(&partials, ALIGNMENT) };
        // SAFETY: the maps describe the stack, and the tiling is for this kernel's tile.
        unsafe { launch.run(stream, &job, &[a_array, b_array], &[array]) }
    })
}
