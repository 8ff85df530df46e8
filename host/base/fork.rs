//! Locks and cells that survive `fork`, which copies all locks but only one thread.
//!
//! Anything that is created on first use goes in a cell of `once_cell::race`, which never locks.
//! The cells of std are locked while they are filled, so a child that was forked at that moment
//! would wait for ever.

use std::cell::RefCell;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError, RwLock, RwLockWriteGuard};

static GENERATION: AtomicU32 = AtomicU32::new(0);

/// Held for reading with every [`ForkSafeMutex`], and for writing during a fork.
static NO_FORK: RwLock<()> = RwLock::new(());

thread_local! {
    static FORKING: RefCell<Option<RwLockWriteGuard<'static, ()>>> = const { RefCell::new(None) };
}

/// Counts the forks that led to this process, so it is larger in a child than in its parent.
pub fn generation() -> u32 {
    register_handlers();
    GENERATION.load(Ordering::Relaxed)
}

/// Registers the `pthread_atfork` handlers. Threads that race here register them twice, so running
/// them twice must do no harm.
fn register_handlers() {
    extern "C" fn before() {
        let held = FORKING.take();
        FORKING.set(held.or_else(|| Some(NO_FORK.write().unwrap_or_else(PoisonError::into_inner))));
    }
    extern "C" fn in_parent() {
        FORKING.take();
    }
    extern "C" fn in_child() {
        GENERATION.fetch_add(1, Ordering::Relaxed);
        FORKING.take();
    }
    static IS_REGISTERED: AtomicBool = AtomicBool::new(false);
    if !IS_REGISTERED.load(Ordering::Acquire) {
        // SAFETY: the handlers are plain functions, and this library is never unloaded.
        unsafe { libc::pthread_atfork(Some(before), Some(in_parent), Some(in_child)) };
        IS_REGISTERED.store(true, Ordering::Release);
    }
}

/// A mutex that a forked child never finds locked, because `fork` waits until it is free.
#[derive(Default)]
pub struct ForkSafeMutex<T>(Mutex<T>);

impl<T> ForkSafeMutex<T> {
    pub const fn new(value: T) -> Self {
        Self(Mutex::new(value))
    }

    /// Calls `action` with the value locked. `action` must not lock another `ForkSafeMutex`, which
    /// would deadlock with a waiting `fork`.
    pub fn with<R>(&self, action: impl FnOnce(&mut T) -> R) -> R {
        register_handlers();
        let _no_fork = NO_FORK.read().unwrap_or_else(PoisonError::into_inner);
        action(&mut lock(&self.0))
    }
}

/// A value that a forked child creates again, because the parent's may be locked or have lost its
/// threads.
pub struct PerProcess<T: 'static>(ForkSafeMutex<Option<(u32, &'static T)>>);

impl<T> PerProcess<T> {
    pub const fn new() -> Self {
        Self(ForkSafeMutex::new(None))
    }

    /// Returns this process's value, and creates it if there is none yet. Returns `None` if
    /// `create` does.
    pub fn get(&self, create: impl FnOnce() -> Option<T>) -> Option<&'static T> {
        let now = generation();
        self.0.with(|kept| match *kept {
            Some((created_in, value)) if created_in == now => Some(value),
            _ => Some(kept.insert((now, Box::leak(Box::new(create()?)))).1),
        })
    }
}

/// Locks a mutex even if it is poisoned, because callers in `Drop` must not panic.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
