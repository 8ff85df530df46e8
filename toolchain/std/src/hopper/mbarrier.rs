use core::cell::UnsafeCell;
use core::mem::MaybeUninit;

use super::shared_address;

/// Tests a phase once, by the instruction `$name`, which the architecture `$arch` has introduced.
#[cfg(target_os = "cuda")]
macro_rules! poll {
    ($name:literal, $arch:literal, $barrier:expr, $parity:expr) => {{
        let done: u32;
        ptx!(
            concat!("{{ .reg .pred p; mbarrier.", $name, ".parity.shared::cta.b64 p, [{}], {};"),
            "selp.u32 {}, 1, 0, p; }}",
            in(reg32) $barrier, in(reg32) $parity, out(reg32) done
        );
        done != 0
    }};
}

#[cfg(not(target_os = "cuda"))]
macro_rules! poll {
    ($name:literal, $arch:literal, $barrier:expr, $parity:expr) => {{
        use ferrokern_abi::hopper::Instruction::Wait;
        crate::platform::require_arch($arch);
        let wait = Wait { barrier: $barrier, parity: $parity, may_fail: true };
        crate::platform::execute(wait, core::ptr::null_mut())
    }};
}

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
    #[cfg_attr(not(target_os = "cuda"), track_caller)]
    pub unsafe fn init(&self, arrivals: u32) {
        let barrier = shared_address(self);
        // SAFETY: the caller guarantees that no other thread uses the barrier yet.
        unsafe {
            instruction!(
                Init { barrier, arrivals } =>
                "mbarrier.init.shared::cta.b64 [{}], {};", in(reg32) barrier, in(reg32) arrivals
            )
        }
    }

    /// Makes this thread's [`init`](Self::init) calls visible to the cluster and to TMA.
    #[inline(always)]
    #[cfg_attr(not(target_os = "cuda"), track_caller)]
    pub fn publish() {
        // SAFETY: fences only order accesses.
        unsafe {
            instruction!(
                Fence => "fence.mbarrier_init.release.cluster;", "fence.proxy.async.shared::cta;"
            )
        }
    }

    /// Arrives once, if `condition` holds. Unlike an `if`, this keeps the warp converged.
    ///
    /// # Safety
    /// The phase must still lack an arrival.
    #[inline(always)]
    #[cfg_attr(not(target_os = "cuda"), track_caller)]
    pub unsafe fn arrive_if(&self, condition: bool) {
        let barrier = shared_address(self);
        // SAFETY: the caller guarantees that the phase still lacks an arrival.
        unsafe {
            instruction!(
                if condition { Arrive { barrier, bytes: 0 } } else { return } =>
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
    #[cfg_attr(not(target_os = "cuda"), track_caller)]
    pub unsafe fn arrive_in_block_if(&self, rank: u32, condition: bool) {
        let barrier = shared_address(self);
        // SAFETY: the caller guarantees that the other block is running, and awaits an arrival.
        unsafe {
            instruction!(
                if condition { ArriveInBlock { barrier, block: rank } } else { return } =>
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
    #[cfg_attr(not(target_os = "cuda"), track_caller)]
    pub unsafe fn arrive_expecting(&self, bytes: u32) {
        let barrier = shared_address(self);
        // SAFETY: the caller guarantees that the phase lacks an arrival, and that the bytes come.
        unsafe {
            instruction!(
                Arrive { barrier, bytes } =>
                "mbarrier.arrive.expect_tx.shared::cta.b64 _, [{}], {};",
                in(reg32) barrier, in(reg32) bytes
            )
        }
    }

    /// Arrives once, when all [`cp.async` copies](crate::ampere::copy) that this thread has started
    /// are done. A thread that has waited for the phase then sees their bytes, but this thread's other
    /// writes need an ordinary arrival. It needs only sm_80.
    ///
    /// # Safety
    /// The phase must still lack an arrival. Nothing may use the copies' targets until it ends.
    #[inline(always)]
    #[cfg_attr(not(target_os = "cuda"), track_caller)]
    pub unsafe fn arrive_after_copies(&self) {
        // SAFETY: the caller guarantees that the phase still lacks an arrival.
        unsafe { crate::ampere::arrive_after_copies(shared_address(self)) }
    }

    /// Whether the phase with this `parity` has ended. If so, this counts as a [`wait`](Self::wait).
    /// The GPU may suspend the thread for a short time before it says no, so a loop around this call
    /// is as fast as `wait`, and can also look for a reason to give up.
    ///
    /// # Safety
    /// The phase after that one must not end before this thread has seen it.
    #[inline(always)]
    #[cfg_attr(not(target_os = "cuda"), track_caller)]
    pub unsafe fn try_wait(&self, parity: u32) -> bool {
        // SAFETY: the instruction only reads the barrier, which is initialised.
        unsafe { poll!("try_wait", 90, shared_address(self), parity) }
    }

    /// As [`try_wait`](Self::try_wait), but it answers at once. It needs only sm_80.
    ///
    /// # Safety
    /// As for `try_wait`.
    #[inline(always)]
    #[cfg_attr(not(target_os = "cuda"), track_caller)]
    pub unsafe fn test_wait(&self, parity: u32) -> bool {
        // SAFETY: the instruction only reads the barrier, which is initialised.
        unsafe { poll!("test_wait", 80, shared_address(self), parity) }
    }

    /// Waits for the end of the phase with this `parity`. On a new barrier, 1 passes at once.
    ///
    /// # Safety
    /// That phase must end, and the one after it must not before this thread has seen it.
    #[inline(always)]
    #[cfg_attr(not(target_os = "cuda"), track_caller)]
    pub unsafe fn wait(&self, parity: u32) {
        let barrier = shared_address(self);
        // SAFETY: the caller guarantees that the phase ends. The braces keep the label private to
        // each inlined copy.
        #[allow(named_asm_labels)]
        unsafe {
            instruction!(
                Wait { barrier, parity, may_fail: false } =>
                "{{ .reg .pred done;",
                "again: mbarrier.try_wait.parity.shared::cta.b64 done, [{}], {};",
                "@!done bra again; }}",
                in(reg32) barrier, in(reg32) parity
            )
        }
    }
}
