//! `float64` through Hopper's TMA, for operands that are aligned.

use ferrokern_gpu::matmul::hopper::double::{Job, Large, Small};
use ferrokern_gpu::matmul::hopper::{self, Shape};

use super::aligned::{ALIGNMENT, layouts};
use super::hopper::{blocks, candidate, operands};
use super::tiling::{Candidate, choose};
use super::{Stack, has_aligned_rows, launch_with, mma};
use crate::base::Result;
use crate::kernel::builtin::{self, Size};
use crate::kernel::{self, Argument};

/// Leaves to the smaller tiles of [`mma`] what they do faster.
pub fn multiply(stack: &Stack<'_>) -> Result<()> {
    let &Stack { stream, a, b, .. } = stack;
    let shapes = [(Size::Large, Large::TILE, 245.0), (Size::Small, Small::TILE, 230.0)];
    let candidates = shapes.map(|(size, tile, rate)| candidate(stack, (size, tile), tile, rate));
    let (Candidate { kernel: (size, tile), slots, .. }, tiling, time) =
        choose(stack, candidates.into_iter(), true);
    if mma::estimate(stack) < time {
        return mma::multiply(stack);
    }
    let [a_along_k, b_along_k] = layouts(stack);
    let kernel =
        builtin::matmul_hopper_f64(size, a_along_k, b_along_k).expect("every layout has a kernel");
    let blocks = blocks(tile, &tiling, slots);
    let size = [a.outer as u32, b.outer as u32];
    stack.write(tiling.splits, true, size.map(|len| len as usize), |array, partials| {
        let [(a_matrices, a), (b_matrices, b)] = operands(stack);
        let product = hopper::Job { a, b, partials, tiling };
        let job = Job { product, size, aligned: has_aligned_rows(&partials, ALIGNMENT) };
        let writes = [array];
        let job = kernel::Job::new(&job, &[], &writes);
        let arguments =
            [Argument::Array(&a_matrices), Argument::Array(&b_matrices), Argument::Job(&job)];
        // SAFETY: the job is for these arrays, and the tiling is for this kernel's tile.
        unsafe { launch_with(stream, kernel, blocks, &arguments) }
    })
}
