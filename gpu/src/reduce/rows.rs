//! Reduces along the fastest axis: a group of threads takes a result's 16-byte packs in turn.

use ferrokern_std::thread;

use super::{Job, Reduction, combine_group};
use crate::THREADS;
use crate::element::{Element, load_pack, read};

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

/// Folds packs `pack`, `pack + step` and so on, up to `end`. Both loops cut the same packs, so
/// where an array happens to be aligned does not change the rounding.
#[inline(always)]
unsafe fn fold_packs<R: Reduction<T>, T: Element>(
    job: &Job,
    origin: *const u8,
    mut pack: u64,
    end: u64,
    step: u64,
) -> R::State {
    let (lanes, inner) = (T::LANES as u64, job.reduced.inner());
    let mut state = R::identity();
    if job.vectors && job.reduced.is_single() {
        let end_of_whole = end.min(inner.len.get() / lanes);
        while pack + (IN_FLIGHT as u64 - 1) * step < end_of_whole {
            let packs: [T::Pack; IN_FLIGHT] = core::array::from_fn(|i| {
                // SAFETY: a whole, aligned pack of the only row.
                unsafe { load_pack::<T>(origin.add((pack + i as u64 * step) as usize * 16)) }
            });
            for values in &packs {
                state = R::fold(state, values.as_ref(), pack * lanes, 1);
                pack += step;
            }
        }
    }
    while pack < end {
        let (row, part) = job.packs_per_row.split(pack);
        let (column, stride) = (part * lanes, inner.strides.inputs[0]);
        let (index, left) = (row * inner.len.get() + column, inner.len.get() - column);
        // SAFETY: the row has `left` elements from this place on.
        unsafe {
            let first = origin.offset(job.reduced.locate_in_row(row, column).inputs[0] as isize);
            if left >= lanes {
                let values = match job.vectors {
                    true => load_pack::<T>(first),
                    false => T::pack(|lane| read(first, stride, lane as u32)),
                };
                state = R::fold(state, values.as_ref(), index, 1);
            } else {
                for lane in 0..left as u32 {
                    state =
                        R::fold(state, &[read(first, stride, lane)], index + u64::from(lane), 1);
                }
            }
        }
        pack += step;
    }
    state
}
