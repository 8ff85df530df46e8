//! Makes the process exit with an error if a kernel panicked and no call has reported it. The
//! last text that kernels have printed is written first.

use std::io::Write;
use std::sync::atomic::{AtomicBool, Ordering};

use super::PanicTracker;
use super::channel::{Channel, current_thread};
use crate::runtime::printing;

/// Exit handlers run in reverse order. The driver has been started by now, so ours runs before its.
pub fn register() {
    static IS_REGISTERED: AtomicBool = AtomicBool::new(false);
    if !IS_REGISTERED.swap(true, Ordering::Relaxed) {
        // SAFETY: the handler is a plain function, and this library is never unloaded.
        unsafe { libc::atexit(report_undelivered) };
    }
}

extern "C" fn report_undelivered() {
    let mut panics = Vec::new();
    for (device, PanicTracker { table, .. }) in PanicTracker::active() {
        let gpu = device.gpu().expect("only a GPU has mailboxes");
        let is_busy = table.with(|table| {
            table.channels.iter_mut().for_each(|channel| channel.waiter = Some(current_thread()));
            table.channels.iter().any(Channel::may_be_running)
        });
        // Our usual wait would also drop foreign memory, which would call into an interpreter that
        // is gone.
        if is_busy && gpu.synchronize().is_err() {
            continue;
        }
        table.with(|table| panics.extend(table.channels.iter_mut().filter_map(Channel::take)));
    }
    printing::wait_for_gpus();
    printing::output::write_to_stdout();
    for panic in &panics {
        let _ = writeln!(std::io::stderr(), "ferrokern: no call has raised this panic: {panic}");
    }
    if !panics.is_empty() {
        // SAFETY: a null stream tells `fflush` to flush all streams. Both functions may be called
        // from an exit handler, unlike `exit`.
        unsafe {
            libc::fflush(std::ptr::null_mut());
            libc::_exit(1);
        }
    }
}
