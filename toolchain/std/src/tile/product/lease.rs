//! When the consumers release a stage: as its operand is dropped, or one product later.

use core::cell::UnsafeCell;

use super::current;
use super::roles::{check_place, is_producer};
use super::signals::{self, Slot};
use crate::hopper::wgmma;
use crate::tile::pure::OwnCell;

/// A shorter ring would keep the producer waiting for the stage that a product still reads.
const LEAST_STAGES_TO_LAG: u16 = 4;

/// Which stages of one ring a kernel has not released.
pub(super) struct Holdings {
    pub has_lease: bool,
    may_lag: bool,
    /// Once `add_product` has used the leased stage, whether that product may still be reading it.
    is_being_read: OwnCell<Option<bool>>,
    /// The stage before it, and whether it still awaits its release.
    lagging: OwnCell<(Slot, bool)>,
}

impl Holdings {
    #[inline(always)]
    pub fn new(stages: u16) -> Self {
        Self {
            has_lease: false,
            may_lag: stages >= LEAST_STAGES_TO_LAG,
            is_being_read: OwnCell(UnsafeCell::new(None)),
            lagging: OwnCell(UnsafeCell::new((Slot(0), false))),
        }
    }
}

/// The right to read a stage.
pub struct Lease<'a> {
    slot: Slot,
    holdings: &'a mut Holdings,
}

impl<'a> Lease<'a> {
    /// # Safety
    /// All threads must make this call, once for each use of the stage. A consumer must have waited for it.
    #[inline(always)]
    pub(super) unsafe fn new(slot: Slot, holdings: &'a mut Holdings) -> Self {
        holdings.has_lease = true;
        Self { slot, holdings }
    }

    /// Whether a product may outlast it.
    #[inline(always)]
    pub(super) fn may_lag(&self) -> bool {
        self.holdings.may_lag
    }

    /// Notes a product that has read the stage, or that `is_pending`. The releases are predicated, since
    /// branches between two products would cost a small tile most of what the overlap gains.
    ///
    /// # Safety
    /// All consumers must make this call, once every earlier product has ended. This one can be pending
    /// only if the lease [`may_lag`](Self::may_lag).
    #[inline(always)]
    pub(super) unsafe fn lend(&self, is_pending: bool) {
        // SAFETY: nothing refers to the contents of these cells. The product that read the lagging stage was
        // an earlier one, and clearing the flag makes this its one release.
        unsafe {
            self.holdings.is_being_read.0.get().write(Some(is_pending));
            let (slot, is_due) = self.holdings.lagging.0.get().replace((self.slot, false));
            signals::arrive_as_warp_if(slot.released(), is_due);
        }
    }
}

impl Drop for Lease<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        // The launch has failed, and the rest of the warp will not come.
        #[cfg(not(target_os = "cuda"))]
        if std::thread::panicking() {
            return;
        }
        check_place();
        self.holdings.has_lease = false;
        if current::is_alone() || is_producer() {
            return;
        }
        let is_being_read = self.holdings.is_being_read.0.get_mut().take();
        let lags = is_being_read.unwrap_or(false);
        let (earlier, is_due) =
            core::mem::replace(self.holdings.lagging.0.get_mut(), (self.slot, lags));
        // SAFETY: all consumers drop the lease together. No product reads a stage that is released here, and
        // this is its one release.
        unsafe {
            // Only a lease that was never lent can find an earlier stage still held.
            if is_being_read.is_none() && is_due {
                wgmma::wait::<0>();
                signals::arrive_as_warp(earlier.released());
            }
            signals::arrive_as_warp_if(self.slot.released(), !lags);
        }
    }
}
