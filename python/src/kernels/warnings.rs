//! Raises the warnings about kernels that are slow or may hang.

#![expect(clippy::disallowed_types, reason = "`register` fills the category's cell on import")]

use std::ffi::CString;

use ferrokern::untyped::kernel::Warning;
use pyo3::exceptions::{PyRuntimeWarning, PyUserWarning};
use pyo3::prelude::*;
use pyo3::types::PyType;

pyo3::create_exception!(
    ferrokern,
    SlowKernelWarning,
    PyUserWarning,
    "A kernel keeps an array in local memory, makes a call that was not inlined, or spills registers."
);

/// A filter for slow kernels must not hide that one may hang.
pub fn category<'py>(py: Python<'py>, warning: &Warning) -> Bound<'py, PyType> {
    match warning.may_hang {
        true => py.get_type::<PyRuntimeWarning>(),
        false => py.get_type::<SlowKernelWarning>(),
    }
}

/// Each warning points at the Python code that called into this module.
pub fn warn(py: Python<'_>, warnings: Vec<Warning>) -> PyResult<()> {
    warnings.iter().try_for_each(|warning| {
        let message = CString::new(warning.message.replace('\0', ""))?;
        PyErr::warn(py, &category(py, warning), &message, 1)
    })
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("SlowKernelWarning", module.py().get_type::<SlowKernelWarning>())
}
