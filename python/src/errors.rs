//! The host library's errors as Python exceptions.

#![expect(clippy::disallowed_types, reason = "`register` fills the exceptions' cells on import")]

use std::cell::Cell;

use ferrokern::{Error, Panic};
use pyo3::exceptions::{
    PyIndexError, PyMemoryError, PyOverflowError, PyRuntimeError, PyTypeError, PyValueError,
};
use pyo3::prelude::*;

use crate::printing;

pyo3::create_exception!(
    ferrokern,
    CudaError,
    PyRuntimeError,
    "The GPU is not available, or its driver refused a call."
);
pyo3::create_exception!(
    ferrokern,
    KernelPanic,
    PyRuntimeError,
    "A kernel panicked. It has the attributes file, line, column, block, thread and message."
);
pyo3::create_exception!(ferrokern, CompileError, PyRuntimeError, "Kernels could not be compiled.");

thread_local! {
    /// The exception that Python raised while the host library was running, such as
    /// `KeyboardInterrupt` during a compile.
    static INTERRUPTION: Cell<Option<PyErr>> = const { Cell::new(None) };
    static MAY_BE_INTERRUPTED: Cell<bool> = const { Cell::new(true) };
}

/// Runs `work` without looking for Ctrl-C. That would take the GIL, whose holder may be waiting for
/// this thread if it is another library's.
pub fn uninterrupted<T>(work: impl FnOnce() -> T) -> T {
    let before = MAY_BE_INTERRUPTED.replace(false);
    let outcome = work();
    MAY_BE_INTERRUPTED.set(before);
    outcome
}

fn is_interrupted() -> bool {
    if !MAY_BE_INTERRUPTED.get() {
        return false;
    }
    let raised = Python::try_attach(|py| py.check_signals().err()).flatten();
    raised.map(interruption).is_some()
}

/// Stores an exception while its `Error` passes through the host library, so that [`exception`] can
/// raise it again afterwards.
pub fn interruption(error: PyErr) -> Error {
    INTERRUPTION.set(Some(error));
    Error::Interrupted
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    ferrokern::untyped::kernel::on_interrupt(is_interrupted);
    module.add("CompileError", module.py().get_type::<CompileError>())?;
    module.add("CudaError", module.py().get_type::<CudaError>())?;
    module.add("KernelPanic", module.py().get_type::<KernelPanic>())
}

pub trait OrRaise<T> {
    /// Turns an error into the exception that NumPy would raise, or into one of ours.
    fn or_raise(self) -> PyResult<T>;
}

impl<T> OrRaise<T> for ferrokern::Result<T> {
    fn or_raise(self) -> PyResult<T> {
        self.map_err(exception)
    }
}

#[cold]
pub fn exception(error: Error) -> PyErr {
    let message = error.to_string();
    match error {
        Error::Shape(_) | Error::Invalid(_) | Error::DeviceMismatch { .. } => {
            PyValueError::new_err(message)
        }
        Error::DType(_) => PyTypeError::new_err(message),
        Error::Index(_) => PyIndexError::new_err(message),
        Error::Overflow(_) => PyOverflowError::new_err(message),
        Error::OutOfMemory { .. } => PyMemoryError::new_err(message),
        Error::Unavailable(_) | Error::Cuda { .. } => CudaError::new_err(message),
        Error::KernelPanic(panic) => Python::attach(|py| {
            if panic.is_promised {
                crate::async_exception::withdraw(py);
            }
            kernel_panic(py, &panic).unwrap_or_else(|error| error)
        }),
        Error::Compile(_) => CompileError::new_err(message),
        Error::Interrupted => INTERRUPTION.take().unwrap_or_else(|| CompileError::new_err(message)),
        Error::Axis { axis, rank } => Python::attach(|py| {
            let class = crate::imported!(py, "numpy.exceptions", "AxisError");
            class
                .and_then(|class| class.call1((axis, rank)))
                .map_or_else(|error| error, PyErr::from_value)
        }),
        _ => PyRuntimeError::new_err(message),
    }
}

pub fn kernel_panic(py: Python<'_>, panic: &Panic) -> PyResult<PyErr> {
    if let (true, Some(message)) = (panic.is_bad_index, &panic.message) {
        return Ok(PyIndexError::new_err(message.clone()));
    }
    let error = KernelPanic::new_err(panic.to_string());
    let place = panic.place.as_ref();
    let value = error.value(py);
    value.setattr("file", place.map(|place| &place.file))?;
    value.setattr("line", place.map(|place| place.line))?;
    value.setattr("column", place.map(|place| place.column))?;
    value.setattr("block", (panic.block.x, panic.block.y, panic.block.z))?;
    value.setattr("thread", (panic.thread.x, panic.thread.y, panic.thread.z))?;
    value.setattr("message", &panic.message)?;
    Ok(error)
}

/// Runs `work` without the GIL. Anything that can block must run in this way.
pub fn detached<T: Send>(
    py: Python<'_>,
    work: impl FnOnce() -> ferrokern::Result<T> + Send,
) -> PyResult<T> {
    printing::write_after(py, py.detach(work).or_raise())
}

/// The name of an object's type, for a message.
pub fn type_name(object: &Bound<'_, PyAny>) -> String {
    object
        .get_type()
        .fully_qualified_name()
        .map_or_else(|_| "an object".into(), |name| name.to_string())
}
