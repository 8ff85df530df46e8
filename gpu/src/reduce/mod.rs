//! The reduction engine: one result from all elements along the reduced axes.
//!
//! Neighbouring threads must read neighbouring memory, so there are several kernels. [`rows`] is
//! for when a result's elements lie close together, [`columns`] for when those of neighbouring
//! results do, and [`short`] for when each result has few elements. If there are too few results to
//! fill the GPU, each is *split* among several blocks, and [`merge`] combines what they leave.
//!
//! Which thread combines what depends on the job alone, and there are no atomics, so a result is
//! the same in every run.

pub mod columns;
pub mod merge;
#[cfg(feature = "builtins")]
pub mod ops;
pub mod rows;
pub mod short;

use ferrokern_std::prelude::*;

use crate::THREADS;
use crate::axes::{Axes, Divisor};
use crate::element::Element;

/// How elements of type `T` become one result.
pub trait Reduction<T: Element> {
    /// What is known after some of the elements.
    type State: Plain;
    /// The result.
    type Output: Element;

    /// The state before any element.
    fn identity() -> Self::State;

    /// Takes in at most [`MAX_BATCH`] values, and at least one. `index` tells which element each
    /// is. They are in order, and all come after those that `state` has seen.
    fn fold(state: Self::State, values: &[T], index: impl Fn(u32) -> u64) -> Self::State;

    /// Joins two states, whose elements may be in any order.
    fn combine(a: Self::State, b: Self::State) -> Self::State;

    /// The result, given the state after all `count` elements.
    fn finish(state: Self::State, count: u64) -> Self::Output;
}

/// The most values that [`Reduction::fold`] gets at once.
pub const MAX_BATCH: usize = 256;

/// What to compute. All the kernels take the same job.
#[repr(C)]
pub struct Job {
    /// The input's first element.
    pub input: *const u8,
    /// The output's first element.
    pub output: *mut u8,
    /// Room for a state per result and split, or null if the only split writes the result.
    pub partials: *mut u8,
    /// The number of results.
    pub results: u64,
    /// The number of elements behind each result.
    pub count: u64,
    /// The index of the first of them. Only [`rows`] can start at another than zero.
    pub first_index: u64,
    /// How many blocks share a result.
    pub splits: Divisor,
    /// How many blocks there are for each split.
    pub strips: Divisor,
    /// How many packs ([`rows`]) or elements ([`columns`]) of a result each split takes.
    pub share: u64,
    /// How many packs the threads cut a row into: one of `reduced` for [`rows`], or of `kept` for
    /// [`columns`].
    pub packs_per_row: Divisor,
    /// That, times the number of such rows.
    pub packs: u64,
    /// The base-two logarithm of the number of a block's threads that share a result.
    pub group_log2: u32,
    /// Whether those rows are contiguous, and their packs aligned.
    pub vectors: bool,
    /// The axes that stay.
    pub kept: Axes<1>,
    /// The axes that go. An element's index counts through these, fastest first.
    pub reduced: Axes<1>,
}

impl Job {
    /// Stores the state of one split of result number `result`, or the result if that is all.
    #[inline(always)]
    unsafe fn emit<R: Reduction<T>, T: Element>(&self, state: R::State, result: u64, split: u64) {
        // SAFETY: the caller passes a result and a split of this job.
        unsafe {
            if self.partials.is_null() {
                self.write_result::<R, T>(state, result);
            } else {
                self.write_partial(state, result, split);
            }
        }
    }

    #[inline(always)]
    unsafe fn write_partial<State>(&self, state: State, result: u64, split: u64) {
        let slot = result * self.splits.get() + split;
        // SAFETY: the caller passes a result and a split of this job, which has partials.
        unsafe { self.partials.cast::<State>().add(slot as usize).write(state) }
    }

    #[inline(always)]
    unsafe fn write_result<R: Reduction<T>, T: Element>(&self, state: R::State, result: u64) {
        let offset = self.kept.locate(result).output as isize;
        // SAFETY: the caller passes a result of this job.
        unsafe {
            self.output.offset(offset).cast::<R::Output>().write(R::finish(state, self.count))
        }
    }
}

/// The dynamic shared memory that [`rows`] and [`merge`] need.
pub const fn group_shared_bytes<R: Reduction<T>, T: Element>() -> usize {
    (THREADS / warp::WARP_SIZE) as usize * size_of::<R::State>()
}

/// Combines the states of each `group` of neighbouring threads, in the group's first thread.
///
/// # Safety
/// The whole block must make this call, once, with [`group_shared_bytes`] of shared memory.
#[inline(always)]
unsafe fn combine_group<R: Reduction<T>, T: Element>(state: R::State, group: u32) -> R::State {
    let mut state = warp::reduce_groups(state, group.min(warp::WARP_SIZE), R::combine);
    if group > warp::WARP_SIZE {
        let thread = thread::thread_idx_x();
        // SAFETY: each warp has a slot, which is written before the barrier and read after it.
        unsafe {
            let slot =
                shared::dynamic_shared_mem::<R::State>().add((thread / warp::WARP_SIZE) as usize);
            if warp::lane_id() == 0 {
                slot.write(state);
            }
            thread::sync_threads();
            if thread & (group - 1) == 0 {
                for later in 1..THREADS / warp::WARP_SIZE {
                    if later < group / warp::WARP_SIZE {
                        state = R::combine(state, slot.add(later as usize).read());
                    }
                }
            }
        }
    }
    state
}
