//! One simulated thread, on a stack of its own.

use std::cell::{Cell, RefCell};
use std::io;

use corosensei::stack::DefaultStack;
use corosensei::{Coroutine, CoroutineResult, Yielder};
use ferrokern_abi::sim::{Site, Thread};

use crate::runtime::RUNTIME;
use crate::{Launch, Location};

/// Twice what a GPU allows a thread. Only the pages that it touches take memory.
const STACK_BYTES: usize = 1 << 20;

/// Why a thread hands control back before its end.
pub enum Pause {
    Barrier(Site),
    Warp(Gather),
    Panic(Location, String),
}

/// One lane's part in an exchange. The pointers lead into its stack, which is still while it waits.
#[derive(Clone, Copy)]
pub struct Gather {
    pub mask: u32,
    pub value: *const u8,
    pub size: usize,
    pub gathered: *mut u8,
    pub present: *mut u32,
}

thread_local! {
    /// Mapping a stack costs as much as running a thousand short threads, so they are kept.
    static STACKS: RefCell<Vec<DefaultStack>> = const { RefCell::new(Vec::new()) };
    static YIELDER: Cell<*const Yielder<bool, Pause>> = const { Cell::new(std::ptr::null()) };
}

pub struct Fiber(Coroutine<bool, Pause, ()>);

impl Fiber {
    /// # Safety
    /// The launch's arguments must suit its kernel, and outlive the fiber.
    pub unsafe fn new(launch: &Launch<'_>, thread: Thread) -> io::Result<Self> {
        let stack = match STACKS.with_borrow_mut(Vec::pop) {
            Some(stack) => stack,
            None => DefaultStack::new(STACK_BYTES)?,
        };
        let (entry, arguments, count) =
            (launch.entry, launch.arguments.as_ptr(), launch.arguments.len());
        Ok(Self(Coroutine::with_stack(stack, move |yielder, _| {
            YIELDER.set(yielder);
            // SAFETY: the caller's promise.
            unsafe { entry(&RUNTIME, &thread, arguments, count) }
        })))
    }

    /// Runs the thread to its next pause, or to its end. Without `proceed`, it unwinds instead.
    pub fn resume(mut self, proceed: bool) -> Option<(Self, Pause)> {
        match self.0.resume(proceed) {
            CoroutineResult::Yield(pause) => Some((self, pause)),
            CoroutineResult::Return(()) => {
                STACKS.with_borrow_mut(|stacks| stacks.push(self.0.into_stack()));
                None
            }
        }
    }

    /// Ends the thread. The kernel unwinds itself, since it may have its own panic runtime.
    pub fn abandon(mut self) {
        while let Some((fiber, _)) = self.resume(false) {
            self = fiber;
        }
    }
}

/// Pauses the running fiber, and says whether it should proceed.
///
/// # Safety
/// Only code that runs on a fiber may call this.
pub unsafe fn pause(reason: Pause) -> bool {
    let yielder = YIELDER.get();
    // SAFETY: each fiber sets `YIELDER` whenever it starts or resumes.
    let proceed = unsafe { (*yielder).suspend(reason) };
    YIELDER.set(yielder);
    proceed
}
