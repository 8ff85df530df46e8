use core::cell::UnsafeCell;
use core::mem::MaybeUninit;

use super::shared_address;

/// A barrier in shared memory that counts both arrivals and bytes copied: PTX's `mbarrier`.
///
/// A phase ends when the expected arrivals and bytes have all come, and the next begins at once.
/// Waiters tell phases apart by their parity, starting from 0.
///
/// Every method needs the barrier to be in shared memory and, but for `init`, initialised.
#[repr(transparent)]
pub struct Barrier(UnsafeCell<MaybeUninit<u64>>);

impl Barrier {
    /// Sets how many arrivals end a phase.
    ///
    /// # Safety
    /// One thread calls this. Nobody uses the barrier until that thread has called
    /// [`publish`](Self::publish) and the block or cluster has synchronised.
    #[inline(always)]
    pub unsafe fn init(&self, arrivals: u32) {
        let barrier = shared_address(self);
        // SAFETY: the caller guarantees that no other thread uses the barrier yet.
        unsafe {
            ptx!("mbarrier.init.shared::cta.b64 [{}], {};", in(reg32) barrier, in(reg32) arrivals)
        }
    }

    /// Makes this thread's [`init`](Self::init) calls visible to the cluster and to TMA.
    #[inline(always)]
    pub fn publish() {
        // SAFETY: fences only order accesses.
        unsafe { ptx!("fence.mbarrier_init.release.cluster;", "fence.proxy.async.shared::cta;") }
    }

    /// Arrives once, if `condition` holds. Unlike an `if`, this keeps the warp converged.
    ///
    /// # Safety
    /// The phase must still lack an arrival.
    #[inline(always)]
    pub unsafe fn arrive_if(&self, condition: bool) {
        let barrier = shared_address(self);
        // SAFETY: the caller guarantees that the phase still lacks an arrival.
        unsafe {
            ptx!(
                "{{ .reg .pred p; setp.ne.b32 p, {}, 0;",
                "@p mbarrier.arrive.shared::cta.b64 _, [{}]; }}",
                in(reg32) u32::from(condition), in(reg32) barrier
            )
        }
    }

    /// Arrives once at the barrier that has this address in the cluster's block `rank`, if
    /// `condition` holds.
    ///
    /// # Safety
    /// As for [`arrive_if`](Self::arrive_if), and that block must not have ended.
    #[inline(always)]
    pub unsafe fn arrive_in_block_if(&self, rank: u32, condition: bool) {
        let barrier = shared_address(self);
        // SAFETY: the caller guarantees that the other block is running, and awaits an arrival.
        unsafe {
            ptx!(
                "{{ .reg .pred p; .reg .b32 twin; setp.ne.b32 p, {}, 0;",
                "@p mapa.shared::cluster.u32 twin, {}, {};",
                "@p mbarrier.arrive.shared::cluster.b64 _, [twin]; }}",
                in(reg32) u32::from(condition), in(reg32) barrier, in(reg32) rank
            )
        }
    }

    /// Arrives once, and makes the phase also wait for copies of `bytes` in all.
    ///
    /// # Safety
    /// The phase must still lack an arrival, and exactly that many bytes must be on their way.
    #[inline(always)]
    pub unsafe fn arrive_expecting(&self, bytes: u32) {
        let barrier = shared_address(self);
        // SAFETY: the caller guarantees that the phase lacks an arrival, and that the bytes come.
        unsafe {
            ptx!(
                "mbarrier.arrive.expect_tx.shared::cta.b64 _, [{}], {};",
                in(reg32) barrier, in(reg32) bytes
            )
        }
    }

    /// Arrives once, when all [`cp.async` copies](crate::ampere::copy) that this thread has started
    /// are done. A thread that has waited for the phase then sees their bytes. It needs only sm_80.
    ///
    /// # Safety
    /// The phase must still lack an arrival. Nothing may use the copies' targets until it ends.
    #[inline(always)]
    pub unsafe fn arrive_after_copies(&self) {
        let barrier = shared_address(self);
        // SAFETY: the caller guarantees that the phase still lacks an arrival.
        unsafe { ptx!("cp.async.mbarrier.arrive.noinc.shared::cta.b64 [{}];", in(reg32) barrier) }
    }

    /// Whether the phase with this `parity` has ended. If so, this counts as a [`wait`](Self::wait).
    /// The GPU may suspend the thread for a short time before it says no, so a loop around this call
    /// is as fast as `wait`, and can also look for a reason to give up.
    ///
    /// # Safety
    /// The phase after that one must not end before this thread has seen it.
    #[inline(always)]
    pub unsafe fn try_wait(&self, parity: u32) -> bool {
        let (barrier, mut done) = (shared_address(self), 0u32);
        // SAFETY: the instruction only reads the barrier, which is initialised.
        unsafe {
            ptx!(
                "{{ .reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [{}], {};",
                "selp.u32 {}, 1, 0, p; }}",
                in(reg32) barrier, in(reg32) parity, inout(reg32) done
            )
        }
        done != 0
    }

    /// As [`try_wait`](Self::try_wait), but it answers at once. It needs only sm_80.
    ///
    /// # Safety
    /// As for `try_wait`.
    #[inline(always)]
    pub unsafe fn test_wait(&self, parity: u32) -> bool {
        let (barrier, mut done) = (shared_address(self), 0u32);
        // SAFETY: the instruction only reads the barrier, which is initialised.
        unsafe {
            ptx!(
                "{{ .reg .pred p; mbarrier.test_wait.parity.shared::cta.b64 p, [{}], {};",
                "selp.u32 {}, 1, 0, p; }}",
                in(reg32) barrier, in(reg32) parity, inout(reg32) done
            )
        }
        done != 0
    }

    /// Waits for the end of the phase with this `parity`. On a new barrier, 1 passes at once.
    ///
    /// # Safety
    /// That phase must end, and the one after it must not before this thread has seen it.
    #[inline(always)]
    pub unsafe fn wait(&self, parity: u32) {
        let barrier = shared_address(self);
        // SAFETY: the caller guarantees that the phase ends. The braces keep the label private to
        // each inlined copy.
        #[allow(named_asm_labels)]
        unsafe {
            ptx!(
                "{{ .reg .pred done;",
                "again: mbarrier.try_wait.parity.shared::cta.b64 done, [{}], {};",
                "@!done bra again; }}",
                in(reg32) barrier, in(reg32) parity
            )
        }
    }
}
