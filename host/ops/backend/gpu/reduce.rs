//! Launches reduction kernels.
//!
//! The split depends on the shape and strides alone, never on the card, so that every GPU and the
//! simulator round alike.

use std::ptr::{null, null_mut};

use ferrokern_gpu::THREADS;
use ferrokern_gpu::axes::{Divisor, MAX_AXES};
use ferrokern_gpu::reduce::{Job, columns, rows, short};
use ferrokern_std::warp::WARP_SIZE;

use super::{address, blocks_for, launch};
use crate::base::{DType, PerAxis, Result};
use crate::ops::backend::{self, Reducer, Source};
use crate::ops::plan::nest::{Loop, Nest};
use crate::ops::plan::reduce::Walk;
use crate::runtime::{DynArray, Stream};

/// Enough blocks to fill the largest GPUs several times, so that the last round matters little.
const ENOUGH_BLOCKS: u64 = 1024;

/// The longest row that [`short`] takes.
const SHORT_ROW: usize = WARP_SIZE as usize * short::WIDTH;

/// The longest column. Neighbouring groups still read whole 32 bytes together.
const SHORT_COLUMN: usize = 16;

/// The packs of results that fill a GPU, even if few threads share each.
const ENOUGH_PACKS: u64 = 1 << 15;

/// Which kernel reads the input.
#[derive(Clone, Copy, PartialEq)]
enum Method {
    Rows,
    Short,
    Columns,
}

impl Method {
    fn of(walk: &Walk, dtype: DType) -> Self {
        // `rows` is a little faster still where each of its threads gets exactly one round.
        let is_one_round = |bytes: usize| bytes.is_power_of_two() && bytes >= 16 * rows::IN_FLIGHT;
        let has_whole_packs = walk.kept.inner().len.is_multiple_of(columns::WIDTH);
        let short_column = if has_whole_packs { columns::IN_FLIGHT - 1 } else { SHORT_COLUMN };
        // As with the channels of many images. A warp of `columns` would read a little of each.
        let is_interleaved = walk.kept.inner().len < columns::WIDTH && walk.kept.rows() >= 8;
        match walk.reduced.loops() {
            [only] if walk.is_across() && only.len <= short_column => Self::Short,
            _ if walk.is_across() && is_interleaved => Self::Rows,
            _ if walk.is_across() => Self::Columns,
            [only] if only.len > SHORT_ROW || is_one_round(only.len * dtype.size()) => Self::Rows,
            [_] if walk.kept.len() > 1 => Self::Short,
            _ => Self::Rows,
        }
    }
}

pub fn reduce(
    stream: &Stream,
    reducer: &Reducer,
    walk: &Walk,
    input: &DynArray,
    output: &DynArray,
) -> Result<()> {
    if walk.reduced.loops().len() > MAX_AXES {
        let (walk, input) = gather_reduced_axes(stream, walk, input)?;
        return reduce(stream, reducer, &walk, &input, output);
    }
    let (kept, outer) = walk.kept.split(MAX_AXES);
    let walk = Walk { kept, reduced: walk.reduced.clone() };
    let method = Method::of(&walk, input.dtype());
    outer.places().try_for_each(|place| {
        let mut job = plan_job(
            &walk,
            method,
            input.dtype(),
            address(input, place.inputs[0]),
            address(output, place.output),
        );
        run_job(stream, reducer, &mut job, method, input, output)
    })
}

/// Copies the input so that the elements behind each result are one row.
fn gather_reduced_axes(stream: &Stream, walk: &Walk, input: &DynArray) -> Result<(Walk, DynArray)> {
    let loops = walk.reduced.loops().iter().chain(walk.kept.loops()).rev();
    let axes: PerAxis<_> = loops.map(|each| (each.len, each.strides.inputs[0] as isize)).collect();
    // SAFETY: the axes are the loops of `walk`, which reach only elements of the input.
    let source = unsafe { input.rearranged(0, &axes) };
    let copy = DynArray::empty(stream, source.shape(), input.dtype())?;
    backend::copy(stream, Source::Array(&source), &copy)?;

    let mut strides = copy.layout().strides().iter().rev();
    let mut in_copy = |nest: &Nest<1>| {
        Nest::in_order(nest.loops().iter().zip(&mut strides).map(|(&each, &stride)| {
            let mut each: Loop<1> = each;
            each.strides.inputs = [stride as i64];
            each
        }))
    };
    let reduced = in_copy(&walk.reduced);
    Ok((Walk { kept: in_copy(&walk.kept), reduced }, copy))
}

/// The base-two logarithm of the threads that give each of them about `each` of `items`.
fn threads_log2(items: u64, each: u64) -> u32 {
    items.div_ceil(each).next_power_of_two().ilog2().min(THREADS.ilog2())
}

/// Shares the work out among threads and blocks.
fn plan_job(walk: &Walk, method: Method, dtype: DType, input: *const u8, output: *mut u8) -> Job {
    let (results, count) = (walk.kept.len() as u64, walk.reduced.len() as u64);
    let (packed, lanes) = match method {
        Method::Rows => (&walk.reduced, 16 / dtype.size()),
        Method::Short => (&walk.reduced, short::WIDTH),
        Method::Columns => (&walk.kept, columns::WIDTH),
    };
    let packs_per_row = packed.inner().len.div_ceil(lanes) as u64;
    let packs = packs_per_row * packed.rows() as u64;

    // A group of threads has one `unit`, and shares its `items`.
    let (units, items, in_flight, group_log2) = match method {
        Method::Rows => {
            (results, packs, rows::IN_FLIGHT as u64, threads_log2(packs, rows::IN_FLIGHT as u64))
        }
        Method::Short => {
            (results.div_ceil(short::IN_FLIGHT as u64), packs, 1, threads_log2(packs, 1))
        }
        Method::Columns => {
            // Sharing a result leaves each thread odd elements, whose loads wait for each other.
            let each = if packs >= ENOUGH_PACKS { 64 } else { 16 };
            // A warp should still read whole lines, unless rows are too short for that.
            let group_log2 =
                threads_log2(count, each).min(3).max(THREADS.ilog2() - threads_log2(packs, 1));
            (packs, count, columns::IN_FLIGHT as u64, group_log2)
        }
    };
    let strips = units.div_ceil((THREADS >> group_log2).into());
    let round = in_flight << group_log2;
    // A second launch costs as much as about eight rounds.
    let share = match items <= 8 * round {
        true => items,
        false => {
            items.div_ceil(ENOUGH_BLOCKS.div_ceil(strips)).max(2 * round).next_multiple_of(round)
        }
    };

    let other = if method == Method::Columns { &walk.reduced } else { &walk.kept };
    let all_bits = other
        .loops()
        .iter()
        .fold(input.addr(), |bits, each| bits | each.strides.inputs[0] as usize);
    Job {
        input,
        output,
        partials: null_mut(),
        results,
        count,
        first_index: 0,
        splits: Divisor::new(items.div_ceil(share)),
        strips: Divisor::new(strips),
        share,
        packs_per_row: Divisor::new(packs_per_row),
        packs,
        group_log2,
        vectors: packed.has_vectors(all_bits, dtype.size(), lanes, |strides| strides.inputs[0]),
        kept: walk.kept.to_axes(),
        reduced: walk.reduced.to_axes(),
    }
}

fn run_job(
    stream: &Stream,
    reducer: &Reducer,
    job: &mut Job,
    method: Method,
    input: &DynArray,
    output: &DynArray,
) -> Result<()> {
    let (splits, state_size) = (job.splits.get(), reducer.state_size);
    let blocks = job.strips.get() * splits;
    let first = match method {
        Method::Rows => reducer.rows,
        Method::Short => reducer.short,
        Method::Columns => reducer.columns,
    };
    if splits == 1 {
        // SAFETY: `plan_job` made the job from a walk over these arrays.
        return unsafe { launch(stream, first, blocks, job, &[input], &[output]) };
    }
    let partials =
        DynArray::temporary(stream, &[(job.results * splits) as usize, state_size], DType::U8)?;
    job.partials = address(&partials, 0);
    // SAFETY: `plan_job` made the job from a walk over the input, and `partials` has a state for
    // each result and split.
    unsafe { launch(stream, first, blocks, job, &[input], &[&partials]) }?;

    // SAFETY: the first launch writes every partial.
    unsafe { merge(stream, reducer, job, &partials, output) }
}

/// # Safety
/// The job must point at `partials` and `output`, and work that is already queued must write every
/// partial result.
unsafe fn merge(
    stream: &Stream,
    reducer: &Reducer,
    job: &mut Job,
    partials: &DynArray,
    output: &DynArray,
) -> Result<()> {
    job.group_log2 = threads_log2(job.splits.get(), 8);
    let blocks = blocks_for(job.results << job.group_log2);
    // SAFETY: the caller guarantees that the job is for these arrays, and that the partial results
    // are written before this kernel runs.
    unsafe { launch(stream, reducer.merge, blocks, job, &[partials], &[output]) }
}

/// The partial results of a reduction over all axes, whose input arrives in chunks.
pub struct Partials<'a> {
    reducer: &'a Reducer,
    /// For each chunk, a state for each split.
    states: DynArray,
}

impl<'a> Partials<'a> {
    /// Enough blocks to keep up with any link to the host.
    const SPLITS: usize = 16;

    pub fn new(stream: &Stream, reducer: &'a Reducer, chunks: usize) -> Result<Self> {
        let shape = [chunks, Self::SPLITS, reducer.state_size];
        Ok(Self { reducer, states: DynArray::empty(stream, &shape, DType::U8)? })
    }

    /// Takes in chunk `number`, whose first element has this index. `walk` must keep no axis.
    pub fn add(
        &self,
        stream: &Stream,
        (number, first_index): (usize, usize),
        walk: &Walk,
        chunk: &DynArray,
    ) -> Result<()> {
        if walk.reduced.loops().len() > MAX_AXES {
            let (walk, chunk) = gather_reduced_axes(stream, walk, chunk)?;
            return self.add(stream, (number, first_index), &walk, &chunk);
        }
        let states = self.states.select(0, number as isize)?;
        let job = plan_job(walk, Method::Rows, chunk.dtype(), address(chunk, 0), null_mut());
        let job = Job {
            partials: address(&states, 0),
            first_index: first_index as u64,
            splits: Divisor::new(Self::SPLITS as u64),
            share: job.packs.div_ceil(Self::SPLITS as u64),
            ..job
        };
        // SAFETY: the job is from a walk over the chunk, and there is a state for each split.
        unsafe { launch(stream, self.reducer.rows, Self::SPLITS, &job, &[chunk], &[&states]) }
    }

    /// Writes the result over `count` elements, once every chunk has been added.
    pub fn finish(&self, stream: &Stream, count: usize, output: &DynArray) -> Result<()> {
        let once = Walk { kept: Nest::in_order([]), reduced: Nest::in_order([]) };
        let mut job = Job {
            partials: address(&self.states, 0),
            count: count as u64,
            splits: Divisor::new((self.states.shape()[0] * Self::SPLITS) as u64),
            ..plan_job(&once, Method::Rows, DType::U8, null(), address(output, 0))
        };
        // SAFETY: the job has one result, and the chunks have each written their states.
        unsafe { merge(stream, self.reducer, &mut job, &self.states, output) }
    }
}
