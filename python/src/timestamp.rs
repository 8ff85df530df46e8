//! The device's clock, for `fk.testing.time`.

use ferrokern::Stream;
use pyo3::prelude::*;

use crate::devices::{self, DeviceArgument};
use crate::errors::detached;
use crate::stream;

/// The time at which a stream has done the work that it has now.
#[pyclass(module = "ferrokern._native", frozen)]
pub struct Timestamp(ferrokern::Timestamp);

#[pymethods]
impl Timestamp {
    /// `foreign` is the handle of another library's stream, to use in place of our current one.
    #[new]
    fn new(py: Python<'_>, device: DeviceArgument<'_, '_>, foreign: usize) -> PyResult<Self> {
        let device = devices::parse_or_default(py, device)?;
        // SAFETY: it is that library's current stream, and is used only during this call.
        let theirs = (foreign != 0).then(|| unsafe { Stream::borrowed(device, foreign, ()) });
        let stream = theirs.map_or_else(|| stream::current(device), stream::or_recorder);
        detached(py, || stream.timestamp()).map(Self)
    }

    fn seconds_since(&self, py: Python<'_>, earlier: &Self) -> PyResult<f64> {
        detached(py, || self.0.since(&earlier.0)).map(|time| time.as_secs_f64())
    }
}
