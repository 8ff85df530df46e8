//! A barrier with phases, on every GPU: an `mbarrier`, or on Turing a counter in its place.

use ferrokern_abi::pipeline::{Form, WARPGROUP};

use super::current::{add, read, write};
use super::roles::{form, thread};
use crate::hopper::Barrier;

/// Each phase adds exactly this to a counter.
const PHASE: u32 = 1 << 16;

/// # Safety
/// As for [`Barrier::init`].
#[inline(always)]
pub unsafe fn initialise(barrier: &Barrier, arrivals: u32) {
    // SAFETY: the caller guarantees that no other thread uses the barrier yet.
    unsafe {
        match form() {
            Form::Turing => write(core::ptr::from_ref(barrier).cast(), 0),
            _ => barrier.init(arrivals),
        }
    }
}

/// Arrives if `condition` holds, as one of the `arrivals` that end a phase.
///
/// # Safety
/// The phase must still lack this arrival. One of them must be by the first thread of the producer, or of
/// the consumers.
#[inline(always)]
pub unsafe fn arrive(barrier: &Barrier, condition: bool, arrivals: u32) {
    if form() != Form::Turing {
        // SAFETY: the caller guarantees that the phase lacks an arrival.
        return unsafe { barrier.arrive_if(condition) };
    }
    let weight = if thread() & !WARPGROUP == 0 { PHASE - (arrivals - 1) } else { 1 };
    if condition {
        // SAFETY: the counter is an initialised word of shared memory.
        unsafe { add(core::ptr::from_ref(barrier).cast(), weight) }
    }
}

/// # Safety
/// As for [`Barrier::try_wait`].
#[inline(always)]
pub unsafe fn has_ended(barrier: &Barrier, parity: u32) -> bool {
    // SAFETY: the caller guarantees that this thread misses no phase.
    unsafe {
        match form() {
            Form::Hopper => barrier.try_wait(parity),
            Form::Ampere => barrier.test_wait(parity),
            Form::Turing => read(core::ptr::from_ref(barrier).cast()) / PHASE % 2 != parity,
        }
    }
}
