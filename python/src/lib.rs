//! The native module of the Python package: converts arguments, and calls the host library.

mod allocation;
mod array;
mod async_exception;
mod borrow;
mod call;
mod callbacks;
mod closures;
mod constructors;
mod cuda_array_interface;
mod devices;
mod dlpack;
mod dtypes;
mod errors;
mod foreign;
mod functions;
mod graph;
mod interrupt;
mod kernels;
mod libraries;
mod machine;
mod method;
mod methods;
mod numpy_arrays;
mod once;
mod operand;
mod overrides;
mod primitives;
mod printing;
mod recording;
mod shapes;
mod sharing;
mod side_streams;
mod stream;
mod timestamp;
mod torch;
mod xla;

use callbacks::callback;
use once::{imported, intern};
use pyo3::prelude::*;

/// Use it through the `ferrokern` package.
// Forking, interruptions and the direct calls to PyTorch rely on the GIL, so a free-threaded Python
// must turn it on.
#[pymodule(gil_used = true)]
fn _native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    once::fill_locking_cells(module.py())?;
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add_function(wrap_pyfunction!(callbacks::set_callbacks, module)?)?;
    methods::register(module)?;
    module.add_class::<graph::Graph>()?;
    module.add_class::<stream::Stream>()?;
    module.add_class::<timestamp::Timestamp>()?;
    closures::register(module)?;
    constructors::register(module)?;
    kernels::register(module)?;
    devices::register(module)?;
    errors::register(module)?;
    ferrokern::untyped::on_out_of_memory(libraries::free_caches);
    interrupt::register();
    printing::register(module.py())?;
    machine::register(module)?;
    functions::register(module)?;
    primitives::register(module)?;
    xla::register(module)?;
    // PyO3 lists every name there, but which are public is for the package to say.
    module.delattr("__all__")
}

/// Adds functions to a module.
macro_rules! add_functions {
    ($module:expr, $($function:ident),*) => {
        $($module.add_function(pyo3::wrap_pyfunction!($function, $module)?)?;)*
    };
}
use add_functions;
