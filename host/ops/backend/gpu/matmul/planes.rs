//! `float32` on Hopper's tensor cores, as six products of `bfloat16` planes.
//!
//! Whether the values allow that is known only on the GPU. So the plain kernel is queued as well,
//! and exactly one of the two does the work.

use ferrokern_gpu::axes::Divisor;
use ferrokern_gpu::matmul::Operand;
use ferrokern_gpu::matmul::planes::{self, PLANES, WIDTH};
use smallvec::SmallVec;

use super::aligned::padded_len;
use super::choice::{Choice, Family};
use super::estimate::{choose, tiled_without_splits};
use super::{Stack, address, blocks_for, has_vectors, launch, portable, safe, tma};
use crate::base::{DType, Error, Result, Scalar};
use crate::kernel::{Argument, builtin};
use crate::ops::backend::{Source, copy};
use crate::runtime::DynArray;

/// Multiplies by planes if their memory is free, and plainly otherwise.
pub fn multiply(stack: &Stack<'_>, choice: &Choice) -> Result<()> {
    let by_planes = tma::with_storable_results(stack, |stack| {
        let allocate = |operand| {
            DynArray::temporary(stack.stream, &shape_of_planes(stack, operand), DType::BF16)
        };
        let largest = DynArray::temporary(stack.stream, &[2], DType::U32)?;
        multiply_planes(stack, choice, [&allocate(&stack.a)?, &allocate(&stack.b)?], &largest)
    });
    match by_planes {
        Err(Error::OutOfMemory { .. }) => {
            portable::multiply_in_tiles(stack, &choose(stack, &[Family::Tiled], None)?, None)
        }
        other => other,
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
    [stack.matrices_in(operand), PLANES, lines as usize, padded_len(len as usize, DType::BF16)]
}

fn multiply_planes(
    stack: &Stack<'_>,
    choice: &Choice,
    planes: [&DynArray; 2],
    largest: &DynArray,
) -> Result<()> {
    cut_operands(stack, planes, largest)?;
    let ([a, b], [m, n, _]) = (planes, choice.tile);
    let planes = [a, b].into_iter().flat_map(|it| (0..PLANES as isize).map(|at| it.select(1, at)));
    let planes = planes.collect::<Result<SmallVec<[_; 2 * PLANES]>>>()?;
    let results = tma::results(stack, stack.arrays[2], stack.c, 1);
    let depth = Argument::Scalar(Scalar::Int(stack.k as i128));
    let others = [Argument::Array(largest), depth, Argument::Array(&results)];
    let arguments: SmallVec<[_; 9]> = planes.iter().map(Argument::Array).chain(others).collect();
    let kernel = builtin::matmul_safe_planes(m, n, !stack.a.along_k(), stack.b.along_k());
    safe::launch(stack, kernel, choice, &arguments)?;
    // A kernel that sums splits could not be skipped along with this one.
    portable::multiply_in_tiles(stack, &tiled_without_splits(stack), Some(largest))
}

/// Queues the cut of both float32 operands into their bfloat16 planes.
fn cut_operands(stack: &Stack<'_>, planes: [&DynArray; 2], largest: &DynArray) -> Result<()> {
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
            largest: address(largest, (side * size_of::<u32>()) as i64).cast(),
        }
    };
    let jobs = [job(0, &stack.a), job(1, &stack.b)];
    // With several packs for each thread, few warps have to report their largest.
    let threads = jobs[0].packs.max(jobs[1].packs).div_ceil(4);
    let grid = (blocks_for(threads), jobs.len());
    let kernel = builtin::matmul_split_planes().expect("it is not generic");
    let writes = [planes[0], planes[1], largest];
    copy(stack.stream, Source::Constant(0), largest)?;
    // SAFETY: the stack lies in its arrays, and the planes have the shapes that the jobs imply.
    unsafe { launch(stack.stream, kernel, grid, &jobs, &stack.arrays[..2], &writes) }
}
