//! Combines the states that the splits of each result left.

use super::{Job, Reduction, combine_group};
use crate::element::Element;

/// Does one thread's share. `group_log2` is chosen anew for this launch.
///
/// # Safety
/// The job's partials must have been written. The grid must have a thread for each member of each
/// result's group, and each block [`group_shared_bytes`](super::group_shared_bytes).
#[inline(always)]
pub unsafe fn run<R: Reduction<T>, T: Element>(job: &Job) {
    let (thread, group) = (crate::global_thread(), 1u32 << job.group_log2);
    let (result, member) = (thread >> job.group_log2, thread as u32 & (group - 1));
    let splits = job.splits.get() as u32;

    let mut state = R::identity();
    let mut split = member;
    while result < job.results && split < splits {
        // All loads of a round are in flight together.
        let states: [R::State; 8] = core::array::from_fn(|i| {
            let split = split + i as u32 * group;
            let slot = (result * u64::from(splits) + u64::from(split)) as usize;
            // SAFETY: one of this result's slots.
            let read = || unsafe { job.partials.cast::<R::State>().add(slot).read() };
            if split < splits { read() } else { R::identity() }
        });
        state = states.into_iter().fold(state, R::combine);
        split += states.len() as u32 * group;
    }
    // SAFETY: every thread gets here, and one per result goes on to write.
    unsafe {
        let state = combine_group::<R, T>(state, group);
        if member == 0 && result < job.results {
            job.write_result::<R, T>(state, result);
        }
    }
}
