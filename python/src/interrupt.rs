//! Raises a kernel's panic in a thread that may be inside another library's wait.

use std::ffi::c_ulong;

use ferrokern::untyped::panics::{self, Interruption};
use pyo3::prelude::*;
use pyo3::types::PyCFunction;

use crate::errors::kernel_panic;
use crate::{async_exception, callback};

pub fn register() {
    panics::interrupt_with(|interruption| {
        // Once the interpreter is shutting down, the panic is left for the exit to report.
        Python::try_attach(|py| {
            if let Err(error) = interrupt(py, interruption) {
                error.write_unraisable(py, None);
            }
        });
    });
}

/// This runs on the monitor's thread.
fn interrupt(py: Python<'_>, interruption: &Interruption) -> PyResult<()> {
    let error = kernel_panic(py, &interruption.panic)?.into_value(py);
    let on_landing = PyCFunction::new_closure(py, None, None, |arguments, _| {
        arguments.py().detach(panics::take_promised);
    })?;
    let class = callback!(py, raising)?.call1((&error, on_landing))?;
    let chosen = callback!(py, choose_thread)?.call1((&interruption.threads,))?;
    match chosen.extract::<Option<(c_ulong, i64)>>()? {
        // The GIL is held from the promise to the interruption. So a wait that takes the panic
        // after all finds the interruption there to withdraw.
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
