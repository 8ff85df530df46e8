//! One simulated thread, which can pause in the middle of its kernel.

use std::cell::Cell;
use std::mem::MaybeUninit;
use std::{io, ptr};

use corosensei::{Coroutine, CoroutineResult, Yielder};
use ferrokern_abi::sim::{Site, Thread};

use crate::Launch;
use crate::hopper::Call;
use crate::runtime::RUNTIME;
use crate::stack::{Stack, Stacks};

/// Why a thread returns control to the scheduler before it has ended.
#[derive(Clone, Copy)]
pub enum Pause {
    Barrier(Site),
    Warp(Gather),
    /// It has come to one of Hopper's instructions, which has yet to run.
    Hopper(Call),
    /// That instruction makes it wait.
    Held,
    /// That instruction is done, and it can go on at any time.
    Released,
    /// A timer has interrupted it, and it can go on at any time.
    Preempted,
    /// It polls an atomic that has not changed, and can go on at any time.
    Spinning,
    /// It has panicked at this site, with this message. The message stays readable until the next
    /// thread runs.
    Panic(Site, *const [u8]),
    StackOverflow,
}

/// One lane's part in a warp exchange. The pointers point into the lane's stack frames, which do
/// not change while it waits.
#[derive(Clone, Copy)]
pub struct Gather {
    pub mask: u32,
    pub value: *const u8,
    pub size: usize,
    pub gathered: *mut u8,
    pub present: *mut u32,
}

struct Current {
    /// The yielder of the fiber that ran last. It lies in the highest page of that fiber's stack.
    yielder: Cell<*const Yielder<bool, Pause>>,
    /// The size of that stack, which all fibers of a launch share.
    stack_bytes: Cell<usize>,
    /// An address in the frame from which that fiber paused.
    paused_at: Cell<usize>,
}

thread_local! {
    static CURRENT: Current =
        const { Current { yielder: Cell::new(ptr::null()), stack_bytes: Cell::new(0), paused_at: Cell::new(0) } };
}

pub struct Fiber {
    coroutine: Coroutine<bool, Pause, (), Stack>,
    stack: Stack,
    /// A copy of the fiber's frames from the shared stack. It is empty if the fiber has a private
    /// stack.
    frames: Vec<MaybeUninit<u8>>,
}

impl Fiber {
    /// # Safety
    /// The launch's arguments must match its kernel's parameters, and outlive the fiber. The fiber
    /// must be resumed before any other is made or resumed.
    #[inline]
    pub unsafe fn new(
        launch: &Launch<'_>,
        thread: Thread,
        stacks: &mut Stacks,
    ) -> io::Result<Self> {
        let stack = stacks.take()?;
        CURRENT.with(|current| current.stack_bytes.set(stack.usable().len()));
        let entry = launch.entry;
        let (arguments, count) = (launch.arguments.as_ptr(), launch.arguments.len());
        let coroutine = Coroutine::with_stack(stack, move |yielder, _| {
            CURRENT.with(|current| current.yielder.set(yielder));
            // SAFETY: the caller guarantees that the arguments suit the kernel.
            unsafe { entry(&RUNTIME, &thread, arguments, count) }
        });
        Ok(Self { coroutine, stack, frames: Vec::new() })
    }

    /// Runs the thread to its next pause, or to its end. If `proceed` is false, the thread unwinds
    /// instead.
    #[inline]
    pub fn resume(&mut self, proceed: bool, stacks: &mut Stacks) -> Option<Pause> {
        if !self.frames.is_empty() {
            self.restore_frames();
        }
        match self.coroutine.resume(proceed) {
            CoroutineResult::Yield(pause) if stacks.is_shared(self.stack) => {
                Some(self.save_frames(pause))
            }
            CoroutineResult::Yield(pause) => Some(pause),
            CoroutineResult::Return(()) => {
                stacks.give_back(self.stack);
                None
            }
        }
    }

    /// Copies the frames off the shared stack, and redirects the pointers in `pause` to the copy.
    fn save_frames(&mut self, pause: Pause) -> Pause {
        /// An upper bound on the stack that the context switch uses below the frame of [`pause`],
        /// in optimised and unoptimised builds.
        const SWITCH_BYTES: usize = 1024;
        let usable = self.stack.usable();
        let lowest = CURRENT.with(|current| current.paused_at.get()) - SWITCH_BYTES;
        let live = lowest.max(usable.start)..usable.end;
        self.frames.clear();
        // SAFETY: the range is within the stack, on which nothing runs now.
        self.frames.extend_from_slice(unsafe {
            std::slice::from_raw_parts(ptr::with_exposed_provenance(live.start), live.len())
        });
        let copy = self.frames.as_mut_ptr().cast::<u8>();
        let moved = |pointer: *const u8| match live.contains(&pointer.addr()) {
            true => copy.wrapping_add(pointer.addr() - live.start),
            false => pointer.cast_mut(),
        };
        match pause {
            Pause::Warp(gather) => Pause::Warp(Gather {
                value: moved(gather.value),
                gathered: moved(gather.gathered),
                present: moved(gather.present.cast()).cast(),
                ..gather
            }),
            Pause::Hopper(Call { request, sums }) => Pause::Hopper(Call {
                request: moved(request.cast()).cast(),
                sums: moved(sums.cast()).cast(),
            }),
            _ => pause,
        }
    }

    fn restore_frames(&self) {
        let start = ptr::with_exposed_provenance_mut(self.stack.usable().end - self.frames.len());
        // SAFETY: the frames were copied from this range, and every other fiber on this stack has
        // saved its own.
        unsafe { self.frames.as_ptr().copy_to_nonoverlapping(start, self.frames.len()) };
    }

    /// Ends the thread. The kernel unwinds itself, since it may have its own panic runtime.
    pub fn unwind(mut self, stacks: &mut Stacks) {
        while self.resume(false, stacks).is_some() {}
    }

    /// Ends the thread at once, without running its destructors.
    ///
    /// # Safety
    /// Nothing that is still in use may point into its stack.
    pub unsafe fn discard(mut self, stacks: &mut Stacks) {
        // SAFETY: the caller guarantees that nothing refers to the frames.
        unsafe { self.coroutine.force_reset() };
        stacks.give_back(self.stack);
    }
}

/// Pauses the running fiber. When it is resumed, returns whether it should proceed and not unwind.
///
/// # Safety
/// Only code that runs on a fiber may call this.
#[inline]
pub unsafe fn pause(reason: Pause) -> bool {
    // SAFETY: the variable has no destructor, and a fiber never moves to another system thread.
    let current = unsafe { &*CURRENT.with(ptr::from_ref) };
    let yielder = current.yielder.get();
    let in_this_frame = 0u8;
    current.paused_at.set((&raw const in_this_frame).addr());
    // SAFETY: each fiber sets the yielder whenever it starts or resumes.
    let proceed = unsafe { (*yielder).suspend(reason) };
    current.yielder.set(yielder);
    proceed
}

/// The stack of the fiber that is running on this thread, or that ran last.
pub fn current_stack() -> Option<Stack> {
    let (yielder, bytes) =
        CURRENT.with(|current| (current.yielder.get(), current.stack_bytes.get()));
    (!yielder.is_null()).then(|| Stack::ending_after(yielder.addr(), bytes))
}
