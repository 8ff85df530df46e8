//! When the consumers release a stage: as its operand is dropped, or one product later.

use core::cell::UnsafeCell;

use ferrokern_abi::pipeline::Form;

use super::operand::fence_accesses;
use super::roles::{check_place, form, is_producer};
use super::signals::{self, Slot};
use super::{barrier, current};
use crate::hopper::wgmma;
use crate::platform;
use crate::tile::pure::OwnCell;

/// A shorter ring would keep the producer waiting for the stage that a product still reads.
const LEAST_STAGES_TO_LAG: u16 = 4;

/// Which stages of one ring a kernel has not released.
pub(super) struct Holdings {
    pub has_lease: bool,
    /// Whether this consumer has seen the stage of its next load filled, and so need not wait for it.
    pub is_next_filled: bool,
    may_lag: bool,
    /// Whether a product in the background may be reading the leased stage.
    is_lent: OwnCell<bool>,
    /// Whether ordinary loads have read it.
    was_read: OwnCell<bool>,
    /// The stage before it, and whether it still awaits its release.
    lagging: OwnCell<(Slot, bool)>,
}

impl Holdings {
    #[inline(always)]
    pub fn new(stages: u16) -> Self {
        Self {
            has_lease: false,
            is_next_filled: false,
            may_lag: stages >= LEAST_STAGES_TO_LAG,
            is_lent: OwnCell(UnsafeCell::new(false)),
            was_read: OwnCell(UnsafeCell::new(false)),
            lagging: OwnCell(UnsafeCell::new((Slot(0), false))),
        }
    }
}

/// The right to read a stage.
pub struct Lease<'a> {
    slot: Slot,
    /// The slot and the parity of the ring's next load.
    next: (Slot, u32),
    holdings: &'a mut Holdings,
}

impl<'a> Lease<'a> {
    /// # Safety
    /// All threads must make this call, once for each use of the stage. A consumer must have waited for it.
    #[inline(always)]
    pub(super) unsafe fn new(slot: Slot, next: (Slot, u32), holdings: &'a mut Holdings) -> Self {
        holdings.has_lease = true;
        Self { slot, next, holdings }
    }

    /// Notes that ordinary loads have read the stage. One fence before its release does for all of them.
    #[inline(always)]
    pub(super) fn note_reads(&self) {
        // SAFETY: nothing refers to the contents of this cell.
        unsafe { self.holdings.was_read.0.get().write(true) };
    }

    /// Notes that a product in the background is reading the stage. The releases are predicated, since
    /// branches between two products would cost a small tile most of what the overlap gains.
    ///
    /// # Safety
    /// All consumers must make this call, once every earlier product has ended.
    #[inline(always)]
    pub(super) unsafe fn lend(&self) {
        // SAFETY: nothing refers to the contents of these cells. The product that read the lagging stage was
        // an earlier one, and clearing the flag makes this its one release.
        unsafe {
            self.holdings.is_lent.0.get().write(true);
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
        if core::mem::take(self.holdings.was_read.0.get_mut()) {
            fence_accesses();
        }
        if form() == Form::Ampere {
            // The answer comes while the last `mma.sync` run. At the next load, the warp would idle for it.
            let (slot, parity) = self.next;
            // SAFETY: this warp has waited for every earlier use of that stage, and has not released this one.
            self.holdings.is_next_filled = unsafe { barrier::has_ended(slot.filled(), parity) };
        }
        let is_lent = core::mem::take(self.holdings.is_lent.0.get_mut());
        // If LLVM saw that this is the same in every step, it would peel the kernel's loop, and double its code.
        let lags = is_lent && platform::computed(u32::from(self.holdings.may_lag)) != 0;
        // Lending a stage has released the one before, so only a lease that was never lent finds one due.
        let (earlier, is_due) =
            core::mem::replace(self.holdings.lagging.0.get_mut(), (self.slot, lags));
        // SAFETY: all consumers drop the lease together. After the wait no product reads a stage that is
        // released here, and this is its one release.
        unsafe {
            if is_lent && !lags || is_due {
                wgmma::wait::<0>();
            }
            if is_due {
                signals::arrive_as_warp(earlier.released());
            }
            signals::arrive_as_warp_if(self.slot.released(), !lags);
        }
    }
}
