//! Launches the safe kernels for Hopper's tensor cores, which take their matrices as arrays.

use ferrokern_gpu::matmul::Operand;

use super::aligned::layouts;
use super::choice::{Choice, Family};
use super::tma::{self, is_storable, operands, results, with_storable_results};
use super::{Stack, launch_with};
use crate::base::{Result, Scalar};
use crate::kernel::{Argument, Kernel, builtin};
use crate::runtime::DynArray;

/// Multiplies 16-bit floats or `f64`, whose operands must be [aligned](super::aligned::is_aligned).
pub fn multiply(stack: &Stack<'_>, choice: &Choice) -> Result<()> {
    let (&Choice { family, tile: [m, n, step], tiling, .. }, dtype) = (choice, stack.dtype());
    let [a_along_k, b_along_k] = layouts(stack);
    let kernel = match family {
        Family::Half => builtin::matmul_safe_half(m, n, !a_along_k, b_along_k, dtype),
        _ => builtin::matmul_safe_double(m, n, !a_along_k, b_along_k),
    };
    let [a, b] = operands(stack);
    let compute = |array: &DynArray, target| {
        let results = results(stack, array, target, tiling.splits);
        let [a, b, results] = [&a, &b, &results].map(Argument::Array);
        let share = Argument::Scalar(Scalar::Int((tiling.k_share / step as u64).into()));
        match family {
            Family::Half => {
                let bias = stack.bias.map_or(Argument::Null, Argument::Array);
                launch(stack, kernel, choice, &[a, b, bias, share, results])
            }
            _ => launch(stack, kernel, choice, &[a, b, share, results]),
        }
    };
    match family {
        Family::Half => with_storable_results(stack, |stack| compute(stack.arrays[2], stack.c)),
        _ => stack.write(tiling.splits, is_storable(stack), compute),
    }
}

/// Queues one of these kernels, with a block for each multiprocessor unless pieces are fewer.
pub fn launch(
    stack: &Stack<'_>,
    kernel: Option<Kernel>,
    choice: &Choice,
    arguments: &[Argument<'_>],
) -> Result<()> {
    let kernel = kernel.expect("each tile in the table has a kernel for every layout");
    let blocks = choice.tiling.pieces.min(stack.stream.device().multiprocessors());
    // SAFETY: the kernel is a safe one, and its arguments are only arrays and numbers.
    unsafe { launch_with(stack.stream, kernel, blocks, arguments) }
}

/// The nanoseconds that TMA takes to load a step of 16-bit floats, for the tile that needs most padding.
pub fn loading_time(stack: &Stack<'_>, [rows, columns, _]: [usize; 3]) -> f64 {
    let side = |operand: &Operand, lines: usize| {
        let inside = (operand.outer as usize - 1) % lines + 1;
        tma::loading_time(stack, operand, inside, lines - inside)
    };
    side(&stack.a, rows) + side(&stack.b, columns)
}
