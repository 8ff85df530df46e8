//! Reduces elements that lie close together: a group of threads takes a result's 16-byte packs in
//! turn.

use core::ops::Range;

use ferrokern_std::thread;

use super::{Job, Reduction, combine_group};
use crate::THREADS;
use crate::access::{load_pack, read};
use crate::element::Element;

/// Loads that a thread has in flight.
pub const IN_FLIGHT: usize = 4;

/// Does one thread's share.
///
/// # Safety
/// The job must describe valid arrays. The grid must have `splits` blocks for each
/// `THREADS >> group_log2` results, with [`group_shared_bytes`](super::group_shared_bytes) each.
#[inline(always)]
pub unsafe fn run<R: Reduction<T>, T: Element>(job: &Job) {
    let group = 1 << job.group_log2;
    let (block, split) = job.splits.split(thread::block_idx_x().into());
    let thread = thread::thread_idx_x();
    let result = block * u64::from(THREADS >> job.group_log2) + u64::from(thread >> job.group_log2);
    let member = thread & (group - 1);

    let mut state = R::identity();
    if result < job.results {
        let (start, end) = (split * job.share, job.packs.min((split + 1) * job.share));
        // SAFETY: these are packs of one of the job's results.
        unsafe {
            let origin = job.input.offset(job.kept.locate(result).inputs[0] as isize);
            state = fold_packs::<R, T>(job, origin, start + u64::from(member), end, group.into());
        }
    }
    // SAFETY: every thread gets here, and one per result and split goes on to emit.
    unsafe {
        let state = combine_group::<R, T>(state, group);
        if member == 0 && result < job.results {
            job.emit::<R, T>(state, result, split);
        }
    }
}

/// Folds packs `pack`, `pack + step` and so on, up to `end`. The batches are the same with and
/// without vector loads, so where an array happens to be aligned does not change the rounding.
#[inline(always)]
unsafe fn fold_packs<R: Reduction<T>, T: Element>(
    job: &Job,
    origin: *const u8,
    mut pack: u64,
    end: u64,
    step: u64,
) -> R::State {
    let (lanes, inner) = (T::LANES as u64, job.reduced.inner());
    let stride = inner.strides.inputs[0];
    // A pack's address, its first element's index, and how many elements its row has from there.
    let locate = |pack: u64| {
        let (row, part) = job.packs_per_row.split(pack);
        let (column, len) = (part * lanes, inner.len.get());
        let offset = job.reduced.locate_in_row(row, column).inputs[0];
        (
            origin.wrapping_offset(offset as isize),
            job.first_index + row * len + column,
            len - column,
        )
    };
    // SAFETY: it is given the addresses of whole packs.
    let load = |first: *const u8| unsafe {
        if job.vectors {
            load_pack::<T>(first)
        } else {
            T::pack(|lane| read(first, stride, lane as u32))
        }
    };
    let mut state = R::identity();
    if job.vectors && job.reduced.is_single() {
        let whole = pack..end.min(inner.len.get() / lanes);
        // SAFETY: it is given whole packs of the only row, and they are aligned.
        let load = |pack: u64| unsafe { load_pack::<T>(origin.add(pack as usize * 16)) };
        (state, pack) = fold_rounds::<R, T>(job, whole, step, load);
    } else if job.reduced.is_single() || inner.len.get().is_multiple_of(lanes) {
        let whole =
            pack..if job.reduced.is_single() { end.min(inner.len.get() / lanes) } else { end };
        (state, pack) = fold_rounds::<R, T>(job, whole, step, |pack| load(locate(pack).0));
    }
    while pack < end {
        let (first, index, left) = locate(pack);
        if left >= lanes {
            state = R::fold(state, load(first).as_ref(), |lane| index + u64::from(lane));
        } else {
            for lane in 0..lanes as u32 - 1 {
                if lane < left as u32 {
                    // SAFETY: the row has `left` elements from `first` on.
                    let value = unsafe { read(first, stride, lane) };
                    state = R::fold(state, &[value], |_| index + u64::from(lane));
                }
            }
        }
        pack += step;
    }
    state
}

/// Folds whole rounds of [`IN_FLIGHT`] packs, and also returns the first pack that is left.
///
/// A round is one batch. Given one batch per pack, ptxas waits for some loads before it starts
/// the others.
#[inline(always)]
fn fold_rounds<R: Reduction<T>, T: Element>(
    job: &Job,
    packs: Range<u64>,
    step: u64,
    load: impl Fn(u64) -> T::Pack,
) -> (R::State, u64) {
    let (mut state, mut pack, lanes) = (R::identity(), packs.start, T::LANES as u32);
    while pack + (IN_FLIGHT as u64 - 1) * step < packs.end {
        let round: [T::Pack; IN_FLIGHT] = core::array::from_fn(|i| load(pack + i as u64 * step));
        // SAFETY: a pack is an array of `LANES` elements.
        let values =
            unsafe { core::slice::from_raw_parts(round.as_ptr().cast(), IN_FLIGHT * T::LANES) };
        let index = |i: u32| {
            job.first_index
                + (pack + u64::from(i / lanes) * step) * u64::from(lanes)
                + u64::from(i % lanes)
        };
        state = R::fold(state, values, index);
        pack += IN_FLIGHT as u64 * step;
    }
    (state, pack)
}
