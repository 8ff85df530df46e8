//! The device's clock, for `fk.testing.time`.

use pyo3::prelude::*;

use crate::devices::{self, DeviceArgument};
use crate::errors::detached;
use crate::{side_streams, stream};

/// The time at which a stream finishes the work that is queued on it now, like a CUDA event.
#[pyclass(module = "ferrokern._native", frozen)]
pub struct Timestamp(ferrokern::Timestamp);

#[pymethods]
impl Timestamp {
    /// If PyTorch, or else CuPy, is on a side stream, the timestamp is recorded there and not on
    /// our current stream.
    #[new]
    fn new(py: Python<'_>, device: DeviceArgument<'_, '_>) -> PyResult<Self> {
        let device = devices::parse_or_default(py, device)?;
        let theirs = side_streams::on(py, device)?.into_iter().flatten().next().map(|it| it.stream);
        let stream = theirs.map_or_else(|| stream::current(device), stream::or_recorder);
        detached(py, || stream.timestamp()).map(Self)
    }

    fn seconds_since(&self, py: Python<'_>, earlier: &Self) -> PyResult<f64> {
        detached(py, || self.0.since(&earlier.0)).map(|time| time.as_secs_f64())
    }
}
