//! Adds up the accumulators of a split K, in a fixed order, adds the bias, and rounds them into the
//! results.

use core::array::from_fn;

use ferrokern_abi::Kind;
use ferrokern_std::prelude::*;

use super::{Bias, Factor, Target};
use crate::access::store_some;
use crate::axes::Divisor;
use crate::element::Element;

/// Neighbouring results per thread.
pub const WIDTH: usize = 4;

/// Loads that a thread has in flight.
pub const IN_FLIGHT: usize = 8;

/// What to compute.
#[repr(C)]
pub struct Job {
    /// A matrix for each batch and split, whose rows are aligned packs of [`WIDTH`].
    pub partials: Target,
    /// The results.
    pub c: Target,
    /// Whether their rows are aligned to a pack.
    pub aligned: bool,
    /// Parts of K.
    pub splits: u32,
    /// The base-two logarithm of the neighbouring threads that share a pack: at most a warp.
    pub group_log2: u32,
    /// Rows in each result.
    pub m: Divisor,
    /// Columns in each result.
    pub n: u64,
    /// That over [`WIDTH`], rounded up.
    pub packs_per_row: Divisor,
    /// Packs in all results.
    pub packs: u64,
    /// What is added to sums of 16-bit floats.
    pub bias: Bias,
}

/// Does one thread's share.
///
/// # Safety
/// The job must describe valid arrays, and the grid have a group of threads for each pack.
#[inline(always)]
pub unsafe fn run<T: Factor>(job: &Job) {
    let (thread, group) = (crate::global_thread(), 1u32 << job.group_log2);
    let (pack, member) = (thread >> job.group_log2, thread as u32 & (group - 1));
    let (rows, part) = job.packs_per_row.split(pack);
    let ((batch, row), column) = (job.m.split(rows), part * WIDTH as u64);
    let add = |a: [T::Accumulator; WIDTH], b: [T::Accumulator; WIDTH]| from_fn(|i| a[i].plus(b[i]));
    let nothing = [T::Accumulator::ZERO; WIDTH];

    let (mut sums, mut first) = (nothing, member);
    while pack < job.packs && first < job.splits {
        let mut round = [nothing; IN_FLIGHT];
        for i in 0..IN_FLIGHT {
            let split = first + i as u32 * group;
            if split < job.splits {
                let place = job.partials.at(batch as u32 * job.splits + split, row, column);
                // SAFETY: this pack of one of the splits.
                round[i] = unsafe { vector::load(place) };
            }
        }
        sums = round.into_iter().fold(sums, add);
        first += IN_FLIGHT as u32 * group;
    }
    let mut sums = warp::reduce_groups(sums, group, add);
    if pack < job.packs && member == 0 {
        if T::DTYPE.kind() == Kind::Float && size_of::<T>() == 2 && job.bias.is_given() {
            // SAFETY: the job describes a valid bias, and it is given.
            sums = add(sums, from_fn(|i| unsafe { job.bias.at::<T, _>(column as u32 + i as u32) }));
        }
        let (first, count) = (job.c.at::<T>(batch as u32, row, column), job.n - column);
        // SAFETY: the row has `count` elements from there on, and only this thread has the pack.
        unsafe {
            store_some(first, sums.map(Element::cast), count.min(WIDTH as u64) as u32, job.aligned)
        };
    }
}
