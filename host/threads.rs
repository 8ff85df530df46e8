//! The worker threads.

use std::ops::Range;

use rayon::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::fork::PerProcess;

/// About this many elements are worth waking a thread for.
pub const TASK_ELEMENTS: usize = 1 << 16;

/// This process's workers, or `None` if it may not start threads.
///
/// rayon's global pool would hang a forked child, which has the pool but not its threads.
pub fn pool() -> Option<&'static ThreadPool> {
    static POOL: PerProcess<ThreadPool> = PerProcess::new();
    POOL.get(|| ThreadPoolBuilder::new().thread_name(|i| format!("ferrokern-{i}")).build().ok())
}

/// Calls `task` with ranges that together cover `0..count`. Each item is `elements` of work.
pub fn share_out(count: usize, elements: usize, task: &(dyn Fn(Range<usize>) + Sync)) {
    let per_task = TASK_ELEMENTS.div_ceil(elements.max(1));
    let tasks = count.div_ceil(per_task);
    match (tasks > 1 && count.saturating_mul(elements) > 2 * TASK_ELEMENTS).then(pool).flatten() {
        Some(pool) => pool.install(|| {
            (0..tasks)
                .into_par_iter()
                .for_each(|i| task(i * per_task..count.min((i + 1) * per_task)));
        }),
        None => task(0..count),
    }
}
