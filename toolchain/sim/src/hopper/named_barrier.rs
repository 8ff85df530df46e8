//! Named barriers, at which whole warps arrive.

use std::ops::Range;

use super::{Origin, Result, Unit, WARP};
use crate::races::{Trace, VectorClock};

#[derive(Default)]
pub struct Barrier {
    /// The number of threads at which it opens.
    threads: u32,
    /// The warps that have arrived, each with whether it waits.
    warps: Vec<(Range<usize>, bool)>,
    released: VectorClock,
}

impl Barrier {
    /// How many threads have arrived. A warp always counts as 32.
    pub fn arrived(&self) -> u32 {
        (self.warps.len() * WARP) as u32
    }
}

impl Unit {
    /// The threads `warp` arrive at the barrier `id`.
    pub(super) fn meet(
        &mut self,
        origin: Origin,
        warp: Range<usize>,
        id: u32,
        threads: u32,
        waits: bool,
        trace: &mut Trace<'_, '_>,
    ) -> Result {
        let Some(barrier) = self.named_barriers.get_mut(id as usize).filter(|_| id > 0) else {
            return Err(origin.fail(format!("names the barrier {id}, which is not from 1 to 15")));
        };
        if threads == 0 || !threads.is_multiple_of(WARP as u32) {
            let what = format!("expects {threads} threads at a barrier, which are not whole warps");
            return Err(origin.fail(what));
        }
        if !barrier.warps.is_empty() && barrier.threads != threads {
            let others = barrier.threads;
            let what = format!("expects {threads} threads at barrier {id}, and others {others}");
            return Err(origin.fail(what));
        }
        if barrier.warps.iter().any(|(earlier, _)| *earlier == warp) {
            return Err(origin.fail(format!("arrives again at barrier {id}, before it has opened")));
        }
        barrier.threads = threads;
        barrier.warps.push((warp.clone(), waits));
        barrier.released.join(&trace.sync_warp(warp.start));
        if barrier.arrived() == threads {
            let Barrier { warps, released, .. } = std::mem::take(barrier);
            for rank in warps.into_iter().filter(|&(_, waits)| waits).flat_map(|(ranks, _)| ranks) {
                trace.acquire(rank, &released);
                self.release(rank);
            }
        }
        if !waits {
            warp.for_each(|rank| self.release(rank));
        }
        Ok(())
    }
}
