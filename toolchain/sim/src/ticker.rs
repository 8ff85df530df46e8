//! The timers and the signal stack of a system thread that runs kernels.
//!
//! A launch must stay cheap, so it does not start and stop a timer of its own. Each system thread
//! has one timer that counts its CPU time, and that stops itself when it ticks outside a launch.

use std::ffi::{c_int, c_void};
use std::mem::{MaybeUninit, zeroed};
use std::sync::atomic::Ordering::{Acquire, Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, AtomicU64, compiler_fence};
use std::time::Duration;
use std::{io, ptr};

use crate::{Library, signals};

/// The CPU time between the ticks of a running launch. A tick costs a few microseconds.
const TICK: Duration = Duration::from_millis(4);
const SIGNAL_STACK_BYTES: usize = 64 << 10;

/// The signal handlers find their thread's `Ticker` by this key. Rust's thread-local variables may
/// allocate when a shared library first reads them, which a signal handler must not do.
static KEY: AtomicU32 = AtomicU32::new(NO_KEY);
const NO_KEY: libc::pthread_key_t = libc::pthread_key_t::MAX;

/// A system thread's timers, and the state that it shares with its own signal handlers.
pub struct Ticker {
    cpu_timer: Timer,
    cpu_timer_runs: AtomicBool,
    /// A wall-clock timer for an extra tick before the next regular one. The CPU timer cannot do
    /// that, since its resolution is only the operating system's scheduler tick.
    fine_timer: Timer,
    /// The delay that `fine_timer` was last set to, in microseconds, or zero if it is off.
    fine_delay: AtomicU64,
    signal_stack: Box<[MaybeUninit<u8>]>,
    in_launch: AtomicBool,
    library: AtomicPtr<Library>,
    /// The number of ticks that the scheduler has not handled yet.
    pub ticks: AtomicU32,
    /// A hash of the registers of the thread that was preempted last.
    pub registers: AtomicU64,
    /// Whether that thread was at a `spin_loop()` hint.
    pub at_spin_hint: AtomicBool,
}

impl Ticker {
    /// The calling thread's ticker, if it has one. A signal handler may call this.
    pub fn existing() -> Option<&'static Self> {
        let key = Some(KEY.load(Acquire)).filter(|&key| key != NO_KEY)?;
        // SAFETY: the value is null or a `Ticker`, which lives until this thread ends.
        unsafe { libc::pthread_getspecific(key).cast::<Self>().as_ref() }
    }

    /// The calling thread's ticker, which is created on first use.
    pub fn get() -> io::Result<&'static Self> {
        Self::existing().map_or_else(Self::create, Ok)
    }

    fn create() -> io::Result<&'static Self> {
        let key = key()?;
        let ticker = Box::leak(Box::new(Self {
            cpu_timer: Timer::new(libc::CLOCK_THREAD_CPUTIME_ID)?,
            cpu_timer_runs: AtomicBool::new(false),
            fine_timer: Timer::new(libc::CLOCK_MONOTONIC)?,
            fine_delay: AtomicU64::new(0),
            signal_stack: Box::new_uninit_slice(SIGNAL_STACK_BYTES),
            in_launch: AtomicBool::new(false),
            library: AtomicPtr::default(),
            ticks: AtomicU32::new(0),
            registers: AtomicU64::new(0),
            at_spin_hint: AtomicBool::new(false),
        }));
        // SAFETY: the key's destructor expects a leaked `Ticker`, and disables the signal stack
        // before it frees it.
        unsafe {
            check(libc::pthread_setspecific(key, ptr::from_mut(ticker).cast()))?;
            // The handler of a stack overflow cannot run on the stack that has overflowed.
            if signal_stack().ss_flags & libc::SS_DISABLE != 0 {
                let ss_sp = ticker.signal_stack.as_mut_ptr().cast();
                let stack = libc::stack_t { ss_sp, ss_flags: 0, ss_size: SIGNAL_STACK_BYTES };
                libc::sigaltstack(&stack, ptr::null_mut());
            }
        }
        Ok(ticker)
    }

    /// Starts the ticks. From now on, `library`'s threads can be preempted and their stack
    /// overflows are caught.
    pub fn begin(&self, library: Option<&'static Library>) {
        if library.is_some() {
            signals::catch_overflows();
        }
        self.library.store(library.map_or(ptr::null(), ptr::from_ref).cast_mut(), Relaxed);
        self.in_launch.store(true, Relaxed);
        // A tick before that store stops the timer, and the next line must see it.
        compiler_fence(SeqCst);
        if !self.cpu_timer_runs.load(Relaxed) {
            self.cpu_timer_runs.store(true, Relaxed);
            signals::catch_ticks();
            self.cpu_timer.set(TICK, TICK);
        }
    }

    pub fn end(&self) {
        self.in_launch.store(false, Relaxed);
        self.library.store(ptr::null_mut(), Relaxed);
        compiler_fence(SeqCst);
        self.tick_after(Duration::ZERO);
    }

    /// The library whose kernel this thread is running.
    pub fn library(&self) -> Option<&'static Library> {
        // SAFETY: `begin` stores only static references.
        unsafe { self.library.load(Relaxed).as_ref() }
    }

    /// Counts a tick, and returns how many the scheduler has not handled. Outside a launch, it
    /// stops the timer instead.
    pub fn note_tick(&self) -> u32 {
        if self.in_launch.load(Relaxed) {
            return self.ticks.fetch_add(1, Relaxed) + 1;
        }
        self.cpu_timer.set(Duration::ZERO, Duration::ZERO);
        self.cpu_timer_runs.store(false, Relaxed);
        0
    }

    /// Asks for one extra tick after `delay`, or for none if that is zero.
    pub fn tick_after(&self, delay: Duration) {
        if !(delay.is_zero() && self.extra_tick_delay().is_zero()) {
            self.fine_delay.store(delay.as_micros() as u64, Relaxed);
            self.fine_timer.set(delay, Duration::ZERO);
        }
    }

    /// What [`tick_after`](Self::tick_after) was last given.
    pub fn extra_tick_delay(&self) -> Duration {
        Duration::from_micros(self.fine_delay.load(Relaxed))
    }
}

impl Drop for Ticker {
    fn drop(&mut self) {
        if signal_stack().ss_sp == self.signal_stack.as_mut_ptr().cast() {
            let none = libc::stack_t { ss_flags: libc::SS_DISABLE, ..signal_stack() };
            // SAFETY: this only takes the signal stack out of use.
            unsafe { libc::sigaltstack(&none, ptr::null_mut()) };
        }
    }
}

fn key() -> io::Result<libc::pthread_key_t> {
    /// # Safety
    /// `ticker` must be a leaked `Box<Ticker>` that is not used again.
    unsafe extern "C" fn destroy(ticker: *mut c_void) {
        // SAFETY: the key's value is a leaked `Ticker`, and its thread is exiting.
        drop(unsafe { Box::from_raw(ticker.cast::<Ticker>()) });
    }
    /// A forked child inherits none of its parent's timers, and their ids may be reused for other
    /// timers.
    ///
    /// # Safety
    /// It must run only as the child's `pthread_atfork` handler.
    unsafe extern "C" fn forget_in_child() {
        // SAFETY: the key was stored before the parent could have a value for it.
        unsafe { libc::pthread_setspecific(KEY.load(Acquire), ptr::null()) };
    }
    if KEY.load(Acquire) == NO_KEY {
        let mut key = NO_KEY;
        // SAFETY: both are plain functions, and this code is never unloaded. A thread that loses the
        // race has not used its key.
        unsafe {
            check(libc::pthread_atfork(None, None, Some(forget_in_child)))?;
            check(libc::pthread_key_create(&mut key, Some(destroy)))?;
            if KEY.compare_exchange(NO_KEY, key, SeqCst, SeqCst).is_err() {
                libc::pthread_key_delete(key);
            }
        }
    }
    Ok(KEY.load(Acquire))
}

fn check(code: c_int) -> io::Result<()> {
    if code == 0 { Ok(()) } else { Err(io::Error::from_raw_os_error(code)) }
}

fn signal_stack() -> libc::stack_t {
    let mut stack = libc::stack_t { ss_sp: ptr::null_mut(), ss_flags: 0, ss_size: 0 };
    // SAFETY: this only reads the setting.
    unsafe { libc::sigaltstack(ptr::null(), &mut stack) };
    stack
}

/// The CPU time that the calling thread has used.
pub fn cpu_time() -> Duration {
    let mut time = libc::timespec::default();
    // SAFETY: this only writes `time`.
    unsafe { libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &mut time) };
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

/// A POSIX timer that signals the thread that made it.
struct Timer(libc::timer_t);

impl Timer {
    fn new(clock: libc::clockid_t) -> io::Result<Self> {
        let mut timer = ptr::null_mut();
        // SAFETY: zeros are a valid `sigevent`, and the call only writes `timer`.
        let status = unsafe {
            let mut event: libc::sigevent = zeroed();
            event.sigev_notify = libc::SIGEV_THREAD_ID;
            event.sigev_signo = signals::TICK;
            event.sigev_notify_thread_id = libc::syscall(libc::SYS_gettid) as c_int;
            libc::timer_create(clock, &mut event, &mut timer)
        };
        if status == 0 { Ok(Self(timer)) } else { Err(io::Error::last_os_error()) }
    }

    /// Both durations must be under a second. A `first` of zero stops the timer.
    fn set(&self, first: Duration, period: Duration) {
        let time =
            |time: Duration| libc::timespec { tv_sec: 0, tv_nsec: time.subsec_nanos().into() };
        let setting = libc::itimerspec { it_value: time(first), it_interval: time(period) };
        // SAFETY: the timer exists until `self` is dropped.
        unsafe { libc::timer_settime(self.0, 0, &setting, ptr::null_mut()) };
    }
}

impl Drop for Timer {
    fn drop(&mut self) {
        // SAFETY: the timer exists, and is not used again.
        unsafe { libc::timer_delete(self.0) };
    }
}
