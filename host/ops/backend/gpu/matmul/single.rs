//! `float32` on Hopper's tensor cores, as six products of `bfloat16` planes.
//!
//! Whether the values allow that is known only on the GPU. So the plain kernel is queued as well,
//! and exactly one of the two does the work.

use ferrokern_gpu::axes::Divisor;
use ferrokern_gpu::matmul::hopper::single::{self, Large, Small};
use ferrokern_gpu::matmul::hopper::{self, Shape, Tile};
use ferrokern_gpu::matmul::planes::{self, PLANES, Range, WIDTH};
use ferrokern_gpu::matmul::{Operand, Tiling};

use super::aligned::{ALIGNMENT, padded_len};
use super::tiling::{Candidate, choose};
use super::{
    Stack, address, blocks_for, has_aligned_rows, has_vectors, launch, launch_with, portable,
};
use crate::base::{DType, Error, Result};
use crate::kernel::builtin::{self, Size};
use crate::kernel::{self, Argument};
use crate::ops::backend::{Source, copy};
use crate::runtime::DynArray;

/// Nanoseconds for the three further launches.
const LAUNCHES_COST: f64 = 8000.0;
/// Nanoseconds that the host takes to queue them all, however little they do.
const QUEUEING_COST: f64 = 35_000.0;
/// Elements that are split into planes in a nanosecond.
const SPLITTING_RATE: f64 = 300.0;

/// Multiplies by planes where that is faster and their memory is free, and plainly otherwise.
pub fn multiply(stack: &Stack<'_>) -> Result<()> {
    let shapes = [(Size::Large, Large::TILE, 950.0), (Size::Small, Small::TILE, 415.0)];
    let candidates =
        shapes.map(|(size, tile, rate)| super::hopper::candidate(stack, (size, tile), tile, rate));
    let (candidate, tiling, time) = choose(stack, candidates.into_iter(), false);
    let elements: usize = [stack.a, stack.b]
        .iter()
        .map(|operand| shape_of_planes(stack, operand).iter().product::<usize>() / PLANES)
        .sum();
    let time = QUEUEING_COST.max(time + LAUNCHES_COST + elements as f64 / SPLITTING_RATE);
    if time >= portable::estimate(stack) {
        return portable::multiply(stack);
    }
    let allocate =
        |operand| DynArray::empty(stack.stream, &shape_of_planes(stack, operand), DType::BF16);
    let ranges = || DynArray::empty(stack.stream, &[2, size_of::<Range>()], DType::U8);
    match allocate(&stack.a).and_then(|a| Ok([a, allocate(&stack.b)?, ranges()?])) {
        Ok(scratch) => multiply_planes(stack, candidate, tiling, &scratch),
        Err(Error::OutOfMemory { .. }) => portable::multiply(stack),
        Err(error) => Err(error),
    }
}

/// The number of lines and their length, and the source's strides between and along them.
fn lines(stack: &Stack<'_>, operand: &Operand) -> ([u64; 2], [i64; 2]) {
    match operand.along_k() {
        true => ([operand.outer, stack.k as u64], [operand.outer_stride, operand.k_stride]),
        false => ([stack.k as u64, operand.outer], [operand.k_stride, operand.outer_stride]),
    }
}

fn shape_of_planes(stack: &Stack<'_>, operand: &Operand) -> [usize; 4] {
    let ([lines, len], _) = lines(stack, operand);
    let matrices = if operand.batch_stride == 0 { 1 } else { stack.len };
    [matrices, PLANES, lines as usize, padded_len(len as usize, DType::BF16)]
}

fn multiply_planes(
    stack: &Stack<'_>,
    Candidate { kernel: (size, tile), slots, .. }: Candidate<(Size, Tile)>,
    tiling: Tiling,
    [a_planes, b_planes, ranges]: &[DynArray; 3],
) -> Result<()> {
    let &Stack { stream, arrays: [_, _, c_array], a, b, c, .. } = stack;
    split_operands(stack, [a_planes, b_planes], ranges)?;
    let (a_matrices, a_operand) = stacked(&a, a_planes);
    let (b_matrices, b_operand) = stacked(&b, b_planes);
    let product = hopper::Job { a: a_operand, b: b_operand, partials: c, tiling };
    let job = single::Job {
        product,
        ranges: address(ranges, 0).cast(),
        terms: single::TERMS,
        size: [a.outer as u32, b.outer as u32],
        aligned: has_aligned_rows(&c, ALIGNMENT),
    };
    let kernel = builtin::matmul_hopper_f32(size, a.along_k(), b.along_k())
        .expect("every layout has a kernel");
    let blocks = super::hopper::blocks(tile, &tiling, slots);
    let reads = [ranges];
    let writes = [c_array];
    let job = kernel::Job::new(&job, &reads, &writes);
    let arguments =
        [Argument::Array(&a_matrices), Argument::Array(&b_matrices), Argument::Job(&job)];
    // SAFETY: the job is for these planes, and the tiling is for this kernel's tile.
    unsafe { launch_with(stream, kernel, blocks, &arguments) }?;
    portable::multiply_unless_suited(stack, ranges)
}

/// Queues the split of both float32 operands into their bfloat16 planes.
fn split_operands(stack: &Stack<'_>, planes: [&DynArray; 2], ranges: &DynArray) -> Result<()> {
    let job = |side: usize, operand: &Operand| {
        let ([lines, len], [across, along]) = lines(stack, operand);
        let packs_per_line = (planes[side].shape()[3] / WIDTH) as u64;
        planes::Job {
            source: operand.address,
            strides: [operand.batch_stride, across, along],
            vectors: has_vectors(operand, DType::F32, WIDTH),
            len,
            packs_per_line: Divisor::new(packs_per_line),
            lines: Divisor::new(lines),
            packs: planes[side].shape()[0] as u64 * lines * packs_per_line,
            planes: address(planes[side], 0).cast(),
            range: address(ranges, (side * size_of::<Range>()) as i64).cast(),
        }
    };
    let jobs = [job(0, &stack.a), job(1, &stack.b)];
    // With several packs for each thread, few warps have to report a range.
    let threads = jobs[0].packs.max(jobs[1].packs).div_ceil(4);
    let grid = (blocks_for(threads), jobs.len());
    let kernel = builtin::matmul_split_planes().expect("it is not generic");
    let writes = [planes[0], planes[1], ranges];
    copy(stack.stream, Source::Constant(0), ranges)?;
    // SAFETY: the stack lies in its arrays, and the planes have the shapes that the jobs imply.
    unsafe { launch(stack.stream, kernel, grid, &jobs, &stack.arrays[..2], &writes) }
}

/// All planes of all matrices as one stack, and the operand's part of the job.
fn stacked(operand: &Operand, planes: &DynArray) -> (DynArray, hopper::Operand) {
    let (&[matrices, _, lines, len], &[_, plane_stride, line_stride, element]) =
        (planes.shape(), planes.layout().strides())
    else {
        unreachable!("four axes")
    };
    let axes = [(matrices * PLANES, plane_stride), (lines, line_stride), (len, element)];
    // SAFETY: the planes are contiguous, so their first two axes merge into one.
    let stack = unsafe { planes.rearranged(0, &axes) };
    let batch_step = if matrices == 1 { 0 } else { PLANES as u32 };
    (stack, hopper::Operand { batch_step, outer: operand.outer as u32 })
}
