//! The primitives as calls to the simulator.

mod arithmetic;
mod atomics;
mod hints;
mod memory;
mod threads;
mod tiles;

use core::cell::Cell;
use core::panic::Location;
use std::boxed::Box;

pub use arithmetic::*;
pub use atomics::*;
use ferrokern_abi::hopper::{Instruction, Request};
use ferrokern_abi::sim::{Runtime, Site, Thread};
pub use hints::*;
pub use memory::*;
pub use threads::*;
pub use tiles::*;

use crate::ampere::PENDING_COPIES;

#[derive(Clone, Copy)]
pub struct Running {
    pub runtime: &'static Runtime,
    pub thread: Thread,
    /// The pages of shared memory that its tiles take.
    pub tile_pages: u128,
}

std::thread_local! {
    /// The simulated thread that this operating-system thread is running now.
    pub static RUNNING: Cell<Option<Running>> = const { Cell::new(None) };
}

/// The panic payload that unwinds a thread when another thread has made the launch fail.
pub struct Abandoned;

#[inline]
fn running() -> Running {
    RUNNING.get().expect("this function works only inside a kernel that was launched")
}

/// Calls a function of the simulator that may run other threads, and then restores this thread's
/// state.
fn wait(call: impl FnOnce(&Runtime) -> bool) {
    let this = running();
    let copies = PENDING_COPIES.take();
    let proceed = call(this.runtime);
    RUNNING.set(Some(this));
    PENDING_COPIES.set(copies);
    if !proceed {
        std::panic::resume_unwind(Box::new(Abandoned));
    }
}

pub fn site(location: &Location<'_>) -> Site {
    let file = location.file();
    Site {
        file: file.as_ptr(),
        file_len: file.len(),
        line: location.line(),
        column: location.column(),
    }
}

/// The number of the architecture that is simulated, such as 90.
#[inline]
pub fn arch() -> u32 {
    running().thread.arch
}

/// Panics unless the simulated architecture is at least number `first`.
#[track_caller]
pub fn require_arch(first: u32) {
    let arch = arch();
    assert!(arch >= first, "this instruction needs sm_{first}, and the simulated GPU is sm_{arch}");
}

/// Has the simulator run one of Hopper's instructions. Returns false if it is a wait that has failed.
///
/// # Safety
/// `sums` must point at the instruction's accumulators if it has any, and its pointers must be valid.
#[inline]
#[track_caller]
pub unsafe fn execute(instruction: Instruction, sums: *mut u32) -> bool {
    #[cfg(ferrokern_loaded)]
    crate::entry::traced::report_instruction();
    // SAFETY: the caller guarantees the pointers.
    unsafe { request(instruction, sums) }
}

/// The part of [`execute`] that need not be compiled with each kernel.
#[inline(never)]
#[track_caller]
unsafe fn request(instruction: Instruction, sums: *mut u32) -> bool {
    require_arch(instruction.first_arch());
    let mut request = Request { instruction, site: site(Location::caller()), has_failed: false };
    // SAFETY: the simulator is running this thread, and the caller guarantees the pointers.
    wait(|runtime| unsafe { (runtime.hopper)(&mut request, sums) });
    !request.has_failed
}
