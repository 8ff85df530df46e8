//! Launches reduction kernels.
//!
//! The cut depends on the shape and strides alone, never on the card, so that every GPU and the
//! simulator round alike.

use ferrokern_gpu::THREADS;
use ferrokern_gpu::axes::{Divisor, MAX_AXES};

use ferrokern_gpu::reduce::{Job, columns, group_shared_bytes, rows};

use super::address;
use crate::backend::{self, Reducer, Source};
use crate::launch::Launch;
use crate::layout::PerAxis;
use crate::plan::nest::{Loop, Nest};
use crate::plan::reduce::Walk;
use crate::{DType, DynArray, Result, Stream};

/// Enough blocks to fill the largest GPUs several times, so that the last round matters little.
const ENOUGH_BLOCKS: u64 = 2048;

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
    outer.places().try_for_each(|place| {
        let mut job = cut(
            &walk,
            input.dtype(),
            address(input, place.inputs[0]),
            address(output, place.output),
        );
        launch(stream, reducer, &mut job, walk.is_across(), input, output)
    })
}

/// Copies the input so that the elements behind each result are one row.
fn gather_reduced_axes(stream: &Stream, walk: &Walk, input: &DynArray) -> Result<(Walk, DynArray)> {
    let loops = walk.reduced.loops().iter().chain(walk.kept.loops()).rev();
    let axes: PerAxis<_> = loops.map(|each| (each.len, each.strides.inputs[0] as isize)).collect();
    // SAFETY: the walk's own loops, which visit the input.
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
fn cut(walk: &Walk, dtype: DType, input: *const u8, output: *mut u8) -> Job {
    let (results, count) = (walk.kept.len() as u64, walk.reduced.len() as u64);
    let (packed, lanes) = match walk.is_across() {
        true => (&walk.kept, columns::WIDTH),
        false => (&walk.reduced, 16 / dtype.size()),
    };
    let packs_per_row = packed.inner().len.div_ceil(lanes) as u64;
    let packs = packs_per_row * packed.rows() as u64;

    // A group of threads has one `unit`, and shares its `items`.
    let (units, items, in_flight, group_log2) = if walk.is_across() {
        // A warp should still read whole lines, unless rows are too short for that.
        let group_log2 =
            threads_log2(count, 16).min(3).max(THREADS.ilog2() - threads_log2(packs, 1));
        (packs, count, columns::IN_FLIGHT as u64, group_log2)
    } else {
        (results, packs, rows::IN_FLIGHT as u64, threads_log2(packs, rows::IN_FLIGHT as u64))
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

    let other = if walk.is_across() { &walk.reduced } else { &walk.kept };
    let all_bits = other
        .loops()
        .iter()
        .fold(input.addr(), |bits, each| bits | each.strides.inputs[0] as usize);
    Job {
        input,
        output,
        partials: std::ptr::null_mut(),
        results,
        count,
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

fn launch(
    stream: &Stream,
    reducer: &Reducer,
    job: &mut Job,
    is_across: bool,
    input: &DynArray,
    output: &DynArray,
) -> Result<()> {
    let (splits, state_size) = (job.splits.get(), reducer.state_size);
    let blocks = job.strips.get() * splits;
    let first = match is_across {
        true => Launch::new(reducer.columns, blocks).with_shared(columns::shared_bytes(state_size)),
        false => Launch::new(reducer.rows, blocks).with_shared(group_shared_bytes(state_size)),
    };
    if splits == 1 {
        // SAFETY: `cut` made the job from a walk over these arrays.
        return unsafe { first.run(stream, job, &[input], &[output]) };
    }
    let partials =
        DynArray::empty(stream, &[(job.results * splits) as usize, state_size], DType::U8)?;
    job.partials = address(&partials, 0);
    // SAFETY: likewise, and `partials` has a state for each result and split.
    unsafe { first.run(stream, job, &[input], &[&partials]) }?;

    job.group_log2 = threads_log2(splits, 8);
    let merge = Launch::covering(reducer.merge, job.results << job.group_log2);
    // SAFETY: the first launch writes every partial.
    unsafe {
        merge.with_shared(group_shared_bytes(state_size)).run(stream, job, &[&partials], &[output])
    }
}
