//! A stack's matrices as the arrays that Hopper's TMA loads and stores.

use ferrokern_abi::Arch;
use ferrokern_gpu::matmul::{Operand, Target};

use super::aligned::{ALIGNMENT, CACHE_LINE, along_k, copy_rows, with_padded_rows};
use super::{Stack, has_aligned_rows};
use crate::base::{Device, Result};
use crate::runtime::DynArray;

pub fn runs_on(device: Device) -> bool {
    // Code for sm_90a runs on no later card.
    device.gpu().is_none_or(|gpu| gpu.arch == Arch::SM_90) && device.kernel_arch() == Arch::SM_90
}

/// TMA clips a store only to whole 16 bytes, so it needs rows that start and end at such a boundary.
pub fn is_storable(stack: &Stack<'_>) -> bool {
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

/// The nanoseconds that it takes to load lines of 128 bytes, of which some lie `outside` and are padded.
pub fn loading_time(stack: &Stack<'_>, operand: &Operand, inside: usize, outside: usize) -> f64 {
    const PADDING_COST: f64 = 4.5;
    let pitch =
        if along_k(operand, stack.dtype()) { operand.outer_stride } else { operand.k_stride };
    let line_cost = match (operand.address.addr() | pitch as usize) % CACHE_LINE {
        0 => 1.1,
        offset if offset % (2 * ALIGNMENT) == 0 => 1.6,
        _ => 2.2,
    };
    inside as f64 * line_cost + outside as f64 * PADDING_COST
}

/// A and B as stacks of matrices that are stored row by row.
pub fn operands(stack: &Stack<'_>) -> [DynArray; 2] {
    [(stack.arrays[0], stack.a), (stack.arrays[1], stack.b)].map(|(array, operand)| {
        let matrices = stack.matrices_in(&operand);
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
