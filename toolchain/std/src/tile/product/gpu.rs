//! What a pipeline does only on a GPU: its markers for the link step, the barriers of GPUs that have no
//! `mbarrier`, and the way in which a block ends after a panic.

use core::arch::asm;
use core::panic::Location;

use ferrokern_abi::pipeline::{Form, SLOTS, WARPGROUP};

use super::barrier::has_ended;
use super::roles::{is_producer, thread};
use super::signals::{Slot, header};
use crate::ampere::copy;
use crate::hopper::{Barrier, shared_address, tma, wgmma};
use crate::platform::{self, FERROKERN_ARCH, FERROKERN_HAS_WGMMA};

// The link step's `pipeline` module replaces these.
unsafe extern "Rust" {
    /// Names the function in which a thread ends once it has reported a panic outside any closure.
    safe fn ferrokern_after_panic(leave: fn() -> !);
    safe fn ferrokern_closure_starts(place: &'static Location<'static>, once: bool);
    /// Whether there is a panic between the last start and here.
    safe fn ferrokern_closure_ends() -> bool;
    /// Whether this thread has come here from one, in which case no value of the closure's is valid.
    safe fn ferrokern_has_panicked() -> bool;
    /// Marks a wait. Before the first, all threads panic together, and none is left waiting.
    safe fn ferrokern_waits();
    /// Whether the kernel has a panic after a wait or in a closure. If not, no wait needs to look for one.
    safe fn ferrokern_can_panic() -> bool;
}

/// What the threads tell each other after a panic.
#[repr(C)]
pub struct Failure {
    /// Set by a warpgroup of consumers that has ended early.
    has_left: u32,
    /// Set by a producer that has ended early, once its copies have landed.
    is_closed: u32,
    /// For each stage, the parity of its last use that the producer has begun to fill.
    started: [u32; SLOTS],
}

#[inline(always)]
pub fn is_alone() -> bool {
    false
}

#[inline(always)]
pub fn form() -> Form {
    match FERROKERN_ARCH {
        _ if FERROKERN_HAS_WGMMA != 0 => Form::Hopper,
        80.. => Form::Ampere,
        _ => Form::Turing,
    }
}

/// The shuffle shows ptxas that all lanes have the same number, so what follows from it can be in
/// uniform registers.
#[inline(always)]
pub fn warp_in_block() -> usize {
    platform::shuffle(platform::Shuffle::Index, u32::MAX, thread() as u32 / 32, 0, 32).0 as usize
}

/// The caller's lane, in a register. ptxas would otherwise read the thread's number again at each use, and that
/// waits in one queue with all accesses to shared memory.
#[inline(always)]
pub fn kept_lane() -> u32 {
    let lane = thread() as u32 % 32;
    platform::shuffle(platform::Shuffle::Index, u32::MAX, lane, lane, 32).0
}

/// True in the same one lane at each call, which the whole warp must make on Hopper. Unless ptxas sees that
/// only one lane starts a reduction by TMA, it loops over the lanes, and waits for each.
#[inline(always)]
pub fn is_elected() -> bool {
    let is_elected: u32;
    // SAFETY: the instruction only picks a lane.
    unsafe {
        ptx!("{{ .reg .pred p; elect.sync _|p, 0xffffffff; selp.u32 {}, 1, 0, p; }}", out(reg32) is_elected)
    };
    is_elected != 0
}

/// Orders this thread's reads of global memory before the stores that TMA makes later.
#[inline(always)]
pub fn fence_global_reads() {
    // SAFETY: a fence only orders accesses.
    unsafe { ptx!("fence.proxy.async.global;") }
}

/// Lets the other warps of this scheduler run for a moment.
#[inline(always)]
pub fn give_way() {
    // SAFETY: the instruction only delays the thread.
    unsafe { ptx!("nanosleep.u32 0;") }
}

/// # Safety
/// The whole block must make this call, before the barrier that ends the set-up.
#[inline(always)]
pub unsafe fn start(_threads: usize) {
    ferrokern_after_panic(leave);
    // SAFETY: each word of the header is written by one thread, and is read only after the barrier.
    unsafe {
        let failure = &raw mut (*header()).failure;
        if thread() < SLOTS + 2 {
            // A wait for the parity 1 passes on a barrier that has never been used.
            failure.cast::<u32>().add(thread()).write(u32::from(thread() >= 2));
        }
    }
}

/// Waits for the end of a phase, and returns false if `flag` is set and the phase has still not ended.
///
/// # Safety
/// As for [`Barrier::wait`], unless the flag will be set. That must be a word of the header.
#[inline(always)]
unsafe fn wait_unless(barrier: &Barrier, parity: u32, flag: *const u32) -> bool {
    ferrokern_waits();
    // SAFETY: the caller guarantees the barrier and the flag.
    unsafe {
        if form() == Form::Hopper && !ferrokern_can_panic() {
            barrier.wait(parity);
            return true;
        }
        while !has_ended(barrier, parity) {
            if ferrokern_can_panic() && read(flag) != 0 {
                return has_ended(barrier, parity);
            }
            // Only Hopper suspends a thread that waits. A busy loop would slow the warps that compute.
            if form() != Form::Hopper {
                ptx!("nanosleep.u32 {};", in(reg32) if is_producer() { 128 } else { 20 });
            }
        }
    }
    true
}

/// On Hopper a closed ring no longer changes, so all warps of a warpgroup agree on whether the stage was
/// filled, as `wgmma` needs.
///
/// # Safety
/// The caller must be a consumer, and this use of the stage must be its next load.
#[inline(always)]
pub unsafe fn wait_until_filled(slot: Slot, parity: u32) {
    // SAFETY: the producer fills the stage or closes, and cannot refill it before this warp releases it.
    let is_filled =
        unsafe { wait_unless(slot.filled(), parity, &raw const (*header()).failure.is_closed) };
    if ferrokern_can_panic() && as_uniform(!is_filled) {
        leave_as_consumer();
    }
}

/// Shows ptxas that a consumer's lanes agree on whether to leave. It would otherwise take every loop around
/// that exit for divergent, and move each descriptor of `wgmma` to a uniform register as it is used.
#[inline(always)]
fn as_uniform(is_leaving: bool) -> bool {
    if form() != Form::Hopper {
        return is_leaving;
    }
    platform::ballot(u32::MAX, is_leaving) != 0
}

/// # Safety
/// The caller must be the producer, and must then start the copies for this use of the stage.
#[inline(always)]
pub unsafe fn wait_until_free(slot: Slot, parity: u32) {
    // SAFETY: the consumers release the stage or leave, and cannot use it again before it is filled.
    unsafe {
        let failure = &raw mut (*header()).failure;
        if !wait_unless(slot.released(), parity ^ 1, &raw const (*failure).has_left) {
            leave_as_producer();
        }
        if form() == Form::Hopper && ferrokern_can_panic() {
            (&raw mut (*failure).started).cast::<u32>().add(slot.0 as usize).write(parity);
        }
    }
}

/// After a panic it may return early. The caller then computes with stale numbers until it leaves too.
///
/// # Safety
/// The caller's warp must have arrived in this phase.
#[inline(always)]
pub unsafe fn wait_for_consumers(barrier: &Barrier, parity: u32) {
    // SAFETY: every other warp arrives or leaves, and the next phase needs this warp.
    unsafe { wait_unless(barrier, parity, &raw const (*header()).failure.has_left) };
}

/// Runs a consumer's `work`, and ends its whole warpgroup if any thread has panicked in it.
#[inline(always)]
#[track_caller]
pub fn guard(once: bool, work: impl FnOnce()) {
    ferrokern_closure_starts(Location::caller(), once);
    work();
    if ferrokern_closure_ends() && as_uniform(is_any_leaving(ferrokern_has_panicked())) {
        end_consumer();
    }
}

/// Before Hopper, a warp may find the rings closed where the others of its warpgroup did not.
#[inline(always)]
pub fn finish_consuming() {
    if form() != Form::Hopper && ferrokern_can_panic() {
        is_any_leaving(false);
    }
}

/// The block must outlast its copies, for which consumers that have left do not wait.
#[inline(always)]
pub fn finish_producing() {
    if ferrokern_can_panic() {
        let_copies_land();
    }
}

#[inline(always)]
fn let_copies_land() {
    match form() {
        Form::Turing => {}
        Form::Ampere => {
            copy::commit();
            copy::wait::<0>();
        }
        Form::Hopper => {
            for slot in 0..crate::platform::hide_counter(SLOTS) {
                platform::keep_rolled();
                // SAFETY: the producer has started all copies of that phase, and starts no later one.
                unsafe {
                    let started = (&raw const (*header()).failure.started).cast::<u32>();
                    Slot(slot as u32).filled().wait(started.add(slot).read());
                }
            }
        }
    }
}

/// Waits for the caller's warpgroup, whose warps may come from different places.
#[inline(always)]
fn is_any_leaving(is_leaving: bool) -> bool {
    let (id, any): (_, u32);
    id = (thread() / WARPGROUP) as u32;
    // SAFETY: only this warpgroup uses the barrier. Its warps pass the same closures, so their arrivals pair
    // up. A warp that leaves early arrives once more, which pairs with the others' next arrival: at a closure's
    // end, as they leave, or as they finish. All then see that one is leaving, and none arrives again.
    unsafe {
        asm!(
            "{{ .reg .pred p; setp.ne.u32 p, {}, 0; barrier.red.or.pred p, {}, {}, p; selp.u32 {}, 1, 0, p; }}",
            in(reg32) u32::from(is_leaving), in(reg32) id, const WARPGROUP, out(reg32) any,
            options(nostack),
        );
    }
    any != 0
}

#[inline(always)]
fn leave() -> ! {
    if thread() < WARPGROUP { leave_as_producer() } else { leave_as_consumer() }
}

#[inline(always)]
fn leave_as_producer() -> ! {
    let_copies_land();
    // SAFETY: the flag is a word of the header.
    unsafe { write(&raw const (*header()).failure.is_closed, 1) };
    platform::exit()
}

#[inline(always)]
fn leave_as_consumer() -> ! {
    // Another warp of this warpgroup may be waiting for this one in a reduction.
    // SAFETY: the flag is a word of the header.
    unsafe { write(&raw const (*header()).failure.has_left, 1) };
    is_any_leaving(true);
    end_consumer()
}

#[inline(always)]
fn end_consumer() -> ! {
    if form() == Form::Hopper {
        // SAFETY: the whole warpgroup is leaving, and each warp's lanes are together.
        unsafe { wgmma::wait::<0>() };
    }
    // SAFETY: the flag is a word of the header.
    unsafe { write(&raw const (*header()).failure.has_left, 1) };
    if form() == Form::Hopper {
        tma::wait_for_reads::<0>();
    }
    platform::exit()
}

/// # Safety
/// `word` must be in shared memory.
#[inline(always)]
pub unsafe fn read(word: *const u32) -> u32 {
    let value;
    // SAFETY: the caller guarantees the word, and the access is atomic.
    unsafe {
        ptx!("ld.acquire.cta.shared.u32 {}, [{}];", out(reg32) value, in(reg32) shared_address(word))
    };
    value
}

/// # Safety
/// `word` must be in shared memory.
#[inline(always)]
pub unsafe fn write(word: *const u32, value: u32) {
    // SAFETY: the caller guarantees the word, and the access is atomic.
    unsafe {
        ptx!("st.release.cta.shared.u32 [{}], {};", in(reg32) shared_address(word), in(reg32) value)
    }
}

/// # Safety
/// `word` must be in shared memory.
#[inline(always)]
pub unsafe fn add(word: *const u32, value: u32) {
    // SAFETY: the caller guarantees the word, and the access is atomic.
    unsafe {
        ptx!("red.release.cta.shared.add.u32 [{}], {};", in(reg32) shared_address(word), in(reg32) value)
    }
}
