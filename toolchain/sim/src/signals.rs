//! The signal handlers that take control from a running kernel, at a timer tick or at a stack
//! overflow.
//!
//! Checks in the kernel's loops and calls would slow every kernel down, but a signal costs nothing
//! until it arrives. Each handler forwards a signal that is not ours to the handler that it
//! replaced.

use std::ffi::{c_int, c_void};
use std::mem::{transmute, zeroed};
use std::ptr;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::time::Duration;

use libc::{REG_RIP, REG_RSP, mcontext_t, siginfo_t, ucontext_t};

use crate::Library;
use crate::fiber::{self, Pause, pause};
use crate::ticker::Ticker;

/// The timers' signal. It is ignored by default, and debuggers pass it on without stopping.
pub const TICK: c_int = libc::SIGURG;

type Handler = unsafe extern "C" fn(c_int, *mut siginfo_t, *mut c_void);

static PREVIOUS_TICK_ACTION: AtomicPtr<libc::sigaction> = AtomicPtr::new(ptr::null_mut());
static PREVIOUS_FAULT_ACTION: AtomicPtr<libc::sigaction> = AtomicPtr::new(ptr::null_mut());

/// Installs the handler for ticks, and unblocks their signal in the calling thread.
pub fn catch_ticks() {
    // The handler switches to other fibers before it returns, and those need ticks too.
    install(TICK, on_tick, libc::SA_NODEFER | libc::SA_RESTART, &PREVIOUS_TICK_ACTION);
    // SAFETY: all zeros is an empty signal set, and only this one signal is unblocked.
    unsafe {
        let mut set = zeroed();
        libc::sigaddset(&mut set, TICK);
        libc::pthread_sigmask(libc::SIG_UNBLOCK, &set, ptr::null_mut());
    }
}

/// Installs the handler for stack overflows. Each launch calls this, because other code, such as
/// Python's `faulthandler.enable()`, may have replaced the handler since the last launch.
pub fn catch_overflows() {
    install(libc::SIGSEGV, on_fault, libc::SA_ONSTACK, &PREVIOUS_FAULT_ACTION);
}

fn install(signal: c_int, handler: Handler, flags: c_int, before: &AtomicPtr<libc::sigaction>) {
    let handler = (handler as *const ()).addr();
    // SAFETY: zeros are a valid `sigaction`, and the handler has the type that `SA_SIGINFO` asks for.
    unsafe {
        let mut action: libc::sigaction = zeroed();
        libc::sigaction(signal, ptr::null(), &mut action);
        if action.sa_sigaction != handler {
            // A handler on another thread may be reading the previously saved action, so it is
            // never freed.
            before.store(Box::into_raw(Box::new(action)), Release);
            let sa_flags = flags | libc::SA_SIGINFO;
            let ours = libc::sigaction { sa_sigaction: handler, sa_flags, ..zeroed() };
            libc::sigaction(signal, &ours, ptr::null_mut());
        }
    }
}

/// # Safety
/// Only the system may call this, as an `SA_SIGINFO` signal handler.
unsafe extern "C" fn on_tick(signal: c_int, info: *mut siginfo_t, context: *mut c_void) {
    // SAFETY: the system passes a handler the signal's details and the interrupted registers, and
    // `errno` is this thread's own.
    unsafe {
        let errno = *libc::__errno_location();
        match Ticker::existing().filter(|_| (*info).si_code == libc::SI_TIMER) {
            Some(ticker) => tick(ticker, &(*context.cast::<ucontext_t>()).uc_mcontext),
            None => forward_tick(signal, info, context),
        }
        *libc::__errno_location() = errno;
    }
}

/// # Safety
/// The arguments must be those of a signal handler.
unsafe fn forward_tick(signal: c_int, info: *mut siginfo_t, context: *mut c_void) {
    // SAFETY: the action is never freed, and its flags say which type its handler has.
    unsafe {
        let Some(before) = PREVIOUS_TICK_ACTION.load(Acquire).as_ref() else { return };
        match before.sa_sigaction {
            libc::SIG_DFL | libc::SIG_IGN => {}
            handler if before.sa_flags & libc::SA_SIGINFO != 0 => {
                transmute::<usize, Handler>(handler)(signal, info, context);
            }
            handler => transmute::<usize, unsafe extern "C" fn(c_int)>(handler)(signal),
        }
    }
}

/// Pauses the interrupted fiber if it can. The system has saved all of its registers on its own
/// stack, and restores them when the fiber is resumed and the handler returns.
///
/// # Safety
/// `machine` must be the state that the signal has interrupted on this thread.
unsafe fn tick(ticker: &Ticker, machine: &mcontext_t) {
    /// After this many ticks that could not preempt it, the thread probably spends nearly all of
    /// its time holding a lock.
    const MISSED_TICKS: u32 = 4;
    /// # Safety
    /// It must be called on the running fiber's stack.
    unsafe extern "C" fn preempted() {
        // SAFETY: `is_in_kernel` has found the stack pointer on the running fiber's stack.
        unsafe { pause(Pause::Preempted) };
    }
    let unseen = ticker.note_tick();
    let Some(library) = ticker.library() else { return };
    // SAFETY: the caller guarantees that these are the interrupted registers.
    unsafe {
        if is_in_kernel(library, machine) {
            ticker.registers.store(hash_of_registers(machine), Relaxed);
            ticker.at_spin_hint.store(is_after_spin_hint(library, machine), Relaxed);
            if (library.exports.preempt)(preempted) {
                return;
            }
        }
    }
    let is_urgent = (1..1000).contains(&ticker.extra_tick_delay().as_micros());
    if is_urgent || unseen >= MISSED_TICKS {
        // The delay grows, so that ticks cannot keep arriving faster than they are handled.
        ticker.tick_after(Duration::from_micros(u64::from(20 + unseen / 4).min(10_000)));
    }
}

/// Whether the signal interrupted a fiber in the library's own code, or in a frameless C function
/// that the library called, such as `memcpy`.
///
/// # Safety
/// `machine` must be the state that the signal has interrupted on this thread.
unsafe fn is_in_kernel(library: &Library, machine: &mcontext_t) -> bool {
    let [instruction, stack_pointer] = [REG_RIP, REG_RSP].map(|it| register(machine, it));
    // SAFETY: the handler's own frame lies below the stack pointer, so that is on a mapped stack.
    let caller = || unsafe { ptr::with_exposed_provenance::<usize>(stack_pointer).read_volatile() };
    let is_ours = library.code.contains(&instruction)
        || library.c_code.contains(&instruction) && library.code.contains(&caller());
    is_ours && fiber::current_stack().is_some_and(|stack| stack.usable().contains(&stack_pointer))
}

fn register(machine: &mcontext_t, name: c_int) -> usize {
    machine.gregs[name as usize] as usize
}

/// A hash by which to detect spinning: a thread whose registers are the same at two ticks has
/// computed nothing in between.
///
/// # Safety
/// `machine` must be the state that the signal has interrupted on this thread.
unsafe fn hash_of_registers(machine: &mcontext_t) -> u64 {
    // SAFETY: `fpregs` is null, or points at the vector registers that the system saved for this
    // signal.
    let vectors = unsafe { machine.fpregs.as_ref() }.into_iter().flat_map(|saved| &saved._xmm);
    let integers = machine.gregs[..=REG_RSP as usize].iter().map(|&word| word as u64);
    let words = integers.chain(vectors.flat_map(|vector| vector.element).map(u64::from));
    words.fold(0, |hash, word| (hash ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(29))
}

/// Whether the thread has just run `core::hint::spin_loop()`. That instruction is slow, so most
/// ticks in a loop that has it arrive just after it.
fn is_after_spin_hint(library: &Library, machine: &mcontext_t) -> bool {
    const PAUSE: [u8; 2] = [0xf3, 0x90];
    let next = register(machine, REG_RIP);
    let previous = ptr::with_exposed_provenance::<[u8; 2]>(next - PAUSE.len());
    let is_readable = library.code.contains(&next) && library.code.contains(&previous.addr());
    // SAFETY: both bytes are in the library's code, which is never unloaded.
    is_readable && unsafe { previous.read() } == PAUSE
}

/// # Safety
/// Only the system may call this, as an `SA_SIGINFO` signal handler.
unsafe extern "C" fn on_fault(signal: c_int, info: *mut siginfo_t, context: *mut c_void) {
    /// # Safety
    /// It must run on the running fiber's stack.
    unsafe extern "C" fn overflowed() -> ! {
        loop {
            // SAFETY: the handler has put this function on the running fiber's stack.
            unsafe { pause(Pause::StackOverflow) };
        }
    }
    // SAFETY: the system passes a handler the signal's details and the interrupted registers.
    let (info, machine) = unsafe { (&*info, &mut (*context.cast::<ucontext_t>()).uc_mcontext) };
    if let Some(restart) = stack_after_overflow(info, machine) {
        machine.gregs[REG_RSP as usize] = restart as i64;
        machine.gregs[REG_RIP as usize] = (overflowed as *const ()).expose_provenance() as i64;
        return;
    }
    // The fault is not ours, so restore the previous handler, which gets the signal when the
    // instruction faults again. It is restored only once, since it may forward the signal back
    // here.
    // SAFETY: the action is one that the system gave, or zeros, which are the default action.
    unsafe {
        let before = PREVIOUS_FAULT_ACTION.swap(ptr::null_mut(), AcqRel).as_ref();
        libc::sigaction(signal, &before.copied().unwrap_or(zeroed()), ptr::null_mut());
        let was_sent = info.si_code <= 0;
        if was_sent {
            libc::raise(signal);
        }
    }
}

/// If the running fiber has overflowed its stack, returns a stack pointer from which it can report
/// that.
fn stack_after_overflow(info: &siginfo_t, machine: &mcontext_t) -> Option<usize> {
    /// More than the system needs for the registers when it delivers a signal.
    const SIGNAL_FRAME_BYTES: usize = 16 << 10;
    Ticker::existing()?.library()?;
    let stack = fiber::current_stack()?;
    let has_overflowed = match info.si_code {
        // The system had no room on the stack to deliver a tick.
        libc::SI_KERNEL => (stack.guard().start..stack.guard().end + SIGNAL_FRAME_BYTES)
            .contains(&register(machine, REG_RSP)),
        // SAFETY: a fault, which has a positive code, comes with its address.
        code => code > 0 && stack.guard().contains(&unsafe { info.si_addr() }.addr()),
    };
    // The highest page links the fiber to its scheduler, so it is skipped. On x86-64, a function
    // starts with its stack pointer 8 bytes off a multiple of 16.
    has_overflowed.then(|| stack.usable().end - 4096 - 8)
}
