//! The streams on which PyTorch and CuPy would now queue their work.
//!
//! Every call on a shared array asks for them. So each library's C functions are looked up once and
//! called directly, since a Python function around them would cost more than they do.

use ferrokern::{Device, DeviceKind, Stream};
use once_cell::race::OnceBox;
use pyo3::exceptions::PyAttributeError;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyString, PyTuple};

use crate::{imported, intern};

type Object<'py> = Bound<'py, PyAny>;

/// A library's current stream.
pub struct Current {
    pub stream: Stream,
    /// Whether it is sure to stay alive after this call.
    pub is_kept: bool,
}

/// The current streams of PyTorch and CuPy on `device`, in that order and without the default
/// stream. The result is `None` if neither library is loaded, or if the device is not a GPU.
pub fn on(py: Python<'_>, device: Device) -> PyResult<Option<Vec<Current>>> {
    static TORCH: OnceBox<Torch> = OnceBox::new();
    static CUPY: OnceBox<CuPy> = OnceBox::new();
    let DeviceKind::Cuda(ordinal) = device.kind() else { return Ok(None) };
    let torch = find(&TORCH, intern!(py, "torch"), Torch::new)?;
    let cupy = find(&CUPY, intern!(py, "cupy"), CuPy::new)?;
    if matches!((&torch, &cupy), (Found::NotLoaded, Found::NotLoaded)) {
        return Ok(None);
    }
    // Both libraries' functions take this as their only argument.
    let ordinal = (ordinal,).into_pyobject(py)?;
    let mut streams = Vec::new();
    if let Found::Ready(torch) = torch {
        streams.extend(torch.side_stream(device, &ordinal)?);
    }
    if let Found::Ready(cupy) = cupy {
        streams.extend(cupy.side_stream(device, &ordinal)?);
    }
    Ok(Some(streams))
}

enum Found<T: 'static> {
    NotLoaded,
    /// The library is loaded, but cannot have any work on a GPU yet.
    Idle,
    Ready(&'static T),
}

/// The functions of the library `name`, which `look_up` takes from its module on first use.
fn find<T>(
    cell: &'static OnceBox<T>,
    name: &Bound<'_, PyString>,
    look_up: fn(&Object<'_>) -> PyResult<Option<T>>,
) -> PyResult<Found<T>> {
    if let Some(known) = cell.get() {
        return Ok(Found::Ready(known));
    }
    let modules = imported!(name.py(), "sys", "modules")?.cast::<PyDict>()?;
    let Some(module) = modules.get_item(name)?.filter(|module| !module.is_none()) else {
        return Ok(Found::NotLoaded);
    };
    let is_importing = || {
        let spec = module.getattr_opt(intern!(name.py(), "__spec__"))?;
        let flag = spec.map(|spec| spec.getattr_opt(intern!(name.py(), "_initializing")));
        flag.transpose()?.flatten().map_or(Ok(false), |flag| flag.is_truthy())
    };
    match look_up(&module) {
        Ok(Some(functions)) => Ok(Found::Ready(cell.get_or_init(|| Box::new(functions)))),
        Ok(None) => Ok(Found::Idle),
        // Another thread is still importing the library.
        Err(error) if error.is_instance_of::<PyAttributeError>(name.py()) && is_importing()? => {
            Ok(Found::Idle)
        }
        Err(error) => Err(error),
    }
}

struct Torch {
    /// Gives the handle of the current stream.
    handle: Py<PyAny>,
    /// Gives a tuple that starts with PyTorch's id for the current stream.
    identity: Py<PyAny>,
}

impl Torch {
    /// `None` until PyTorch has started to use CUDA.
    fn new(torch: &Object<'_>) -> PyResult<Option<Self>> {
        let py = torch.py();
        if !torch.getattr(intern!(py, "cuda"))?.getattr(intern!(py, "_initialized"))?.is_truthy()? {
            return Ok(None);
        }
        let core = torch.getattr("_C")?;
        Ok(Some(Self {
            handle: core.getattr("_cuda_getCurrentRawStream")?.unbind(),
            identity: core.getattr("_cuda_getCurrentStream")?.unbind(),
        }))
    }

    fn side_stream(
        &self,
        device: Device,
        ordinal: &Bound<'_, PyTuple>,
    ) -> PyResult<Option<Current>> {
        let py = ordinal.py();
        let handle: usize = self.handle.bind(py).call1(ordinal)?.extract()?;
        if handle == 0 {
            return Ok(None);
        }
        // PyTorch never destroys its own streams. An external one has its handle as its id.
        let is_kept = self.identity.bind(py).call1(ordinal)?.get_item(0)?.ne(handle)?;
        // SAFETY: it is PyTorch's current stream on this device, which lives at least for this call.
        // Callers keep it for longer only if it `is_kept`.
        Ok(Some(Current { stream: unsafe { Stream::borrowed(device, handle, ()) }, is_kept }))
    }
}

struct CuPy {
    current_stream: Py<PyAny>,
    /// The class of the streams that CuPy owns, rather than borrows.
    own_class: Py<PyAny>,
}

impl CuPy {
    fn new(cupy: &Object<'_>) -> PyResult<Option<Self>> {
        let cuda = cupy.getattr("cuda")?;
        Ok(Some(Self {
            current_stream: cuda.getattr("get_current_stream")?.unbind(),
            own_class: cuda.getattr("Stream")?.unbind(),
        }))
    }

    fn side_stream(
        &self,
        device: Device,
        ordinal: &Bound<'_, PyTuple>,
    ) -> PyResult<Option<Current>> {
        let py = ordinal.py();
        let stream = self.current_stream.bind(py).call1(ordinal)?;
        let handle: usize = stream.getattr(intern!(py, "ptr"))?.extract()?;
        if handle == 0 {
            return Ok(None);
        }
        let is_kept = stream.get_type().is(&self.own_class);
        // SAFETY: it is CuPy's current stream on this device, which lives at least for this call.
        // Callers keep it for longer only if it `is_kept`, and the object then keeps it alive.
        let stream = unsafe { Stream::borrowed(device, handle, stream.unbind()) };
        Ok(Some(Current { stream, is_kept }))
    }
}
