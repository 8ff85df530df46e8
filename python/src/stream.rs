//! `fk.Stream`, and each thread's current streams.

use std::cell::RefCell;

use ferrokern::Device;
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use crate::devices::{self, DeviceArgument};
use crate::errors::detached;
use crate::recording::recorder_for;

thread_local! {
    /// The streams whose `with` blocks this thread is in, innermost last.
    static ENTERED: RefCell<Vec<ferrokern::Stream>> = const { RefCell::new(Vec::new()) };
}

/// This thread's stream for `device`.
pub fn current(device: Device) -> ferrokern::Stream {
    let entered = ENTERED
        .with_borrow(|entered| entered.iter().rfind(|stream| stream.device() == device).cloned());
    or_recorder(entered.unwrap_or_else(|| device.default_stream()))
}

/// Returns `stream`, or the recording stream if this thread is recording a graph. A graph captures
/// the work of every stream.
pub fn or_recorder(stream: ferrokern::Stream) -> ferrokern::Stream {
    recorder_for(&stream).unwrap_or(stream)
}

/// A queue of work on one device, which runs concurrently with other streams.
///
/// Inside `with stream:`, this thread's work for that device is queued on it. Arrays remember the
/// streams that use them, so passing an array from one stream to another needs no synchronisation.
#[pyclass(module = "ferrokern", frozen)]
pub struct Stream(pub ferrokern::Stream);

#[pymethods]
impl Stream {
    #[new]
    #[pyo3(signature = (device=None))]
    fn new(py: Python<'_>, device: DeviceArgument<'_, '_>) -> PyResult<Self> {
        let device = devices::parse_or_default(py, device)?;
        detached(py, || ferrokern::Stream::new(device)).map(Self)
    }

    /// The name of its device.
    #[getter]
    fn device(&self) -> String {
        self.0.device().to_string()
    }

    /// The CUstream, as an integer. It is 0 on "cpu" and "sim".
    #[getter]
    fn handle(&self) -> usize {
        self.0.handle()
    }

    /// Wait for all work that was queued so far.
    fn synchronize(&self, py: Python<'_>) -> PyResult<()> {
        detached(py, || self.0.synchronize())
    }

    /// Whether all work that was queued so far is done.
    fn is_idle(&self, py: Python<'_>) -> PyResult<bool> {
        detached(py, || self.0.is_idle())
    }

    /// Make later work on this stream wait until all that `other` has queued so far is done.
    fn wait_for(&self, py: Python<'_>, other: &Self) -> PyResult<()> {
        detached(py, || self.0.wait_for(&other.0))
    }

    /// The protocol by which other CUDA libraries take a stream.
    fn __cuda_stream__(&self) -> (u32, usize) {
        (0, self.handle())
    }

    fn __enter__(this: Bound<'_, Self>) -> Bound<'_, Self> {
        ENTERED.with_borrow_mut(|entered| entered.push(this.get().0.clone()));
        this
    }

    #[pyo3(signature = (*_exception))]
    fn __exit__(&self, _exception: &Bound<'_, PyTuple>) {
        // Generators can leave their `with` blocks out of order.
        ENTERED.with_borrow_mut(|entered| {
            if let Some(position) = entered.iter().rposition(|stream| *stream == self.0) {
                entered.remove(position);
            }
        });
    }

    fn __repr__(&self) -> String {
        format!("<ferrokern.Stream {:#x} on {}>", self.handle(), self.device())
    }
}
