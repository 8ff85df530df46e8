//! Panics of kernels that are a part of the program, as in `cargo test`. They unwind.

use core::cell::RefCell;
use core::panic::AssertUnwindSafe;
use std::boxed::Box;
use std::panic::{self, PanicHookInfo};
use std::string::{String, ToString};
use std::sync::Once;

use ferrokern_abi::sim::{Runtime, Site};

use crate::platform::{Abandoned, RUNNING};

#[derive(Default)]
struct Panic {
    file: String,
    line: u32,
    column: u32,
    message: String,
}

std::thread_local! {
    static LAST_PANIC: RefCell<Panic> = RefCell::default();
}

/// Runs `body`, and tells the simulator if it panics.
///
/// It is not generic, because LLVM would optimise the whole kernel again in each of the functions
/// that `catch_unwind` consists of.
#[inline(never)]
pub fn report_panics(runtime: &Runtime, body: &mut dyn FnMut()) {
    capture_kernel_panics();
    let outcome = panic::catch_unwind(AssertUnwindSafe(body));
    if outcome.is_err_and(|payload| !payload.is::<Abandoned>()) {
        report_panic(runtime);
    }
}

/// Only a panic hook learns where a panic happened. Other panics go on to the previous hook.
fn capture_kernel_panics() {
    static INSTALLED: Once = Once::new();
    INSTALLED.call_once(|| {
        let previous = panic::take_hook();
        panic::set_hook(Box::new(move |info: &PanicHookInfo<'_>| {
            match info.location().filter(|_| RUNNING.get().is_some()) {
                Some(location) => LAST_PANIC.set(Panic {
                    file: location.file().to_string(),
                    line: location.line(),
                    column: location.column(),
                    message: info.payload_as_str().unwrap_or_default().to_string(),
                }),
                None => previous(info),
            }
        }));
    });
}

#[cold]
fn report_panic(runtime: &Runtime) {
    let Panic { file, line, column, message } = LAST_PANIC.take();
    let site = Site { file: file.as_ptr(), file_len: file.len(), line, column };
    // SAFETY: the simulator is running this thread, and both strings outlive the call.
    unsafe { (runtime.panicked)(&site, message.as_ptr(), message.len()) }
}
