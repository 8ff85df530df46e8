//! CPython's asynchronous exceptions, by which one thread raises an exception in another.

use std::ffi::{c_int, c_ulong};

use ferrokern::untyped::panics;
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::PyType;

unsafe extern "C" {
    fn PyThreadState_SetAsyncExc(thread: c_ulong, class: *mut ffi::PyObject) -> c_int;
    safe fn PyThread_get_thread_ident() -> c_ulong;
}

/// Makes the thread with this `ident` raise the exception `class` when it next runs Python code.
pub fn raise_in(ident: c_ulong, class: &Bound<'_, PyType>) {
    // SAFETY: holding a `Bound` shows that this thread has the GIL, and that `class` is alive.
    unsafe { PyThreadState_SetAsyncExc(ident, class.as_ptr()) };
}

/// Cancels this thread's pending asynchronous exception, because the same panic is about to be
/// raised in the ordinary way.
pub fn withdraw(py: Python<'_>) {
    // SAFETY: `py` shows that this thread has the GIL, and a null class clears what is pending.
    unsafe { PyThreadState_SetAsyncExc(PyThread_get_thread_ident(), std::ptr::null_mut()) };
    py.detach(panics::take_promised);
}
