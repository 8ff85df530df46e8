//! 16-bit floats on Hopper's tensor cores.

use ferrokern_abi::Arch;
use ferrokern_gpu::matmul::hopper::half::{self, Large, Medium, Narrow, Small};
use ferrokern_gpu::matmul::hopper::{self, Job, OUTPUT_ROWS, SLAB, Shape};
use ferrokern_gpu::matmul::{Operand, Tiling};

use super::aligned::{
    ALIGNMENT, CACHE_LINE, along_k, is_aligned, layouts, readable, with_padded_rows,
};
use super::tiling::{Candidate, choose};
use super::{Stack, has_aligned_rows, launch_with};
use crate::base::{Device, Result};
use crate::kernel::builtin::{self, Size};
use crate::kernel::{self, Argument};
use crate::ops::backend::{has_contiguous_rows, write_through};
use crate::runtime::{DynArray, Stream};

pub fn runs_on(device: Device) -> bool {
    // Code for sm_90a runs on no later card.
    device.gpu().is_none_or(|gpu| gpu.arch == Arch::SM_90) && device.kernel_arch() == Arch::SM_90
}

pub fn matmul(
    stream: &Stream,
    a: &DynArray,
    b: &DynArray,
    bias: Option<&DynArray>,
    c: &DynArray,
) -> Result<()> {
    let (a, b) = (readable(stream, a)?, readable(stream, b)?);
    // A store is clipped only to whole 16 bytes, so it needs rows that end at such a boundary.
    let ends_evenly = (c.shape()[c.rank() - 1] * c.dtype().size()).is_multiple_of(ALIGNMENT);
    // Only rounded results are stored by TMA.
    let is_rounded = c.dtype() == a.dtype();
    let suits = has_contiguous_rows(c) && (!is_rounded || (ends_evenly && is_aligned(c)));
    let temporary = (!suits).then(|| with_padded_rows(stream, c.shape(), c.dtype()));
    write_through(stream, c, temporary.transpose()?, |c| {
        Stack::for_each(stream, &a, &b, bias, c, multiply)
    })
}

fn multiply(stack: &Stack<'_>) -> Result<()> {
    let &Stack { stream, arrays: [_, _, c_array], a, b, c, .. } = stack;
    let shapes = [
        (Size::Large, Large::TILE, 6000.0),
        (Size::Narrow, Narrow::TILE, 5800.0),
        (Size::Medium, Medium::TILE, 2850.0),
        (Size::Small, Small::TILE, 2500.0),
    ];
    // Where loads are the limit, the estimate does not see that a narrower tile does the same work.
    let filled = shapes.into_iter().filter(|(_, tile, _)| b.outer > (tile.n - SLAB).into());
    let candidates = filled.map(|(size, tile, rate)| {
        candidate(stack, (size, tile), tile, loading_rate(stack, tile).min(rate))
    });
    let (Candidate { kernel: (size, tile), slots, .. }, tiling, _) =
        choose(stack, candidates, true);

    let [a_along_k, b_along_k] = layouts(stack);
    let kernel = builtin::matmul_hopper(size, a_along_k, b_along_k, stack.dtype())
        .expect("every layout has a kernel");
    let blocks = blocks(tile, &tiling, slots);
    let padded = [(a.outer as u32).next_multiple_of(OUTPUT_ROWS), tiling.columns * tile.n];
    // The kernel does not clip the sums that it keeps, so C can take them only if it needs no padding.
    let takes_sums = padded.map(u64::from) == [a.outer, b.outer] && has_aligned_rows(&c, ALIGNMENT);
    let can_finish = takes_sums || !stack.keeps_sums(c_array);
    stack.write(tiling.splits, can_finish, padded.map(|size| size as usize), |array, partials| {
        let [(a_matrices, a), (b_matrices, b)] = operands(stack);
        let results = (!stack.keeps_sums(array)).then(|| results(stack));
        let job = half::Job { product: Job { a, b, partials, tiling }, bias: stack.bias() };
        let writes = [array];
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

/// The multiplications in a nanosecond that a cluster's TMA units can supply.
fn loading_rate(stack: &Stack<'_>, tile: hopper::Tile) -> f64 {
    /// Nanoseconds for a row of a box that TMA has to pad.
    const PADDING_COST: f64 = 4.5;
    let step_time = |operand: &Operand, rows: u32| {
        let along_k = along_k(operand, stack.dtype());
        let pitch = if along_k { operand.outer_stride } else { operand.k_stride };
        let row_cost = match (operand.address.addr() | pitch as usize) % CACHE_LINE {
            0 => 1.1,
            offset if offset % (2 * ALIGNMENT) == 0 => 1.6,
            _ => 2.2,
        };
        let inside = rows.min(operand.outer as u32);
        let padding = if along_k && inside < SLAB { 0 } else { inside.wrapping_neg() % SLAB };
        f64::from(inside) * row_cost + f64::from(padding) * PADDING_COST
    };
    let own_columns = (tile.n / SLAB).div_ceil(tile.cluster) * SLAB;
    let time = step_time(&stack.a, tile.m() / tile.cluster) + step_time(&stack.b, own_columns);
    f64::from(tile.m() * tile.n * tile.step()) / time
}

/// `rate` is that of a cluster.
pub fn candidate<K>(stack: &Stack<'_>, kernel: K, tile: hopper::Tile, rate: f64) -> Candidate<K> {
    Candidate {
        kernel,
        tile: [tile.m(), tile.n, tile.step()].map(|size| size as usize),
        slots: (stack.stream.device().multiprocessors() / tile.cluster) as usize,
        rates: [rate; 2],
    }
}

/// The blocks of a persistent kernel: a cluster for each of the `slots`, unless work tiles are fewer.
pub fn blocks(tile: hopper::Tile, tiling: &Tiling, slots: usize) -> u32 {
    tiling.pieces.min(slots as u32) * tile.cluster
}

/// A and B with the axes of an [`OperandMap`](hopper::OperandMap), each with its part of the job.
pub fn operands(stack: &Stack<'_>) -> [(DynArray, hopper::Operand); 2] {
    [(stack.arrays[0], stack.a), (stack.arrays[1], stack.b)].map(|(array, operand)| {
        let is_shared = operand.batch_stride == 0;
        let batch = (if is_shared { 1 } else { stack.len }, operand.batch_stride as isize);
        let outer = operand.outer as usize;
        let element = stack.dtype().size() as isize;
        let axes = match along_k(&operand, stack.dtype()) {
            true => [batch, (outer, operand.outer_stride as isize), (stack.k, element)],
            false => [batch, (stack.k, operand.k_stride as isize), (outer, element)],
        };
        // SAFETY: these are the axes of the stack, which lies in the array.
        let matrices = unsafe { view_from(array, operand.address, &axes) };
        (matrices, hopper::Operand { batch_step: (!is_shared).into(), outer: outer as u32 })
    })
}

/// C with the axes of a [`ResultMap`](half::ResultMap).
fn results(stack: &Stack<'_>) -> DynArray {
    let element = stack.dtype().size();
    // TMA stores whole 16 bytes, so the view takes in the padding that it writes.
    let columns = (stack.b.outer as usize).next_multiple_of(ALIGNMENT / element);
    let axes = [
        (stack.len, stack.c.batch_stride as isize),
        (stack.a.outer as usize, stack.c.row_stride as isize),
        (columns, element as isize),
    ];
    // SAFETY: the stack lies in C. If its rows do not end at a multiple of 16 bytes, `matmul` has
    // made C a temporary with padded rows.
    unsafe { view_from(stack.arrays[2], stack.c.address, &axes) }
}

/// # Safety
/// As for [`DynArray::rearranged`], with `first` as the address of the view's first element.
unsafe fn view_from(array: &DynArray, first: *const u8, axes: &[(usize, isize)]) -> DynArray {
    let offset = first.addr().wrapping_sub(array.address()).cast_signed();
    // SAFETY: the caller guarantees that the view lies in the array.
    unsafe { array.rearranged(offset, axes) }
}
