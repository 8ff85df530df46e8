//! The kernel's side of a [`Library`]: the shared library that `cpu` and `sim` load.
//!
//! The simulator may pause or discard a thread at any instruction of this library. So whatever takes
//! a lock, which is allocating and printing, runs [`uninterrupted`].

use core::alloc::{GlobalAlloc, Layout};
use core::cell::{Cell, RefCell};
use core::mem::{self, MaybeUninit};
use core::ptr;
use core::sync::atomic::{AtomicPtr, Ordering, compiler_fence};
use std::alloc::System;
use std::boxed::Box;
use std::vec::Vec;
use std::{panic, thread};

use ferrokern_abi::sim::{Library, Printer, Runtime, Site};
use ferrokern_abi::trace::Action;

use super::shared_statics;
use super::traced::{report, trace_to};
use crate::ampere::PENDING_COPIES;
use crate::platform::{RUNNING, site};

const UNKNOWN_SITE: Site = Site { file: "".as_ptr(), file_len: 0, line: 0, column: 0 };

std::thread_local! {
    static HOLDS_LOCK: Cell<bool> = const { Cell::new(false) };
}

#[unsafe(no_mangle)]
extern "C" fn ferrokern_library() -> Library {
    // The hook does not return. After it, `std` would abort for a panic that may not unwind, such as
    // a failed precondition of `get_unchecked`.
    panic::set_hook(Box::new(|info| {
        let site = info.location().map_or(UNKNOWN_SITE, site);
        end_thread(&site, info.payload_as_str().unwrap_or_default());
    }));
    std::alloc::set_alloc_error_hook(|layout| {
        let message = std::format!("memory allocation of {} bytes failed", layout.size());
        end_thread(&UNKNOWN_SITE, &message);
    });
    Library { statics: shared_statics(), preempt, recover, print_to, trace_to }
}

/// Runs `body`. The panic hook does the reporting.
#[inline(always)]
pub fn report_panics(_: &Runtime, body: &mut impl FnMut()) {
    body();
}

/// Reports a panic, after which the simulator discards the thread. It returns outside a launch.
fn end_thread(site: &Site, message: &str) {
    if let Some(running) = RUNNING.get() {
        // SAFETY: the simulator is running this thread, and both strings outlive the call.
        unsafe { (running.runtime.panicked)(site, message.as_ptr(), message.len()) }
    }
}

/// The builder links this in the place of C's `abort`. `std` calls it without the hook when a
/// panic's message panics in turn.
#[unsafe(no_mangle)]
extern "C" fn __wrap_abort() -> ! {
    unsafe extern "C" {
        safe fn __real_abort() -> !;
    }
    end_thread(&UNKNOWN_SITE, "it aborted; standard error has the reason");
    __real_abort()
}

/// Treats the thread's local variables like its registers: their bytes are set aside and put back.
/// They may be half written, so nothing here looks at them.
unsafe extern "C" fn preempt(pause: unsafe extern "C" fn()) -> bool {
    if HOLDS_LOCK.get() || thread::panicking() {
        return false;
    }
    let (running, copies) = (RUNNING.with(bytes_of), PENDING_COPIES.with(bytes_of));
    // SAFETY: both are cells of this system thread. The only code that can have borrowed them is the
    // interrupted thread, which finds them as it left them.
    unsafe {
        let saved = (running.read(), copies.replace(MaybeUninit::new(RefCell::default())));
        pause();
        running.write(saved.0);
        copies.write(saved.1);
    }
    true
}

fn bytes_of<T>(cell: &T) -> *mut MaybeUninit<T> {
    ptr::from_ref(cell).cast_mut().cast()
}

unsafe extern "C" fn recover() {
    RUNNING.set(None);
    HOLDS_LOCK.set(false);
    // SAFETY: the thread that may have borrowed this cell is gone. The old value may be half
    // written, so it is not dropped.
    unsafe { PENDING_COPIES.with(bytes_of).write(MaybeUninit::new(RefCell::default())) };
    // `std` believes that the hook is still running, and would abort at the next panic. In that state
    // it does not count a resumed panic, but catching one ends the panic that it did count.
    if thread::panicking() {
        let _ = panic::catch_unwind(|| panic::resume_unwind(Box::new(())));
    }
}

/// Runs `action` without being preempted, and without overflowing the stack in the middle of it.
#[inline(always)]
pub(super) fn uninterrupted<T>(action: impl FnOnce() -> T) -> T {
    // SAFETY: it only reads. The guard below a simulated thread's stack is larger than this offset,
    // so with less stack left, the overflow happens here.
    unsafe { core::arch::asm!("cmp byte ptr [rsp - 32768], 0", options(nostack)) };
    HOLDS_LOCK.with(|holds_lock| {
        let outer = holds_lock.replace(true);
        compiler_fence(Ordering::SeqCst);
        let result = action();
        compiler_fence(Ordering::SeqCst);
        holds_lock.set(outer);
        result
    })
}

/// The host's [`Printer`], or null before it has given one.
static PRINTER: AtomicPtr<()> = AtomicPtr::new(ptr::null_mut());

extern "C" fn print_to(printer: Printer) {
    PRINTER.store(printer as *mut (), Ordering::Release);
}

/// What one `print!` tells the host.
pub struct Message(Vec<u8>);

impl Message {
    pub fn new() -> Self {
        Self(Vec::new())
    }

    pub fn put(&mut self, bytes: &[u8]) {
        self.0.extend_from_slice(bytes);
    }

    pub fn send(&mut self) {
        // SAFETY: the pointer is null, or else `print_to` has made it from a `Printer`.
        let printer: Option<Printer> = unsafe { mem::transmute(PRINTER.load(Ordering::Acquire)) };
        if let Some(printer) = printer {
            // SAFETY: the pointer and the length are those of one vector.
            uninterrupted(|| unsafe { printer(self.0.as_ptr(), self.0.len()) });
        }
    }
}

struct Heap;

#[global_allocator]
static HEAP: Heap = Heap;

// SAFETY: each method passes its arguments on to the system's allocator.
unsafe impl GlobalAlloc for Heap {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller guarantees that the size is not zero.
        uninterrupted(|| unsafe { System.alloc(layout) })
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller guarantees that the size is not zero.
        uninterrupted(|| unsafe { System.alloc_zeroed(layout) })
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        report(Action::Free, block, layout.size());
        // SAFETY: the block came from `System` with this layout, and the caller vouches for the size.
        uninterrupted(|| unsafe { System.realloc(block, layout, size) })
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        report(Action::Free, block, layout.size());
        // SAFETY: the block came from `System`, with this layout.
        uninterrupted(|| unsafe { System.dealloc(block, layout) });
    }
}
