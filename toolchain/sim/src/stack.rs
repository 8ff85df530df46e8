//! The stacks of simulated threads.
//!
//! A stack and its guard pages are two memory mappings, and Linux allows a process 65,530 by
//! default (`vm.max_map_count`). So only a limited number of simulated threads get a private stack.
//! The rest take turns on their system thread's one shared stack, and their frames are copied to
//! the heap while they are paused.

use std::cell::Cell;
use std::io;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};

use corosensei::stack::StackPointer;
use ferrokern_abi::sim::STACK_BYTES;

const PAGE_BYTES: usize = 4096;
/// More than the 32 KiB that the device library probes ahead before it takes a lock.
const GUARD_BYTES: usize = 9 * PAGE_BYTES;

/// The stack of a thread whose kernel uses tiles. There a tile in registers takes its whole size, which
/// with its indices is up to 2 MiB, and each operation on it may make a copy.
const LARGE_STACK_BYTES: usize = 32 * STACK_BYTES;

/// How many more private stacks this process may map. Together they take a quarter of the limit.
static BUDGET: AtomicUsize = AtomicUsize::new(8192);

/// The address of a stack, which [`Stacks`] owns.
#[derive(Clone, Copy, PartialEq)]
pub struct Stack {
    top: StackPointer,
    bytes: usize,
}

impl Stack {
    fn map(bytes: usize) -> io::Result<Self> {
        let flags = libc::MAP_ANONYMOUS | libc::MAP_PRIVATE | libc::MAP_STACK;
        let all = GUARD_BYTES + bytes;
        // SAFETY: this makes a new mapping, and changes or removes only that.
        unsafe {
            let start = libc::mmap(std::ptr::null_mut(), all, libc::PROT_NONE, flags, -1, 0);
            if start == libc::MAP_FAILED {
                return Err(io::Error::last_os_error());
            }
            let stack = Self::ending_after(start.expose_provenance() + all, bytes);
            let access = libc::PROT_READ | libc::PROT_WRITE;
            if libc::mprotect(start.byte_add(GUARD_BYTES), bytes, access) != 0 {
                let error = io::Error::last_os_error();
                stack.unmap();
                return Err(error);
            }
            if bytes > STACK_BYTES {
                // With huge pages, each thread would take 2 MiB at once. Linux may have none to turn off.
                libc::madvise(start, all, libc::MADV_NOHUGEPAGE);
            }
            Ok(stack)
        }
    }

    /// # Safety
    /// Nothing may use the stack any more.
    unsafe fn unmap(self) {
        let start = std::ptr::with_exposed_provenance_mut(self.guard().start);
        // SAFETY: this is the range that `map` made, and the caller guarantees that it is unused.
        unsafe { libc::munmap(start, GUARD_BYTES + self.bytes) };
    }

    /// The stack of this size whose highest page contains `address`.
    pub fn ending_after(address: usize, bytes: usize) -> Self {
        let top = address.next_multiple_of(PAGE_BYTES);
        Self { top: StackPointer::new(top).expect("nothing is mapped at zero"), bytes }
    }

    pub fn usable(self) -> Range<usize> {
        self.top.get() - self.bytes..self.top.get()
    }

    pub fn guard(self) -> Range<usize> {
        self.usable().start - GUARD_BYTES..self.usable().start
    }
}

// SAFETY: the stack is aligned to a page, and has a guard below it.
unsafe impl corosensei::stack::Stack for Stack {
    fn base(&self) -> StackPointer {
        self.top
    }

    fn limit(&self) -> StackPointer {
        StackPointer::new(self.guard().start).expect("nothing is mapped at zero")
    }
}

/// The stacks of one size that a system thread has.
#[derive(Default)]
pub struct Stacks {
    free: Vec<Stack>,
    shared: Option<Stack>,
    are_large: bool,
}

thread_local! {
    /// Mapping a stack costs as much as running a thousand short threads, so stacks are cached
    /// between launches.
    static CACHE: [Cell<Stacks>; 2] = Default::default();
}

impl Stacks {
    /// Takes the stacks of this size that earlier launches on this thread have cached.
    pub fn kept(are_large: bool) -> Self {
        let mut stacks = CACHE.with(|cache| cache[usize::from(are_large)].take());
        stacks.are_large = are_large;
        stacks
    }

    pub fn keep(self) {
        CACHE.with(|cache| cache[usize::from(self.are_large)].set(self));
    }

    /// Returns a private stack if the budget allows one, and otherwise the shared stack.
    #[inline]
    pub fn take(&mut self) -> io::Result<Stack> {
        self.free.pop().map_or_else(|| self.take_new(), Ok)
    }

    fn take_new(&mut self) -> io::Result<Stack> {
        let bytes = if self.are_large { LARGE_STACK_BYTES } else { STACK_BYTES };
        let spend = |left: usize| left.checked_sub(1);
        if BUDGET.try_update(Ordering::Relaxed, Ordering::Relaxed, spend).is_ok() {
            return Stack::map(bytes).inspect_err(|_| _ = BUDGET.fetch_add(1, Ordering::Relaxed));
        }
        match self.shared {
            Some(stack) => Ok(stack),
            None => Ok(*self.shared.insert(Stack::map(bytes)?)),
        }
    }

    pub fn is_shared(&self, stack: Stack) -> bool {
        self.shared == Some(stack)
    }

    #[inline]
    pub fn give_back(&mut self, stack: Stack) {
        if !self.is_shared(stack) {
            self.free.push(stack);
        }
    }
}

impl Drop for Stacks {
    fn drop(&mut self) {
        if !self.free.is_empty() {
            BUDGET.fetch_add(self.free.len(), Ordering::Relaxed);
        }
        for stack in self.free.drain(..).chain(self.shared) {
            // SAFETY: a launch ends all of its threads before it lets go of its stacks.
            unsafe { stack.unmap() };
        }
    }
}
