//! A pipeline on the CPU. The simulator ends a whole launch at a panic, so no wait needs to look for one.

use core::cell::Cell;
use core::sync::atomic::{AtomicU32, Ordering};

use ferrokern_abi::pipeline::Form;

use super::barrier::has_ended;
use super::roles::thread;
use super::signals::Slot;
use crate::hopper::Barrier;
use crate::platform;
use crate::tile::threads::WARP;

std::thread_local! {
    /// The form of the launch that this operating-system thread is running.
    pub static FORM: Cell<Form> = const { Cell::new(Form::Turing) };
}

pub struct Failure;

/// Whether one thread stands for the whole block, and plays both roles.
#[inline]
pub fn is_alone() -> bool {
    platform::block_dim().x == 1
}

#[inline]
pub fn form() -> Form {
    FORM.get()
}

pub fn warp_in_block() -> usize {
    thread() / WARP
}

#[inline(never)]
pub fn call_in_one_copy(body: impl FnOnce()) {
    body();
}

pub fn kept_lane() -> u32 {
    (thread() % WARP) as u32
}

pub fn is_elected() -> bool {
    kept_lane() == 0
}

pub fn fence_global_reads() {}

pub fn give_way() {}

/// # Safety
/// None is needed on the CPU.
pub unsafe fn start(threads: usize) {
    let block = platform::block_dim();
    assert!(
        block.x as usize == threads && block.volume() == threads as u64,
        "this kernel needs a block of {threads} threads along x, or of 1"
    );
}

/// # Safety
/// `word` must be in shared memory.
pub unsafe fn read(word: *const u32) -> u32 {
    // SAFETY: the caller guarantees the word, to which all accesses are atomic.
    unsafe { AtomicU32::from_ptr(word.cast_mut()) }.load(Ordering::Acquire)
}

/// # Safety
/// As for [`read`].
pub unsafe fn write(word: *const u32, value: u32) {
    // SAFETY: the caller guarantees the word, to which all accesses are atomic.
    unsafe { AtomicU32::from_ptr(word.cast_mut()) }.store(value, Ordering::Release);
}

/// # Safety
/// As for [`read`].
pub unsafe fn add(word: *const u32, value: u32) {
    // SAFETY: the caller guarantees the word, to which all accesses are atomic.
    unsafe { AtomicU32::from_ptr(word.cast_mut()) }.fetch_add(value, Ordering::Release);
}

/// # Safety
/// As for [`Barrier::wait`].
#[track_caller]
unsafe fn wait(barrier: &Barrier, parity: u32) {
    // SAFETY: the caller guarantees that the phase ends, and that this thread misses none.
    unsafe {
        if form() == Form::Hopper {
            return barrier.wait(parity);
        }
        while !has_ended(barrier, parity) {
            platform::spin();
        }
    }
}

/// # Safety
/// The caller must be a consumer, and this use of the stage must be its next load.
#[track_caller]
pub unsafe fn wait_until_filled(slot: Slot, parity: u32) {
    // SAFETY: the producer fills the stage, and cannot refill it before this warp releases it.
    unsafe { wait(slot.filled(), parity) }
}

/// # Safety
/// The caller must be the producer, and must then start the copies for this use of the stage.
#[track_caller]
pub unsafe fn wait_until_free(slot: Slot, parity: u32) {
    // SAFETY: the consumers release the stage, and cannot use it again before it is filled.
    unsafe { wait(slot.released(), parity ^ 1) }
}

/// # Safety
/// The caller's warp must have arrived in this phase.
pub unsafe fn wait_for_consumers(barrier: &Barrier, parity: u32) {
    // SAFETY: every other warp arrives, and the next phase needs this warp.
    unsafe { wait(barrier, parity) }
}

#[inline(always)]
pub fn guard(_once: bool, work: impl FnOnce()) {
    work();
}

pub fn finish_consuming() {}

pub fn finish_producing() {}
