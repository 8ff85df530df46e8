//! Writes what kernels print to `sys.stdout`.

use std::sync::atomic::{AtomicBool, Ordering};

use ferrokern::untyped::printing::{output, wait_for_gpus};
use pyo3::exceptions::{PyOSError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::PyCFunction;

/// Once the interpreter shuts down, a background thread that holds the lock of `sys.stdout` would
/// make it abort. The host library's exit handler writes any later text.
static IS_EXITING: AtomicBool = AtomicBool::new(false);

pub fn register(py: Python<'_>) -> PyResult<()> {
    output::redirect(|| {
        if output::is_pending() && !IS_EXITING.load(Ordering::Relaxed) {
            Python::try_attach(|py| write(py).map_err(|error| error.write_unraisable(py, None)));
        }
    });
    let at_exit = PyCFunction::new_closure(py, None, None, |arguments, _| {
        arguments.py().detach(wait_for_gpus);
        IS_EXITING.store(true, Ordering::Relaxed);
        write_after(arguments.py(), Ok(()))
    })?;
    py.import("atexit")?.call_method1("register", (at_exit,)).map(drop)
}

/// Each call that may have waited for a kernel ends with this. Its own error comes first.
#[inline]
pub fn write_after<T>(py: Python<'_>, outcome: PyResult<T>) -> PyResult<T> {
    if !output::is_pending() {
        return outcome;
    }
    let written = write(py);
    outcome.and_then(|value| written.map(|()| value))
}

#[cold]
fn write(py: Python<'_>) -> PyResult<()> {
    let Some(batch) = py.detach(output::take) else { return Ok(()) };
    let stdout = py.import("sys")?.getattr("stdout")?;
    if stdout.is_none() || batch.text.is_empty() {
        return Ok(());
    }
    let written = stdout
        .call_method1("write", (&batch.text,))
        .and_then(|_| stdout.getattr_opt("flush")?.map_or(Ok(()), |flush| flush.call0().map(drop)));
    match written {
        // A closed file, a broken pipe or a narrow encoding is shown, but does not fail the call.
        Err(error)
            if error.is_instance_of::<PyOSError>(py)
                || error.is_instance_of::<PyValueError>(py) =>
        {
            error.write_unraisable(py, Some(&stdout));
            Ok(())
        }
        other => other,
    }
}
