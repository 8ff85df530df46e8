//! What `ferrokern doctor` and `ferrokern setup` ask about this machine.

use std::path::PathBuf;

use ferrokern::untyped::Driver;
use ferrokern::untyped::kernel::{self, Installation};
use pyo3::prelude::*;

use crate::errors::{CudaError, detached};

/// Returns the driver's CUDA version and its number of GPUs, or else the reason that there is no
/// driver. A broken driver raises an exception.
#[pyfunction]
fn probe_driver(py: Python<'_>) -> PyResult<(Option<String>, u32, Option<String>)> {
    match py.detach(Driver::probe) {
        Driver::Working { cuda, gpus } => Ok((Some(cuda), gpus, None)),
        Driver::Missing(why) => Ok((None, 0, Some(why))),
        Driver::Broken(error) => Err(CudaError::new_err(error.to_string())),
        other => Err(CudaError::new_err(format!("{other:?}"))),
    }
}

/// The tools that this machine has for compiling kernels.
#[pyclass(module = "ferrokern._native", frozen, get_all)]
struct Tools {
    rust_version: &'static str,
    rust: Option<PathBuf>,
    cache: Option<PathBuf>,
    is_set_up: bool,
}

#[pymethods]
impl Tools {
    #[new]
    fn new(py: Python<'_>) -> Self {
        let Installation { rust, cache, is_set_up, .. } = py.detach(Installation::inspect);
        Self { rust_version: Installation::RUST_VERSION, rust, cache, is_set_up }
    }
}

/// Does the one-time set-up for compiling kernels.
#[pyfunction]
fn set_up(py: Python<'_>) -> PyResult<()> {
    detached(py, kernel::set_up)
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    crate::add_functions!(module, probe_driver, set_up);
    module.add_class::<Tools>()
}
