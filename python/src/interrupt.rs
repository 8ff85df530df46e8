//! Raises a kernel's panic in a Python thread that may be blocked in another library's
//! synchronisation.

use std::ffi::c_ulong;

use ferrokern::untyped::panics::{self, Interruption};
use pyo3::prelude::*;
use pyo3::types::PyCFunction;

use crate::errors::kernel_panic;
use crate::{async_exception, callback};

pub fn register() {
    panics::interrupt_with(|interruption| {
        // Once the interpreter is shutting down, the exit handler reports the panic instead.
        Python::try_attach(|py| {
            if let Err(error) = interrupt(py, interruption) {
                error.write_unraisable(py, None);
            }
        });
    });
}

/// Chooses a Python thread and raises the panic in it. This runs on the panic monitor's thread.
fn interrupt(py: Python<'_>, interruption: &Interruption) -> PyResult<()> {
    let error = kernel_panic(py, &interruption.panic)?.into_value(py);
    let on_raise = PyCFunction::new_closure(py, None, None, |arguments, _| {
        arguments.py().detach(panics::take_promised);
    })?;
    let class = callback!(py, raising)?.call1((&error, on_raise))?;
    let chosen = callback!(py, choose_thread)?.call1((&interruption.threads,))?;
    match chosen.extract::<Option<(c_ulong, i64)>>()? {
        // The GIL is held from `promise_to` until the exception is pending. So if one of our own
        // waits takes the panic first, there is always a pending exception for it to cancel.
        Some((ident, native_id)) if interruption.promise_to(native_id) => {
            async_exception::raise_in(ident, class.cast()?);
        }
        None if callback!(py, is_between_cells)?.call0()?.is_truthy()?
            && interruption.take().is_some() =>
        {
            callback!(py, show)?.call1((error,))?;
        }
        _ => {}
    }
    Ok(())
}
