//! Choosing devices, and asking about them.

use ferrokern::{Device, DeviceKind};
use pyo3::prelude::*;

use crate::errors::{OrRaise, detached};

/// A `device=` argument: a name, or anything that prints as one, such as a `torch.device`.
pub type DeviceArgument<'a, 'py> = Option<&'a Bound<'py, PyAny>>;

pub fn open(py: Python<'_>, kind: DeviceKind) -> PyResult<Device> {
    // Creating a context is slow, so it runs without the GIL. Releasing the GIL has a cost, so it
    // is kept for a device that is already open.
    match Device::opened().find(|device| device.kind() == kind) {
        Some(device) => Ok(device),
        None => detached(py, || Device::new(kind)),
    }
}

pub fn parse(device: DeviceArgument<'_, '_>) -> PyResult<Option<Device>> {
    device.map(|device| open(device.py(), device.str()?.to_cow()?.parse().or_raise()?)).transpose()
}

pub fn default(py: Python<'_>) -> PyResult<Device> {
    // The environment is read with the GIL held, since other Python threads may change it.
    let kind = match DeviceKind::configured().or_raise()? {
        Some(kind) => kind,
        None => detached(py, DeviceKind::first)?,
    };
    open(py, kind)
}

pub fn parse_or_default(py: Python<'_>, device: DeviceArgument<'_, '_>) -> PyResult<Device> {
    parse(device)?.map_or_else(|| default(py), Ok)
}

fn for_one_or_all(
    py: Python<'_>,
    device: DeviceArgument<'_, '_>,
    action: fn(Device) -> ferrokern::Result<()>,
) -> PyResult<()> {
    let chosen = parse(device)?;
    detached(py, || chosen.map_or_else(|| Device::opened().try_for_each(action), action))
}

/// The names of the devices that can be used: the GPUs, then "cpu" and "sim".
#[pyfunction]
fn devices(py: Python<'_>) -> PyResult<Vec<String>> {
    Ok(detached(py, DeviceKind::available)?.iter().map(ToString::to_string).collect())
}

/// The name of the device that is used where none is chosen.
///
/// It is FERROKERN_DEVICE if that is set, or else the first GPU, or else "cpu".
#[pyfunction]
fn default_device(py: Python<'_>) -> PyResult<String> {
    Ok(default(py)?.to_string())
}

/// Make "sim" act like a GPU of this architecture, and return the one before.
#[pyfunction]
fn simulate(arch: &str) -> PyResult<String> {
    Device::simulate(arch).or_raise()
}

/// Wait for all work on a device, or on every device in use.
#[pyfunction]
#[pyo3(signature = (device=None))]
fn synchronize(py: Python<'_>, device: DeviceArgument<'_, '_>) -> PyResult<()> {
    for_one_or_all(py, device, Device::synchronize)
}

/// Release cached memory, on a device or on every device in use. This waits for the device.
#[pyfunction]
#[pyo3(signature = (device=None))]
fn empty_cache(py: Python<'_>, device: DeviceArgument<'_, '_>) -> PyResult<()> {
    for_one_or_all(py, device, Device::empty_cache)
}

/// How a device's memory is used, in bytes.
#[pyclass(module = "ferrokern", frozen, get_all, eq)]
#[derive(PartialEq)]
struct MemoryInfo {
    /// Held by live arrays that ferrokern allocated.
    used: usize,
    /// Freed, but kept for reuse by later arrays.
    cached: usize,
    /// What the device has left, for any program.
    free: usize,
    /// The device's total memory.
    total: usize,
    /// FERROKERN_MEMORY_LIMIT, or None.
    limit: Option<usize>,
}

#[pymethods]
impl MemoryInfo {
    fn __repr__(&self) -> String {
        let Self { used, cached, free, total, limit } = self;
        let limit = limit.map_or("None".into(), |limit| limit.to_string());
        format!(
            "MemoryInfo(used={used}, cached={cached}, free={free}, total={total}, limit={limit})"
        )
    }
}

/// How much of a device's memory is in use.
#[pyfunction]
#[pyo3(signature = (device=None))]
fn memory_info(py: Python<'_>, device: DeviceArgument<'_, '_>) -> PyResult<MemoryInfo> {
    let device = parse_or_default(py, device)?;
    let ferrokern::MemoryInfo { used, cached, free, total, limit, .. } =
        detached(py, || device.memory_info())?;
    Ok(MemoryInfo { used, cached, free, total, limit })
}

/// A one-line description of a device.
#[pyfunction]
#[pyo3(signature = (device=None))]
fn describe(py: Python<'_>, device: DeviceArgument<'_, '_>) -> PyResult<String> {
    parse_or_default(py, device)?.description().or_raise()
}

/// The numbers of copies to and from a device so far.
#[pyfunction]
#[pyo3(signature = (device=None))]
fn traffic(py: Python<'_>, device: DeviceArgument<'_, '_>) -> PyResult<(u64, u64)> {
    let traffic = parse_or_default(py, device)?.traffic();
    Ok((traffic.uploads, traffic.downloads))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    crate::add_functions!(
        module,
        devices,
        default_device,
        simulate,
        synchronize,
        empty_cache,
        memory_info,
        describe,
        traffic
    );
    module.add_class::<MemoryInfo>()
}
