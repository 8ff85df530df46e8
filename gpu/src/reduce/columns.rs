//! Reduces across the fastest axis: a thread takes [`WIDTH`] neighbouring results, and the threads
//! of a group, which lie a whole strip apart, take their elements in turn.

use core::array::from_fn;
use core::ops::Range;

use ferrokern_std::{shared, thread, vector};

use super::{Job, Reduction};
use crate::THREADS;
use crate::access::gather;
use crate::element::Element;

/// Results per thread.
pub const WIDTH: usize = 4;

/// Loads that a thread has in flight.
pub const IN_FLIGHT: usize = 8;

/// The dynamic shared memory that a block needs.
pub const fn shared_bytes<R: Reduction<T>, T: Element>() -> usize {
    THREADS as usize * WIDTH * size_of::<R::State>()
}

/// Does one thread's share.
///
/// # Safety
/// The job must describe valid arrays. The grid must have `splits` blocks for each
/// `THREADS >> group_log2` packs, with [`shared_bytes`] each.
#[inline(always)]
pub unsafe fn run<R: Reduction<T>, T: Element>(job: &Job) {
    let strip_log2 = THREADS.ilog2() - job.group_log2;
    // Neighbouring blocks take neighbouring strips, so that together they read whole rows.
    let (split, strip) = job.strips.split(thread::block_idx_x().into());
    let thread = thread::thread_idx_x();
    let pack = (strip << strip_log2) + u64::from(thread & ((1 << strip_log2) - 1));
    let member = thread >> strip_log2;

    let (row, part) = job.packs_per_row.split(pack);
    let (column, row_len) = (part * WIDTH as u64, job.kept.inner().len.get());
    let count = (row_len - column).min(WIDTH as u64) as u32;
    let place = job.kept.locate_in_row(row, column);
    let mut states = [R::identity(); WIDTH];
    if pack < job.packs {
        let (start, end) = (split * job.share, job.count.min((split + 1) * job.share));
        // SAFETY: these are elements of `count` of the job's results.
        unsafe {
            let origin = job.input.offset(place.inputs[0] as isize);
            states = fold_elements::<R, T>(job, origin, count, start + u64::from(member), end);
        }
    }
    // SAFETY: every thread gets here, and one per result and split goes on to write it.
    unsafe {
        let states = combine_members::<R, T>(states, 1 << strip_log2);
        if member > 0 || pack >= job.packs {
            return;
        }
        if job.partials.is_null() {
            let results = states.map(|state| R::finish(state, job.count));
            let first = job.output.offset(place.output as isize);
            return write_results(first, job.kept.inner().strides.output, results, count);
        }
        for lane in 0..WIDTH {
            if lane < count as usize {
                job.write_partial(states[lane], row * row_len + column + lane as u64, split);
            }
        }
    }
}

/// Writes the first `count` of `results`, `stride` bytes apart.
#[inline(always)]
unsafe fn write_results<Out: Element>(
    first: *mut u8,
    stride: i64,
    results: [Out; WIDTH],
    count: u32,
) {
    let is_vector = stride == size_of::<Out>() as i64
        && count == WIDTH as u32
        && first.addr().is_multiple_of(vector::alignment(size_of_val(&results)));
    // SAFETY: the caller's promise.
    unsafe {
        if is_vector {
            return vector::store(first.cast(), results);
        }
        for lane in 0..WIDTH {
            if lane < count as usize {
                first.offset(lane as isize * stride as isize).cast::<Out>().write(results[lane]);
            }
        }
    }
}

#[inline(always)]
unsafe fn fold_elements<R: Reduction<T>, T: Element>(
    job: &Job,
    origin: *const u8,
    count: u32,
    mut index: u64,
    end: u64,
) -> [R::State; WIDTH] {
    let step = 1u64 << job.group_log2;
    let is_vector = job.vectors && count == WIDTH as u32;
    // SAFETY: the caller's promise, for both.
    let whole = |offset: i64| unsafe { vector::load(origin.offset(offset as isize).cast()) };
    // SAFETY: as above.
    let parts = |offset: i64| unsafe {
        gather(origin.offset(offset as isize), job.kept.inner().strides.inputs[0], count)
    };
    let mut states = [R::identity(); WIDTH];
    if job.reduced.is_single() && is_vector {
        index = fold_batches::<R, T>(job, &mut states, index..end, whole);
    } else if job.reduced.is_single() {
        index = fold_batches::<R, T>(job, &mut states, index..end, parts);
    }
    while index < end {
        let offset = job.reduced.locate(index).inputs[0];
        let row = if is_vector { whole(offset) } else { parts(offset) };
        for lane in 0..WIDTH {
            states[lane] = R::fold(states[lane], &[row[lane]], |_| index);
        }
        index += step;
    }
    states
}

/// Folds ever shorter rounds, and returns the index of the first element that is left. They are the
/// same for every `load`, so where an array happens to be aligned does not change the rounding.
#[inline(always)]
fn fold_batches<R: Reduction<T>, T: Element>(
    job: &Job,
    states: &mut [R::State; WIDTH],
    Range { start: mut index, end }: Range<u64>,
    load: impl Fn(i64) -> [T; WIDTH] + Copy,
) -> u64 {
    // A variance of `f64` has no registers for the longest round.
    if size_of::<R::State>() * size_of::<T>() <= 128 {
        index = fold_rounds::<R, T, IN_FLIGHT>(job, states, index..end, load);
    }
    index = fold_rounds::<R, T, 4>(job, states, index..end, load);
    fold_rounds::<R, T, 2>(job, states, index..end, load)
}

/// Folds whole rounds of `ROUND` elements, and returns the index of the first that is left.
#[inline(always)]
fn fold_rounds<R: Reduction<T>, T: Element, const ROUND: usize>(
    job: &Job,
    states: &mut [R::State; WIDTH],
    Range { start: mut index, end }: Range<u64>,
    load: impl Fn(i64) -> [T; WIDTH],
) -> u64 {
    let (step, stride) = (1u64 << job.group_log2, job.reduced.inner().strides.inputs[0]);
    while index + (ROUND as u64 - 1) * step < end {
        // `min` changes nothing, but hides that the offset grows evenly. LLVM would keep a pointer
        // for each load of a round, and so many registers leave room for only one block.
        let first = index.min(end) as i64 * stride;
        let rows: [_; ROUND] = from_fn(|i| load(first + (i as u64 * step) as i64 * stride));
        for lane in 0..WIDTH {
            let values = rows.map(|row| row[lane]);
            states[lane] = R::fold(states[lane], &values, |i| index + u64::from(i) * step);
        }
        index += ROUND as u64 * step;
    }
    index
}

/// Halves the block again and again, until the first `strip` threads hold everything.
#[inline(always)]
unsafe fn combine_members<R: Reduction<T>, T: Element>(
    mut states: [R::State; WIDTH],
    strip: u32,
) -> [R::State; WIDTH] {
    let thread = thread::thread_idx_x();
    let slots = shared::dynamic_shared_mem::<[R::State; WIDTH]>();
    let mut half = THREADS / 2;
    while half >= strip {
        // SAFETY: each slot is written once, before the barrier after which it is read.
        unsafe {
            if (half..2 * half).contains(&thread) {
                slots.add(thread as usize).write(states);
            }
            thread::sync_threads();
            if thread < half {
                let others = slots.add((thread + half) as usize).read();
                states = from_fn(|lane| R::combine(states[lane], others[lane]));
            }
        }
        half /= 2;
    }
    states
}
