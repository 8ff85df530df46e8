//! Reductions on the `cpu` device.
//!
//! How the work is split depends on the shape alone, so the number of threads never changes a
//! result.

use std::ops::Range;

use ferrokern_gpu::element::Element;
use ferrokern_gpu::reduce::{MAX_BATCH, Reduction};

use crate::base::threads::{TASK_ELEMENTS, share_out};
use crate::ops::plan::reduce::Walk;
use crate::runtime::DynArray;

/// How many adjacent results are computed together, as a strip, when adjacent inputs belong to
/// different results.
const STRIP: usize = 512;

/// With fewer strips than this, the reduced axes are split too, so that the threads have enough
/// tasks.
const ENOUGH_TASKS: usize = 256;

pub fn reduce<R: Reduction<T>, T: Element>(walk: &Walk, input: &DynArray, output: &DynArray) {
    let results = walk.kept.len();
    let count = walk.reduced.len();
    let row_len = walk.kept.inner().len;
    let width = if walk.is_across() { STRIP.min(row_len) } else { 1 };
    let strips_per_row = row_len.div_ceil(width);
    let strips = walk.kept.rows() * strips_per_row;
    let share = count.div_ceil(ENOUGH_TASKS.div_ceil(strips)).max(TASK_ELEMENTS / width);
    let splits = count.div_ceil(share);

    let write = |result: usize, state: R::State| {
        let address =
            output.address().wrapping_add_signed(walk.kept.locate(result).output as isize);
        // SAFETY: `walk.kept` locates an element of the output, and each result is written only
        // once.
        unsafe { (address as *mut R::Output).write(R::finish(state, count as u64)) };
    };
    let mut partials = vec![R::identity(); if splits > 1 { results * splits } else { 0 }];
    let slots = partials.as_mut_ptr().expose_provenance();

    share_out(strips * splits, width * share.min(count), &|tasks| {
        let mut states = [R::identity(); STRIP];
        for task in tasks {
            let (strip, split) = (task / splits, task % splits);
            let column = strip % strips_per_row * width;
            let first = strip / strips_per_row * row_len + column;
            let states = &mut states[..width.min(row_len - column)];
            let origin =
                input.address().wrapping_add_signed(walk.kept.locate(first).inputs[0] as isize);
            let elements = split * share..count.min((split + 1) * share);
            // SAFETY: `origin` is the first input of the result `first`, `states` ends with its row
            // of results, and `elements` ends at `count` or before.
            unsafe {
                match states {
                    [state] => *state = fold_along::<R, T>(walk, origin, elements),
                    _ => fold_across::<R, T>(walk, origin, elements, states),
                }
            }
            for (result, &state) in (first..).zip(&*states) {
                match splits {
                    1 => write(result, state),
                    // SAFETY: `partials` has a slot for each result and split, and no other task
                    // has this pair.
                    _ => unsafe {
                        (slots as *mut R::State).add(result * splits + split).write(state)
                    },
                }
            }
        }
    });
    for (result, states) in partials.chunks(splits).enumerate() {
        write(result, states.iter().copied().fold(R::identity(), R::combine));
    }
}

fn counting_from(first: usize) -> impl Fn(u32) -> u64 {
    move |i| first as u64 + u64::from(i)
}

/// # Safety
/// There must be an aligned `T` at `index * stride` bytes from the address `first`.
unsafe fn read<T: Element>(first: usize, stride: i64, index: usize) -> T {
    // SAFETY: the caller guarantees that there is an aligned `T` at this address.
    unsafe { (first.wrapping_add_signed(index as isize * stride as isize) as *const T).read() }
}

/// Folds `elements` of one result.
///
/// # Safety
/// `origin` must be the address of that result's first input, in an aligned array of `T` that
/// `walk` was made for. `elements` must lie within `0..walk.reduced.len()`.
unsafe fn fold_along<R: Reduction<T>, T: Element>(
    walk: &Walk,
    origin: usize,
    mut elements: Range<usize>,
) -> R::State {
    let row_len = walk.reduced.inner().len;
    let stride = walk.reduced.inner().strides.inputs[0];
    let mut state = R::identity();
    while !elements.is_empty() {
        let len = elements.len().min(row_len - elements.start % row_len);
        let row =
            origin.wrapping_add_signed(walk.reduced.locate(elements.start).inputs[0] as isize);
        for start in (0..len).step_by(MAX_BATCH) {
            let batch = MAX_BATCH.min(len - start);
            let index = counting_from(elements.start + start);
            if stride == size_of::<T>() as i64 {
                // SAFETY: the caller guarantees that `elements` lie in the input, and the batch
                // ends within one row, which is contiguous.
                let values =
                    unsafe { std::slice::from_raw_parts((row as *const T).add(start), batch) };
                state = R::fold(state, values, index);
            } else {
                let mut values = [T::ZERO; MAX_BATCH];
                for (i, value) in values[..batch].iter_mut().enumerate() {
                    // SAFETY: the caller guarantees that `elements` lie in the input, and the
                    // batch ends within one row.
                    *value = unsafe { read(row, stride, start + i) };
                }
                state = R::fold(state, &values[..batch], index);
            }
        }
        elements.start += len;
    }
    state
}

/// Folds `elements` of adjacent results, one for each of `states`.
///
/// # Safety
/// The conditions of [`fold_along`] must hold for the first result, and the others must follow it
/// in the same row of `walk.kept`.
unsafe fn fold_across<R: Reduction<T>, T: Element>(
    walk: &Walk,
    origin: usize,
    elements: Range<usize>,
    states: &mut [R::State],
) {
    const DEPTH: usize = 8;
    let stride = walk.kept.inner().strides.inputs[0];
    let row = |index| origin.wrapping_add_signed(walk.reduced.locate(index).inputs[0] as isize);
    states.fill(R::identity());
    let rest = elements.end - elements.len() % DEPTH;
    for index in (elements.start..rest).step_by(DEPTH) {
        let rows: [usize; DEPTH] = std::array::from_fn(|i| row(index + i));
        for (column, state) in states.iter_mut().enumerate() {
            // SAFETY: the caller guarantees that the input has this element for each state.
            let values = rows.map(|row| unsafe { read(row, stride, column) });
            *state = R::fold(*state, &values, counting_from(index));
        }
    }
    for index in rest..elements.end {
        let row = row(index);
        for (column, state) in states.iter_mut().enumerate() {
            // SAFETY: the caller guarantees that the input has this element for each state.
            *state = R::fold(*state, &[unsafe { read(row, stride, column) }], counting_from(index));
        }
    }
}
