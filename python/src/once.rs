//! Python objects that are looked up once.
//!
//! PyO3's own once-cells release the GIL while they are locked. If another thread forks at that
//! moment, the child deadlocks. So our cells have no lock, and threads race to fill them. PyO3's
//! cells are filled on import, before any thread can fork.

use std::path::Path;

use pyo3::panic::PanicException;
use pyo3::prelude::*;
use pyo3::types::{PySequence, PyTuple};

/// A cached attribute of another library's module. For our own package's functions, use callbacks
/// instead.
macro_rules! imported {
    ($py:expr, $module:literal, $name:literal) => {{
        static FOUND: once_cell::race::OnceBox<Py<PyAny>> = once_cell::race::OnceBox::new();
        let find = || PyResult::Ok(Box::new($py.import($module)?.getattr($name)?.unbind()));
        FOUND.get_or_try_init(find).map(|found| found.bind($py))
    }};
}
pub(crate) use imported;

/// An interned string.
macro_rules! intern {
    ($py:expr, $text:literal) => {{
        use pyo3::types::PyString;
        static TEXT: once_cell::race::OnceBox<Py<PyString>> = once_cell::race::OnceBox::new();
        TEXT.get_or_init(|| Box::new(PyString::intern($py, $text).unbind())).bind($py)
    }};
}
pub(crate) use intern;

/// Fills the locking cells of PyO3 and the numpy crate, by using each feature that has one and that
/// our calls rely on.
pub fn fill_locking_cells(py: Python<'_>) -> PyResult<()> {
    py.get_type::<PanicException>();
    py.get_type::<PySequence>().module()?;
    PyTuple::empty(py).try_iter()?.size_hint();
    Path::new("").into_pyobject(py)?;
    // The numpy crate would panic where NumPy cannot be imported.
    py.import("numpy")?;
    numpy::npyffi::is_numpy_2(py);
    Ok(())
}
