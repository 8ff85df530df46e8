//! Launches elementwise kernels.

use std::array::from_fn;
use std::ptr::null;

use ferrokern_gpu::axes::{Divisor, MAX_AXES, Offsets};
use ferrokern_gpu::map::host::{FamilyName, not_equal};
use ferrokern_gpu::map::{flat, strided, transposed};
use smallvec::SmallVec;

use super::{address, blocks_for, launch};
use crate::base::{DType, Result};
use crate::ops::backend::{self, Mapper, Source};
use crate::ops::plan::nest::{Loop, Nest};
use crate::runtime::{DynArray, Stream};

/// Where the output's fastest axis, or an input's, is shorter than this, the cache holds what
/// neighbouring threads of the strided kernel share, and a transposed square would be mostly empty.
const SHORTEST_SIDES: [usize; 2] = [33, 8];
/// The most shared memory that a block can have on every supported GPU.
const MAX_SHARED_BYTES: usize = 64 << 10;

pub fn map<const N: usize>(
    stream: &Stream,
    mapper: &Mapper<N>,
    nest: &Nest<N>,
    inputs: [Source<'_>; N],
    output: &DynArray,
) -> Result<()> {
    let is_complex = |array: &DynArray| array.dtype().is_complex();
    if mapper.family == Some(FamilyName::Identity)
        && (is_complex(output) || inputs[0].array().is_some_and(is_complex))
    {
        return copy_complex(stream, inputs[0], output);
    }
    let reads: SmallVec<[_; N]> = inputs.iter().filter_map(|input| input.array()).collect();
    if let Some(job) = flat_job(mapper, nest, inputs, output) {
        let blocks = (job.len * mapper.input.size() as u64).div_ceil(flat::Job::<N>::BLOCK_BYTES);
        // SAFETY: the arrays are contiguous, aligned and of the kernel's types, and the grid covers
        // them. A `Mapper` has an operation of its kernels' family.
        return unsafe { launch(stream, mapper.flat, blocks, &job, &reads, &[output]) };
    }
    let Some([strided, transposed]) = mapper.for_any_layout else {
        return through_flat_copies(stream, mapper, inputs, output);
    };
    if let Some((job, blocks)) = transposed_job(mapper, nest, inputs, output) {
        // SAFETY: the nest stays inside the arrays, which are of the kernel's types, and each square
        // has a block. A `Mapper` has an operation of its kernels' family.
        return unsafe { launch(stream, transposed, blocks, &job, &reads, &[output]) };
    }
    let (inner, outer) = nest.split(MAX_AXES);
    outer.places().try_for_each(|place| {
        let job = strided_job(mapper, &inner, place, inputs, output);
        let blocks = blocks_for(job.threads);
        // SAFETY: the nest stays inside the arrays, and the output is of the kernel's result type. A
        // `Mapper` has an operation of its kernels' family, and plans let only copies read 8-bit floats.
        // A complex input was copied above, or else the dtype to compute in is complex, which has no such kernel.
        unsafe { launch(stream, strided, blocks, &job, &reads, &[output]) }
    })
}

/// Copies each array that the flat kernel cannot use.
fn through_flat_copies<const N: usize>(
    stream: &Stream,
    mapper: &Mapper<N>,
    inputs: [Source<'_>; N],
    output: &DynArray,
) -> Result<()> {
    let temporary_for = |array: &DynArray, dtype| {
        let is_flat = array.dtype() == dtype
            && array.layout().len() == output.layout().len()
            && array.layout().is_contiguous()
            && array.address().is_multiple_of(16);
        (!is_flat).then(|| DynArray::empty(stream, output.shape(), dtype)).transpose()
    };
    let mut copies: [_; N] = from_fn(|_| None);
    for (i, input) in inputs.into_iter().enumerate() {
        copies[i] =
            input.array().map_or(Ok(None), |array| temporary_for(array, mapper.flat_dtype(i)))?;
        copies[i].as_ref().map_or(Ok(()), |copy| backend::copy(stream, input, copy))?;
    }
    let inputs = from_fn(|i| copies[i].as_ref().map_or(inputs[i], Source::Array));
    let temporary = temporary_for(output, mapper.output)?;
    backend::write_through(stream, output, temporary, |output| {
        backend::map(stream, mapper, inputs, output)
    })
}

/// A copy of which one side is complex, by the kernels for real numbers.
fn copy_complex(stream: &Stream, source: Source<'_>, output: &DynArray) -> Result<()> {
    let copy = |from: &DynArray, to: &DynArray| backend::copy(stream, Source::Array(from), to);
    let fill = |word, to: &DynArray| backend::copy(stream, Source::Constant(word), to);
    let whole = |array: &DynArray| array.reinterpreted(DType::U64);
    let Some([re, im]) = output.parts() else {
        let from = source.array().expect("a constant has the output's dtype");
        let [re, _] = from.parts().expect("one side is complex");
        let is_nonzero =
            not_equal.iter().find(|it| (it.input, it.output) == (from.dtype(), output.dtype()));
        return match is_nonzero {
            Some(instance) => backend::map(
                stream,
                &Mapper::builtin(instance),
                [source, Source::Constant(0)],
                output,
            ),
            None => copy(&re, output),
        };
    };
    match (source, output.dtype()) {
        (Source::Constant(word), DType::C64) => fill(word, &whole(output)),
        (Source::Constant(0), _) => fill(0, &output.with_part_axis()),
        (Source::Constant(word), _) => fill(word, &re).and_then(|()| fill(word >> 64, &im)),
        (Source::Array(from), DType::C64) if from.dtype() == DType::C64 => {
            copy(&whole(from), &whole(output))
        }
        (Source::Array(from), _) if from.dtype().is_complex() => {
            copy(&from.with_part_axis(), &output.with_part_axis())
        }
        (Source::Array(from), _) => copy(from, &re).and_then(|()| fill(0, &im)),
    }
}

fn flat_job<const N: usize>(
    mapper: &Mapper<N>,
    nest: &Nest<N>,
    inputs: [Source<'_>; N],
    output: &DynArray,
) -> Option<flat::Job<N>> {
    let [only] = nest.loops() else { return None };
    let is_flat = |array: &DynArray, stride: i64| {
        array.address().is_multiple_of(16)
            && (stride == array.dtype().size() as i64 || only.len == 1)
    };
    let all_flat = is_flat(output, only.strides.output)
        && (0..N).all(|i| {
            inputs[i].array().is_none_or(|array| {
                array.dtype() == mapper.flat_dtype(i) && is_flat(array, only.strides.inputs[i])
            })
        });
    let inputs = inputs.map(flat_input);
    all_flat.then_some(flat::Job {
        output: address(output, 0),
        inputs,
        len: only.len as u64,
        operation: mapper.operation,
    })
}

fn flat_input(input: Source<'_>) -> flat::Input {
    match input {
        Source::Array(array) => flat::Input { address: address(array, 0), constant: 0 },
        Source::Constant(constant) => flat::Input { address: null(), constant },
    }
}

/// The job and its number of blocks, if an input's fastest axis is not the output's.
fn transposed_job<const N: usize>(
    mapper: &Mapper<N>,
    nest: &Nest<N>,
    inputs: [Source<'_>; N],
    output: &DynArray,
) -> Option<(transposed::Job<N>, u64)> {
    let (loops, size) = (nest.loops(), mapper.input.size());
    // A stride of zero counts as the largest: neighbours then share an element, which is no harm.
    let is_faster = |each: &Loop<N>, i: usize| {
        (1..nest.inner().strides.inputs[i].unsigned_abs())
            .contains(&each.strides.inputs[i].unsigned_abs())
    };
    let crossings = (1..loops.len()).flat_map(|position| (0..N).map(move |i| (position, i)));
    let (position, _) = crossings
        .filter(|&(position, i)| is_faster(&loops[position], i))
        .min_by_key(|&(position, i)| loops[position].strides.inputs[i].unsigned_abs())?;
    let square = [loops[0], loops[position]];
    let suits = (0..2).all(|i| square[i].len >= SHORTEST_SIDES[i])
        && loops.len() <= MAX_AXES
        && transposed::Job::<N>::shared_bytes(size) <= MAX_SHARED_BYTES
        && inputs
            .iter()
            .filter_map(|input| input.array())
            .all(|array| array.dtype() == mapper.input);
    if !suits {
        return None;
    }
    let others = (1..loops.len()).filter(|&other| other != position).map(|other| loops[other]);
    let (others, side) = (Nest::in_order(others), transposed::Job::<N>::side(size) as usize);
    let job = transposed::Job {
        output: address(output, 0),
        inputs: inputs.map(flat_input),
        crossed: from_fn(|i| is_faster(&square[1], i)),
        operation: mapper.operation,
        square: square.map(Loop::to_axis),
        squares: square.map(|each| Divisor::new(each.len.div_ceil(side) as u64)),
        others: others.to_axes(),
    };
    let blocks = job.squares[0].get() * job.squares[1].get() * others.len() as u64;
    Some((job, blocks))
}

fn strided_job<const N: usize>(
    mapper: &Mapper<N>,
    nest: &Nest<N>,
    place: Offsets<N>,
    inputs: [Source<'_>; N],
    output: &DynArray,
) -> strided::Job<N> {
    let dtype = mapper.input;
    let inputs = from_fn(|i| match inputs[i] {
        Source::Constant(constant) => {
            strided::Input { address: null(), constant, dtype, vectors: false }
        }
        Source::Array(array) => {
            let address = address(array, place.inputs[i]);
            let vectors = array.dtype() == dtype
                && nest.has_vectors(address.addr(), dtype.size(), strided::WIDTH, |strides| {
                    strides.inputs[i]
                });
            strided::Input { address, constant: 0, dtype: array.dtype(), vectors }
        }
    });
    let output = address(output, place.output);
    let threads_per_row = nest.inner().len.div_ceil(strided::WIDTH) as u64;
    strided::Job {
        output,
        output_vectors: nest.has_vectors(
            output.addr(),
            mapper.output.size(),
            strided::WIDTH,
            |strides| strides.output,
        ),
        operation: mapper.operation,
        inputs,
        threads_per_row: Divisor::new(threads_per_row),
        threads: threads_per_row * nest.rows() as u64,
        axes: nest.to_axes(),
    }
}
