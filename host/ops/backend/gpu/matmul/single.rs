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
use super::{Stack, address, has_aligned_rows, has_vectors, instance, label_of, portable};
use crate::base::{DType, Error, Result};
use crate::driver::TensorShape;
use crate::kernel::launch::Launch;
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
    let shapes = [("large", Large::TILE, 950.0), ("small", Small::TILE, 415.0)];
    let candidates =
        shapes.map(|(name, tile, rate)| super::hopper::candidate(stack, (name, tile), tile, rate));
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
    Candidate { kernel: (name, tile), slots, .. }: Candidate<(&str, Tile)>,
    tiling: Tiling,
    [a_planes, b_planes, ranges]: &[DynArray; 3],
) -> Result<()> {
    let &Stack { stream, arrays: [_, _, c_array], a, b, c, .. } = stack;
    split_operands(stack, [a_planes, b_planes], ranges)?;
    let product = hopper::Job {
        a: map_planes(stack, &a, a_planes, tile)?,
        b: map_planes(stack, &b, b_planes, tile)?,
        c: Default::default(),
        partials: c,
        tiling,
    };
    let job = single::Job {
        product,
        ranges: address(ranges, 0).cast(),
        terms: single::TERMS,
        size: [a.outer as u32, b.outer as u32],
        aligned: has_aligned_rows(&c, ALIGNMENT),
    };
    let labels = [name, label_of(a.along_k()), label_of(b.along_k())];
    let kernel =
        instance(&single::MATMUL_HOPPER_F32_KERNEL, &labels).expect("every layout has a kernel");
    let launch = super::hopper::launch(kernel, tile, tiling.pieces.min(slots as u32));
    // SAFETY: the maps describe the planes, and the tiling is for this kernel's tile.
    unsafe { launch.run(stream, &job, &[a_planes, b_planes, ranges], &[c_array]) }?;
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
    let mut launch = Launch::covering(&planes::MATMUL_CUT_PLANES_KERNEL.instances[0], threads);
    launch.grid.y = 2;
    copy(stack.stream, Source::Constant(0), ranges)?;
    // SAFETY: the stack lies in its arrays, and the planes have the shapes that the jobs imply.
    unsafe { launch.run(stack.stream, &jobs, &stack.arrays[..2], &[planes[0], planes[1], ranges]) }
}

fn map_planes(
    stack: &Stack<'_>,
    operand: &Operand,
    planes: &DynArray,
    tile: Tile,
) -> Result<hopper::Operand> {
    let (&[matrices, _, lines, len], &[_, plane_stride, line_stride, _]) =
        (planes.shape(), planes.layout().strides())
    else {
        unreachable!("four axes")
    };
    let outer = operand.outer as u32;
    let map = super::hopper::tensor_map(
        stack,
        &TensorShape {
            element_size: planes.dtype().size(),
            address: planes.address(),
            sizes: [len, lines, matrices * PLANES].map(|size| size as u64),
            strides: [line_stride as u64, plane_stride as u64],
            box_sizes: tile.box_sizes(operand.along_k(), outer),
        },
    )?;
    Ok(hopper::Operand { map, batch_step: if matrices == 1 { 0 } else { PLANES as u32 }, outer })
}
