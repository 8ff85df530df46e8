//! The thread pool of the `cpu` device, and ways to share work among its threads.

use std::ops::Range;
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::Duration;

use rayon::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::base::fork::{PerProcess, lock};

/// A task should have about this many elements, to be worth the cost of waking a thread.
pub const TASK_ELEMENTS: usize = 1 << 16;

/// This process's thread pool, or `None` if the process may not start threads.
///
/// rayon's global pool would hang a forked child, which has the pool but not its threads.
pub fn pool() -> Option<&'static ThreadPool> {
    static POOL: PerProcess<ThreadPool> = PerProcess::new();
    POOL.get(|| ThreadPoolBuilder::new().thread_name(|i| format!("ferrokern-{i}")).build().ok())
}

/// Decides how to split `count` items, each of which is `elements` of work. Returns the number of
/// items in a task, and the pool if there is enough work to use it.
pub fn split(count: usize, elements: usize) -> (usize, Option<&'static ThreadPool>) {
    let per_task = TASK_ELEMENTS.div_ceil(elements.max(1));
    let is_large = count > per_task && count.saturating_mul(elements) > 2 * TASK_ELEMENTS;
    (per_task, is_large.then(pool).flatten())
}

/// Calls `task` with ranges that together cover `0..count`. Each item is `elements` of work.
pub fn share_out(count: usize, elements: usize, task: &(dyn Fn(Range<usize>) + Sync)) {
    match split(count, elements) {
        (per_task, Some(pool)) => pool.install(|| {
            (0..count.div_ceil(per_task))
                .into_par_iter()
                .for_each(|i| task(i * per_task..count.min((i + 1) * per_task)));
        }),
        (_, None) => task(0..count),
    }
}

/// Calls `lead` on this thread, and meanwhile `help` on up to `helpers` workers. Then it waits for
/// those that have begun, and calls `poll` now and then while it does.
///
/// Unlike rayon's scopes, it never waits for a worker that is busy with something else, which may be
/// a kernel that does not end.
pub fn with_helpers(
    pool: &'static ThreadPool,
    helpers: usize,
    help: &(dyn Fn() + Sync),
    lead: impl FnOnce(),
    poll: &dyn Fn(),
) {
    // SAFETY: only the lifetime changes. `JoinGuard` takes the reference away from the workers, and
    // waits for those that use it, before this function returns or unwinds.
    let help = unsafe { std::mem::transmute::<&(dyn Fn() + Sync), Task>(help) };
    let state = Mutex::new(HelperState { help: Some(help), working: 0 });
    let shared = Arc::new(Helpers { pool, state, idle: Condvar::new() });
    let _join = JoinGuard { shared: &shared, poll };
    shared.spawn(helpers);
    lead();
}

/// Waits until `is_ready` holds, and calls `poll` now and then without the lock. Before the lock is
/// released, `is_ready` may also change the state. Returns `false` if `poll` does.
pub fn wait_until<T>(
    (state, changed): (&Mutex<T>, &Condvar),
    is_ready: impl Fn(&mut T) -> bool,
    poll: impl Fn() -> bool,
) -> bool {
    const POLL_INTERVAL: Duration = Duration::from_millis(50);
    loop {
        let mut state = lock(state);
        if is_ready(&mut state) {
            return true;
        }
        drop(changed.wait_timeout(state, POLL_INTERVAL).unwrap_or_else(PoisonError::into_inner));
        if !poll() {
            return false;
        }
    }
}

type Task = &'static (dyn Fn() + Sync);

struct Helpers {
    pool: &'static ThreadPool,
    state: Mutex<HelperState>,
    idle: Condvar,
}

struct HelperState {
    /// It becomes `None` when the caller has finished, so that a helper that starts late does
    /// nothing.
    help: Option<Task>,
    working: usize,
}

impl Helpers {
    /// Each helper spawns two more, so that no single thread has to wake hundreds.
    fn spawn(self: &Arc<Self>, helpers: usize) {
        let Some(others) = helpers.checked_sub(1) else { return };
        let shared = Arc::clone(self);
        self.pool.spawn(move || {
            let mut state = lock(&shared.state);
            let Some(help) = state.help else { return };
            state.working += 1;
            drop(state);
            shared.spawn(others / 2);
            shared.spawn(others - others / 2);
            help();
            let mut state = lock(&shared.state);
            state.working -= 1;
            if state.working == 0 {
                shared.idle.notify_one();
            }
        });
    }
}

struct JoinGuard<'a> {
    shared: &'a Helpers,
    poll: &'a dyn Fn(),
}

impl Drop for JoinGuard<'_> {
    fn drop(&mut self) {
        let Helpers { state, idle, .. } = self.shared;
        lock(state).help = None;
        let poll = || {
            (self.poll)();
            true
        };
        wait_until((state, idle), |state| state.working == 0, poll);
    }
}
