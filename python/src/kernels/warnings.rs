//! Raises the warnings about slow kernels.

#![expect(clippy::disallowed_types, reason = "`register` fills the category's cell on import")]

use std::ffi::CString;

use pyo3::exceptions::PyUserWarning;
use pyo3::prelude::*;

pyo3::create_exception!(
    ferrokern,
    SlowKernelWarning,
    PyUserWarning,
    "A kernel keeps an array in local memory, makes a call that was not inlined, or spills registers."
);

/// Each warning points at the Python code that called into this module.
pub fn warn(py: Python<'_>, messages: Vec<String>) -> PyResult<()> {
    messages.into_iter().try_for_each(|message| {
        let message = CString::new(message.replace('\0', ""))?;
        PyErr::warn(py, &py.get_type::<SlowKernelWarning>(), &message, 1)
    })
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("SlowKernelWarning", module.py().get_type::<SlowKernelWarning>())
}
