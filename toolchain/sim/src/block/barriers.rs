//! The places where a block's threads meet: its barrier, and each warp's shuffles and votes.

use ferrokern_abi::sim::Site;

use super::{Block, WARP};
use crate::Fault;
use crate::clock::{Clock, Halt};
use crate::fiber::{Gather, Pause};
use crate::runtime::locate;
use crate::stack::Stacks;

impl Block<'_> {
    /// Completes one shuffle, vote or warp barrier at which all of its lanes have arrived. Returns
    /// whether the warp had one.
    pub(super) fn exchange_in_warp(
        &mut self,
        first: usize,
        stacks: &mut Stacks,
        clock: &mut Clock<'_>,
    ) -> Result<bool, Halt> {
        let Some(present) = (0..WARP).find_map(|lane| self.complete_exchange(first, lane)) else {
            return Ok(false);
        };
        let mut lanes = [0; WARP];
        let mut count = 0;
        let mut collected = None;
        for lane in (0..WARP).filter(|lane| present >> lane & 1 == 1) {
            let Gather { value, size, gathered, .. } = *self.gather_of(first + lane);
            // SAFETY: these lanes are paused in `warp_gather`, each with a value of `size` bytes
            // and a buffer for 32 of them. All values go to the first lane's buffer.
            unsafe {
                collected.get_or_insert(gathered).add(lane * size).copy_from(value, size);
            }
            lanes[count] = first + lane;
            count += 1;
        }
        for &rank in &lanes[..count] {
            let gather = self.gather_of(rank);
            // SAFETY: the lane is still paused, so its buffer and its `present` are valid. The
            // first lane's buffer has the same size.
            unsafe {
                gather.gathered.copy_from(collected.unwrap_or(gather.gathered), WARP * gather.size);
                gather.present.write(present);
            }
        }
        let mask = present | self.gather_of(lanes[0]).mask;
        if let Some(recorder) = &mut self.recorder {
            recorder.sync_warp(first, mask);
        }
        self.turns(count).try_for_each(|turn| self.release(lanes[turn], stacks, clock))?;
        Ok(true)
    }

    fn gather_of(&self, rank: usize) -> &Gather {
        match self.pause_of(rank) {
            Some(Pause::Warp(gather)) => gather,
            _ => unreachable!("every lane of a complete exchange waits in it"),
        }
    }

    /// The mask of the lanes in the exchange that `lane` waits in, or `None` if one of them has not
    /// arrived yet.
    fn complete_exchange(&self, first: usize, lane: usize) -> Option<u32> {
        let Pause::Warp(wanted) = self.pause_of(first + lane)? else { return None };
        let mut lanes = (0..WARP).filter(|&other| other == lane || wanted.mask >> other & 1 == 1);
        lanes.try_fold(0, |present, other| match self.pause_of(first + other) {
            None => Some(present),
            Some(Pause::Warp(it)) if (it.mask, it.size) == (wanted.mask, wanted.size) => {
                Some(present | 1 << other)
            }
            Some(_) => None,
        })
    }

    /// Releases the threads from a block barrier. It is called when no warp exchange can complete,
    /// so it is an error unless all remaining threads wait at the same barrier.
    pub(super) fn pass_barrier(
        &mut self,
        stacks: &mut Stacks,
        clock: &mut Clock<'_>,
    ) -> Result<(), Halt> {
        let mut meeting: Option<&Site> = None;
        for rank in 0..self.waiting.len() {
            match self.pause_of(rank) {
                Some(Pause::Warp(gather)) => {
                    return Err(self.fail(rank, Fault::Deadlock(gather.mask)));
                }
                Some(Pause::Barrier(site)) => {
                    let other = *meeting.get_or_insert(site);
                    // SAFETY: a barrier's file name is a static string in the kernel.
                    if unsafe { site_key(site) != site_key(other) } {
                        // SAFETY: both file names are static strings in the kernel.
                        let (here, there) = unsafe { (locate(site), locate(other)) };
                        return Err(self.fail(rank, Fault::DivergentBarrier(here, there)));
                    }
                }
                _ => {}
            }
        }
        if let Some(recorder) = &mut self.recorder {
            recorder.pass_barrier();
        }
        self.turns(self.waiting.len()).try_for_each(|rank| self.release(rank, stacks, clock))?;
        clock.check()
    }
}

/// # Safety
/// The site's file name must still be readable.
unsafe fn site_key(site: &Site) -> (u32, u32, &[u8]) {
    // SAFETY: the caller guarantees that the file name's bytes are still readable.
    (site.line, site.column, unsafe { std::slice::from_raw_parts(site.file, site.file_len) })
}
