//! The barriers in the header of shared memory, by which the producer and the consumers take turns at a stage.

use ferrokern_abi::MAX_TENSOR_MAP_RANK;
use ferrokern_abi::pipeline::{Form, HEADER_BYTES, SLOTS, WARPGROUP};

use super::roles::{form, is_producer, lane, thread, warps};
use super::{barrier, current};
use crate::entry::unrolled;
use crate::hopper::Barrier;
use crate::platform::{self, Shuffle};
use crate::tile::threads::WARP;

/// The start of the block's dynamic shared memory.
#[repr(C)]
pub(super) struct Header {
    /// For each stage, the barrier at which it is filled, and that at which it is released.
    pub stages: [[Barrier; 2]; SLOTS],
    /// Its phases end in turn when all consumers' warps have written the scratch, and when they have read it.
    pub scratch: Barrier,
    /// For the slot of an output, the origin of the block's next tile.
    origins: [[u32; MAX_TENSOR_MAP_RANK]; SLOTS],
    pub failure: current::Failure,
}

const _: () = assert!(size_of::<Header>() <= HEADER_BYTES);

#[inline(always)]
pub(super) fn header() -> *mut Header {
    platform::dynamic_shared().cast()
}

/// The threads that copy. TMA needs only one.
#[inline(always)]
pub(super) fn producers() -> usize {
    if form() == Form::Hopper { 1 } else { WARPGROUP }
}

/// Initialises the header.
///
/// # Safety
/// All `threads` of the block must make this call, before any other use of the header.
#[inline(always)]
pub(super) unsafe fn set_up(threads: usize, consumer_warps: usize) {
    let (warp, warps) = (current::warp_in_block(), threads / WARP);
    // SAFETY: each barrier is initialised by one thread, and the others wait for that.
    unsafe {
        // Hopper initialises a warp's barriers one by one, so all warps share the work.
        if thread().is_multiple_of(WARP) {
            for round in unrolled(0..SLOTS.div_ceil(warps)) {
                if let Some([filled, released]) = (*header()).stages.get(round * warps + warp) {
                    barrier::initialise(filled, producers() as u32);
                    barrier::initialise(released, consumer_warps as u32);
                }
            }
            if warp == warps - 1 {
                barrier::initialise(&(*header()).scratch, consumer_warps as u32);
            }
            if form() == Form::Hopper {
                Barrier::publish();
            }
        }
        current::start(threads);
    }
    platform::barrier();
}

/// The barriers of one stage. Each of its uses is one phase of both, and `parity` is that of the use.
#[derive(Clone, Copy)]
pub(super) struct Slot(pub u32);

impl Slot {
    /// # Safety
    /// The header must be set up, and the slot must be one of its own.
    #[inline(always)]
    pub unsafe fn filled<'a>(self) -> &'a Barrier {
        // SAFETY: the caller guarantees the header and the index.
        unsafe { &(*header()).stages.get_unchecked(self.0 as usize)[0] }
    }

    /// # Safety
    /// As for [`filled`](Self::filled).
    #[inline(always)]
    pub unsafe fn released<'a>(self) -> &'a Barrier {
        // SAFETY: the caller guarantees the header and the index.
        unsafe { &(*header()).stages.get_unchecked(self.0 as usize)[1] }
    }

    /// Returns to every thread the words that `compute` gives the producer.
    ///
    /// # Safety
    /// All threads must make this call for each use of the slot, which must be an output's.
    #[inline(always)]
    pub unsafe fn tell<const N: usize>(
        self,
        parity: u32,
        compute: impl FnOnce() -> [u32; N],
    ) -> [u32; N] {
        // SAFETY: the words are written only while the slot is free, and read only while it is filled. No
        // array has more axes than a tensor map.
        unsafe {
            let message = (&raw mut (*header()).origins).cast::<[u32; MAX_TENSOR_MAP_RANK]>();
            let message = message.add(self.0 as usize).cast::<[u32; N]>();
            if !is_producer() {
                current::wait_until_filled(self, parity);
                // Only the lane that arrives reads, or else compute-sanitizer would report a race.
                let words = if lane() == 0 { message.read() } else { [0; N] };
                arrive_as_warp(self.released());
                return words.map(|it| platform::shuffle(Shuffle::Index, u32::MAX, it, 0, 32).0);
            }
            let words = compute();
            current::wait_until_free(self, parity);
            if thread() == 0 {
                message.write(words);
            }
            barrier::arrive(self.filled(), true, producers() as u32);
            words
        }
    }
}

/// Arrives once for a consumer's warp, when all of its lanes have come here.
///
/// # Safety
/// The whole warp must make this call, once in the barrier's current phase.
#[inline(always)]
pub(super) unsafe fn arrive_as_warp(barrier: &Barrier) {
    // SAFETY: the caller guarantees the conditions of this very function.
    unsafe { arrive_as_warp_if(barrier, true) }
}

/// # Safety
/// As for [`arrive_as_warp`], where only the calls whose `condition` holds count.
#[inline(always)]
pub(super) unsafe fn arrive_as_warp_if(barrier: &Barrier, condition: bool) {
    platform::sync_warp(u32::MAX);
    // SAFETY: the phase still lacks this warp's arrival.
    unsafe { barrier::arrive(barrier, condition & (lane() == 0), warps() as u32) }
}
