//! Launches the kernels for Hopper's tensor cores, which take their matrices as arrays.

use ferrokern_abi::Arch;
use ferrokern_gpu::matmul::{Operand, Target};

use super::aligned::{ALIGNMENT, CACHE_LINE, along_k, copy_rows, layouts, with_padded_rows};
use super::choice::{Choice, Family};
use super::{Stack, has_aligned_rows, launch_with};
use crate::base::{Device, Result, Scalar};
use crate::kernel::{Argument, Kernel, builtin};
use crate::runtime::DynArray;

pub fn runs_on(device: Device) -> bool {
    // Code for sm_90a runs on no later card.
    device.gpu().is_none_or(|gpu| gpu.arch == Arch::SM_90) && device.kernel_arch() == Arch::SM_90
}

/// Multiplies 16-bit floats or `f64`, whose operands must be [aligned](super::aligned::is_aligned).
pub fn multiply(stack: &Stack<'_>, choice: &Choice) -> Result<()> {
    let (&Choice { family, tile: [m, n, step], tiling, .. }, dtype) = (choice, stack.dtype());
    let [a_along_k, b_along_k] = layouts(stack);
    let kernel = match family {
        Family::Half => builtin::matmul_hopper_half(m, n, !a_along_k, b_along_k, dtype),
        Family::Double => builtin::matmul_hopper_double(m, n, !a_along_k, b_along_k),
        _ => builtin::matmul_hopper_sums(m, n, !a_along_k, b_along_k, dtype),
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
    if family == Family::Half {
        return with_storable_results(stack, |stack| compute(stack.arrays[2], stack.c));
    }
    let has_their_dtype = family == Family::Double || stack.keeps_sums(stack.arrays[2]);
    stack.write(tiling.splits, has_their_dtype && is_storable(stack), compute)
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

/// TMA clips a store only to whole 16 bytes, so it needs rows that start and end at such a boundary.
fn is_storable(stack: &Stack<'_>) -> bool {
    let Target { batch_stride, row_stride, .. } = stack.c;
    let row_bytes = stack.b.outer as usize * stack.arrays[2].dtype().size();
    let goes_forward = row_stride > 0 && (stack.len == 1 || batch_stride > 0);
    has_aligned_rows(&stack.c, ALIGNMENT) && row_bytes.is_multiple_of(ALIGNMENT) && goes_forward
}

/// Has `compute` write C, or else a temporary with padded rows, which is then copied there.
pub fn with_storable_results(
    stack: &Stack<'_>,
    compute: impl FnOnce(&Stack<'_>) -> Result<()>,
) -> Result<()> {
    if is_storable(stack) {
        return compute(stack);
    }
    let (c, [m, n]) = (stack.arrays[2], [stack.a.outer as usize, stack.b.outer as usize]);
    let temporary = with_padded_rows(stack.stream, &[stack.len, m, n], c.dtype())?;
    compute(&stack.with_results(&temporary))?;
    let axes = [
        (stack.len, stack.c.batch_stride as isize),
        (m, stack.c.row_stride as isize),
        (n, c.dtype().size() as isize),
    ];
    // SAFETY: these are the axes of the stack, which lies in C.
    copy_rows(stack.stream, &temporary, &unsafe { view_from(c, stack.c.address, &axes) })
}

/// The nanoseconds that TMA takes to load a step of 16-bit floats for this tile.
pub fn loading_time(stack: &Stack<'_>, [rows, columns, _]: [usize; 3]) -> f64 {
    /// Nanoseconds for a line of 128 bytes that TMA has to pad.
    const PADDING_COST: f64 = 4.5;
    let side = |operand: &Operand, lines: usize| {
        let along_k = along_k(operand, stack.dtype());
        let pitch = if along_k { operand.outer_stride } else { operand.k_stride };
        let line_cost = match (operand.address.addr() | pitch as usize) % CACHE_LINE {
            0 => 0.8,
            offset if offset % (2 * ALIGNMENT) == 0 => 1.2,
            _ => 1.6,
        };
        let tiles = (operand.outer as usize).div_ceil(lines);
        let inside = operand.outer as f64 / tiles as f64;
        inside * line_cost + (lines as f64 - inside) * PADDING_COST
    };
    side(&stack.a, rows) + side(&stack.b, columns)
}

/// A and B as stacks of matrices that are stored row by row.
fn operands(stack: &Stack<'_>) -> [DynArray; 2] {
    [(stack.arrays[0], stack.a), (stack.arrays[1], stack.b)].map(|(array, operand)| {
        let matrices = if operand.batch_stride == 0 { 1 } else { stack.len };
        let (batch, outer) = ((matrices, operand.batch_stride as isize), operand.outer as usize);
        let element = stack.dtype().size() as isize;
        let axes = match along_k(&operand, stack.dtype()) {
            true => [batch, (outer, operand.outer_stride as isize), (stack.k, element)],
            false => [batch, (stack.k, operand.k_stride as isize), (outer, element)],
        };
        // SAFETY: these are the axes of the stack, which lies in the array.
        unsafe { view_from(array, operand.address, &axes) }
    })
}

/// The `target` in `array` as `[batch, split, M, N]`. It must be a storable C, or have padded rows.
pub fn results(stack: &Stack<'_>, array: &DynArray, target: Target, splits: u32) -> DynArray {
    let element = array.dtype().size();
    let axes = [
        (stack.len, target.batch_stride as isize * splits as isize),
        (splits as usize, target.batch_stride as isize),
        (stack.a.outer as usize, target.row_stride as isize),
        ((stack.b.outer as usize).next_multiple_of(ALIGNMENT / element), element as isize),
    ];
    // SAFETY: the target lies in the array. The view takes in more of a row only where that is its padding.
    unsafe { view_from(array, target.address, &axes) }
}

/// # Safety
/// As for [`DynArray::rearranged`], with `first` as the address of the view's first element.
unsafe fn view_from(array: &DynArray, first: *const u8, axes: &[(usize, isize)]) -> DynArray {
    let offset = first.addr().wrapping_sub(array.address()).cast_signed();
    // SAFETY: the caller guarantees that the view lies in the array.
    unsafe { array.rearranged(offset, axes) }
}
