//! Surviving `fork`, which copies this process's locks and handles but only one of its threads.
//!
//! Whatever is made on first use goes in a cell of `once_cell::race`, which never locks. std's
//! are locked while they are filled, and a child that was forked just then would wait for ever.

use std::cell::RefCell;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError, RwLock, RwLockWriteGuard};

static GENERATION: AtomicU32 = AtomicU32::new(0);

/// Held for reading with every [`ForkSafeMutex`], and for writing during a fork.
static NO_FORK: RwLock<()> = RwLock::new(());

thread_local! {
    static FORKING: RefCell<Option<RwLockWriteGuard<'static, ()>>> = const { RefCell::new(None) };
}

/// A number that is larger in a child than in its parent.
pub fn generation() -> u32 {
    watch();
    GENERATION.load(Ordering::Relaxed)
}

/// Threads that race here register the handlers twice, so running them twice must do no harm.
fn watch() {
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
    static WATCHING: AtomicBool = AtomicBool::new(false);
    if !WATCHING.load(Ordering::Acquire) {
        // SAFETY: the handlers are plain functions, and this library is never unloaded.
        unsafe { libc::pthread_atfork(Some(before), Some(in_parent), Some(in_child)) };
        WATCHING.store(true, Ordering::Release);
    }
}

/// A mutex that a child never finds locked.
#[derive(Default)]
pub struct ForkSafeMutex<T>(Mutex<T>);

impl<T> ForkSafeMutex<T> {
    pub const fn new(value: T) -> Self {
        Self(Mutex::new(value))
    }

    /// `action` must not lock another of these.
    pub fn with<R>(&self, action: impl FnOnce(&mut T) -> R) -> R {
        watch();
        let _no_fork = NO_FORK.read().unwrap_or_else(PoisonError::into_inner);
        action(&mut lock(&self.0))
    }
}

/// Something that a child must make anew: the parent's may be locked, or have lost its threads.
pub struct PerProcess<T: 'static>(ForkSafeMutex<Option<(u32, &'static T)>>);

impl<T> PerProcess<T> {
    pub const fn new() -> Self {
        Self(ForkSafeMutex::new(None))
    }

    /// This process's, which is made if there is none yet. `None` if that fails.
    pub fn get(&self, make: impl FnOnce() -> Option<T>) -> Option<&'static T> {
        let now = generation();
        self.0.with(|kept| match *kept {
            Some((born, value)) if born == now => Some(value),
            _ => Some(kept.insert((now, Box::leak(Box::new(make()?)))).1),
        })
    }
}

/// Locks even after a panic elsewhere, since `Drop` must not panic in turn.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
