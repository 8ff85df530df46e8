//! `float32` on Hopper's tensor cores, as six products of `bfloat16` planes.
//!
//! Whether the values allow that is known only on the GPU. So the plain kernel is queued as well,
//! and exactly one of the two does the work.

use ferrokern_gpu::axes::Divisor;
use ferrokern_gpu::matmul::hopper::single::{self, Single};
use ferrokern_gpu::matmul::hopper::{self, SLAB, Shape};
use ferrokern_gpu::matmul::planes::{self, PLANES, Range, WIDTH};
use ferrokern_gpu::matmul::{Operand, Tiling};

use super::aligned::ALIGNMENT;
use super::{Stack, address, has_aligned_rows, has_vectors, instance, label_of, portable};
use crate::backend::{Source, copy};
use crate::driver::TensorShape;
use crate::launch::Launch;
use crate::{DType, DynArray, Error, Result};

/// Nanoseconds for the four further launches.
const LAUNCHES_COST: f64 = 10_000.0;
/// Elements that are cut into planes in a nanosecond.
const CUTTING_RATE: f64 = 300.0;

/// Multiplies by planes where that is faster and their memory is free, and plainly otherwise.
pub fn multiply(stack: &Stack<'_>) -> Result<()> {
    let candidate = super::hopper::candidate(stack, (), Single::TILE, 950.0);
    let (tiling, time) = candidate.cut(stack, 1);
    let elements: usize = [stack.a, stack.b]
        .iter()
        .map(|operand| shape_of_planes(stack, operand).iter().product::<usize>() / PLANES)
        .sum();
    if time + LAUNCHES_COST + elements as f64 / CUTTING_RATE >= portable::estimate(stack) {
        return portable::multiply(stack);
    }
    let allocate =
        |operand| DynArray::empty(stack.stream, &shape_of_planes(stack, operand), DType::BF16);
    let ranges = || DynArray::empty(stack.stream, &[2, size_of::<Range>()], DType::U8);
    match allocate(&stack.a).and_then(|a| Ok([a, allocate(&stack.b)?, ranges()?])) {
        Ok(scratch) => multiply_planes(stack, tiling, candidate.slots, &scratch),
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
    [matrices, PLANES, lines as usize, (len as usize).next_multiple_of(WIDTH)]
}

fn multiply_planes(
    stack: &Stack<'_>,
    tiling: Tiling,
    slots: usize,
    [a_planes, b_planes, ranges]: &[DynArray; 3],
) -> Result<()> {
    let &Stack { stream, arrays: [a_array, b_array, c_array], a, b, c, .. } = stack;
    copy(stream, Source::Constant(0), ranges)?;
    let product = hopper::Job {
        a: cut(stack, &a, a_array, a_planes, &ranges.select(0, 0)?)?,
        b: cut(stack, &b, b_array, b_planes, &ranges.select(0, 1)?)?,
        c: Default::default(),
        partials: c,
        tiling,
    };
    let job = single::Job {
        product,
        ranges: address(ranges, 0).cast(),
        size: [a.outer as u32, b.outer as u32],
        aligned: has_aligned_rows(&c, ALIGNMENT),
    };
    let labels = [a, b].map(|operand| label_of(operand.along_k()));
    let kernel =
        instance(&single::MATMUL_HOPPER_F32_KERNEL, &labels).expect("every layout has a kernel");
    let launch = super::hopper::launch(kernel, Single::TILE, tiling.pieces.min(slots as u32));
    // SAFETY: the maps describe the planes, and the tiling is for this kernel's tile.
    unsafe { launch.run(stream, &job, &[a_planes, b_planes, ranges], &[c_array]) }?;
    portable::multiply_unless_suited(stack, ranges)
}

/// Queues the cutting of one operand, and describes its planes.
fn cut(
    stack: &Stack<'_>,
    operand: &Operand,
    source: &DynArray,
    planes: &DynArray,
    range: &DynArray,
) -> Result<hopper::Operand> {
    let ([lines, len], [across, along]) = lines(stack, operand);
    let (matrices, packs_per_line) = (planes.shape()[0] as u64, len.div_ceil(WIDTH as u64));
    let job = planes::Job {
        source: operand.address,
        strides: [operand.batch_stride, across, along],
        vectors: has_vectors(operand, DType::F32, WIDTH),
        len,
        packs_per_line: Divisor::new(packs_per_line),
        lines: Divisor::new(lines),
        packs: matrices * lines * packs_per_line,
        planes: address(planes, 0).cast(),
        range: address(range, 0).cast(),
    };
    // With several packs for each thread, few warps have to report a range.
    let launch =
        Launch::covering(&planes::MATMUL_CUT_PLANES_KERNEL.instances[0], job.packs.div_ceil(4));
    // SAFETY: the operand lies in `source`, and `planes` has the shape that the job implies.
    unsafe { launch.run(stack.stream, &job, &[source], &[planes, range]) }?;

    let &[_, plane_stride, line_stride, _] = planes.layout().strides() else {
        unreachable!("four axes")
    };
    let map = super::hopper::tensor_map(
        stack,
        &TensorShape {
            element_size: planes.dtype().size(),
            address: planes.address(),
            sizes: [len, lines, matrices * PLANES as u64],
            strides: [line_stride as u64, plane_stride as u64],
            box_sizes: [SLAB, SLAB],
        },
    )?;
    Ok(hopper::Operand { map, batch_step: if matrices == 1 { 0 } else { PLANES as u32 } })
}
