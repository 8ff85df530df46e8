//! The worker threads.

use std::ops::Range;
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::Duration;

use rayon::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::base::fork::{PerProcess, lock};

/// About this many elements are worth waking a thread for.
pub const TASK_ELEMENTS: usize = 1 << 16;

/// This process's workers, or `None` if it may not start threads.
///
/// rayon's global pool would hang a forked child, which has the pool but not its threads.
pub fn pool() -> Option<&'static ThreadPool> {
    static POOL: PerProcess<ThreadPool> = PerProcess::new();
    POOL.get(|| ThreadPoolBuilder::new().thread_name(|i| format!("ferrokern-{i}")).build().ok())
}

/// How to split `count` items, each `elements` of work: the items of one task, and the pool if
/// there is enough work for it.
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
    // SAFETY: only the lifetime changes. `Dismissal` takes the reference away from the workers, and
    // waits for those that use it, before this function returns or unwinds.
    let help = unsafe { std::mem::transmute::<&(dyn Fn() + Sync), Help>(help) };
    let state = Mutex::new(TeamState { help: Some(help), working: 0 });
    let team = Arc::new(Team { pool, state, idle: Condvar::new() });
    let _dismissal = Dismissal { team: &team, poll };
    team.recruit(helpers);
    lead();
}

/// Waits until `is_ready` holds, and calls `poll` now and then without the lock. Before the lock is
/// released, `is_ready` may also change the state. Returns `false` if `poll` does.
pub fn wait_until<T>(
    (state, changed): (&Mutex<T>, &Condvar),
    is_ready: impl Fn(&mut T) -> bool,
    poll: impl Fn() -> bool,
) -> bool {
    const PATIENCE: Duration = Duration::from_millis(50);
    loop {
        let mut state = lock(state);
        if is_ready(&mut state) {
            return true;
        }
        drop(changed.wait_timeout(state, PATIENCE).unwrap_or_else(PoisonError::into_inner));
        if !poll() {
            return false;
        }
    }
}

type Help = &'static (dyn Fn() + Sync);

struct Team {
    pool: &'static ThreadPool,
    state: Mutex<TeamState>,
    idle: Condvar,
}

struct TeamState {
    /// `None` once it is too late to begin.
    help: Option<Help>,
    working: usize,
}

impl Team {
    /// Each helper recruits two more, so that no one thread has to wake hundreds.
    fn recruit(self: &Arc<Self>, helpers: usize) {
        let Some(others) = helpers.checked_sub(1) else { return };
        let team = Arc::clone(self);
        self.pool.spawn(move || {
            let mut state = lock(&team.state);
            let Some(help) = state.help else { return };
            state.working += 1;
            drop(state);
            team.recruit(others / 2);
            team.recruit(others - others / 2);
            help();
            let mut state = lock(&team.state);
            state.working -= 1;
            if state.working == 0 {
                team.idle.notify_one();
            }
        });
    }
}

struct Dismissal<'a> {
    team: &'a Team,
    poll: &'a dyn Fn(),
}

impl Drop for Dismissal<'_> {
    fn drop(&mut self) {
        let Team { state, idle, .. } = self.team;
        lock(state).help = None;
        let poll = || {
            (self.poll)();
            true
        };
        wait_until((state, idle), |state| state.working == 0, poll);
    }
}
