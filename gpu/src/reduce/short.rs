//! Reduces rows, or columns, that are too short to keep loads in flight. A group of threads takes one
//! at [`WIDTH`] elements each, and does so for several results at once.

use core::array::from_fn;

use ferrokern_std::{thread, vector, warp};

use super::{Job, Reduction};
use crate::THREADS;
use crate::access::gather;
use crate::element::Element;

/// Elements of a row per thread.
pub const WIDTH: usize = 4;

/// Results per group.
pub const IN_FLIGHT: usize = 4;

/// Does one thread's share.
///
/// # Safety
/// The job must describe valid arrays with one reduced axis. A group must cover that, and be at
/// most a warp. The grid must have a block for each `IN_FLIGHT * THREADS >> group_log2` results.
#[inline(always)]
pub unsafe fn run<R: Reduction<T>, T: Element>(job: &Job) {
    let (group, groups) = (1u32 << job.group_log2, u64::from(THREADS >> job.group_log2));
    let thread = thread::thread_idx_x();
    let first = u64::from(thread::block_idx_x()) * groups * IN_FLIGHT as u64
        + u64::from(thread >> job.group_log2);
    let column = (thread & (group - 1)) * WIDTH as u32;
    let count = (job.count as u32).saturating_sub(column).min(WIDTH as u32);
    // Past the end a group repeats the last result, which spares the loads a branch.
    let places: [_; IN_FLIGHT] =
        from_fn(|i| job.kept.locate((first + i as u64 * groups).min(job.results - 1)));

    let mut states = [R::identity(); IN_FLIGHT];
    if count > 0 {
        let stride = job.reduced.inner().strides.inputs[0];
        let starts = places.map(|place| {
            job.input.wrapping_offset((place.inputs[0] + i64::from(column) * stride) as isize)
        });
        // SAFETY: each row has `count` elements from there on.
        let packs: [[T; WIDTH]; IN_FLIGHT] = unsafe {
            match job.vectors && count == WIDTH as u32 {
                true => starts.map(|start| vector::load(start.cast())),
                false => starts.map(|start| gather(start, stride, count)),
            }
        };
        let index = |lane: u32| u64::from(column + lane);
        for i in 0..IN_FLIGHT {
            if count == WIDTH as u32 {
                states[i] = R::fold(states[i], &packs[i], index);
            } else {
                for lane in 0..WIDTH as u32 - 1 {
                    if lane < count {
                        states[i] = R::fold(states[i], &[packs[i][lane as usize]], |_| index(lane));
                    }
                }
            }
        }
    }
    for i in 0..IN_FLIGHT {
        let state = warp::reduce_groups(states[i], group, R::combine);
        if column == 0 && first + i as u64 * groups < job.results {
            // SAFETY: one of the job's results, which only this thread writes.
            unsafe {
                let output = job.output.offset(places[i].output as isize);
                output.cast::<R::Output>().write(R::finish(state, job.count));
            }
        }
    }
}
