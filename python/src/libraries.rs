//! Other libraries' arrays. What differs from one library to the next is in `_libraries.py`.

use ferrokern::untyped::{DType, DynArray, Layout, Lender};
use ferrokern::{Device, DeviceKind, Stream};
use pyo3::exceptions::PyMemoryError;
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use crate::array::Array;
use crate::errors::{OrRaise, interruption};
use crate::sharing::Watched;
use crate::{cuda_array_interface, dlpack, graph, imported, intern};

/// What an array is borrowed for.
#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    Input,
    Output,
    /// A result that the library has just allocated, on its current stream.
    Result,
    /// To live on in an `fk.Array`.
    View,
}

/// Another library's memory, as an exchange protocol describes it.
pub struct Foreign {
    pub address: usize,
    pub dtype: DType,
    pub layout: Layout,
    pub writable: bool,
    pub device: Device,
    /// The stream on which its contents become ready, if that is not the library's current one.
    pub stream: Option<Stream>,
    pub owner: Box<dyn Send + Sync>,
}

/// A `_libraries.Library`.
#[derive(Clone)]
pub struct Library<'py>(Bound<'py, PyAny>);

impl<'py> Library<'py> {
    /// The library of `object`, if it offers an exchange protocol.
    pub fn of(object: &Bound<'py, PyAny>) -> PyResult<Option<Self>> {
        let library =
            imported!(object.py(), "ferrokern._libraries", "library_of")?.call1((object,))?;
        Ok((!library.is_none()).then_some(Self(library)))
    }

    /// Whether work on its arrays belongs on a stream of its own choosing.
    pub fn has_current_stream(&self) -> bool {
        self.flag(intern!(self.0.py(), "has_current_stream")).unwrap_or(false)
    }

    /// Whether temporary arrays beside its own should come from its allocator.
    pub fn lends_scratch(&self) -> bool {
        self.flag(intern!(self.0.py(), "lends_scratch")).unwrap_or(false)
    }

    pub fn unbind(&self) -> Py<PyAny> {
        self.0.clone().unbind()
    }

    fn flag(&self, name: &Bound<'py, pyo3::types::PyString>) -> PyResult<bool> {
        self.0.getattr(name)?.extract()
    }

    /// A view of `object`. With `as_host`, CPU memory may be copied to any device.
    pub fn borrow(
        &self,
        object: &Bound<'py, PyAny>,
        name: &str,
        purpose: Purpose,
        as_host: bool,
    ) -> PyResult<DynArray> {
        let py = object.py();
        let object = self
            .0
            .call_method1(intern!(py, "checked"), (object, name, purpose != Purpose::Input))?;
        let has_streams = self.has_current_stream();
        let use_dlpack = self.flag(intern!(py, "speaks_dlpack"))?;
        let foreign = match use_dlpack {
            true => dlpack::import(&object, name, has_streams)?,
            false => cuda_array_interface::import(&object, name)?,
        };
        let Foreign { address, dtype, layout, writable, device, stream, mut owner } = foreign;
        let lender = match device.kind() {
            DeviceKind::Cuda(ordinal) if has_streams => {
                let arguments = (&object, ordinal, purpose == Purpose::Result);
                let current = self.0.call_method1(intern!(py, "current_stream"), arguments)?;
                let (handle, keeper, is_guarded): (usize, Py<PyAny>, bool) = current.extract()?;
                if !is_guarded {
                    // This is dropped later, in a batch and without the GIL. A DLPack deleter would
                    // take the GIL each time, where PyO3 only notes the reference.
                    owner = Box::new(object.clone().unbind());
                }
                // SAFETY: the library's stream on this device, which `keeper` keeps alive.
                let stream = Some(unsafe { Stream::borrowed(device, handle, keeper) });
                Lender::Device { device, stream, hold: !is_guarded || purpose == Purpose::View }
            }
            DeviceKind::Cpu if as_host => Lender::Host,
            _ => Lender::Device { device, stream, hold: true },
        };
        let writable = writable && self.flag(intern!(py, "is_mutable"))?;
        let outlives_call = purpose == Purpose::View || graph::is_recording();
        let watch = match outlives_call {
            true => Some(self.0.call_method1(intern!(py, "watch"), (&object,))?),
            false => None,
        };
        // SAFETY: the protocol promises the memory for as long as `owner` lives. PyTorch can move
        // it all the same, so `sharing::run` checks for that before each later use.
        let array = unsafe {
            match watch.filter(|functions| !functions.is_none()) {
                Some(functions) => {
                    let owner = Watched::new(&object, &functions, owner)?;
                    DynArray::borrowed(address, dtype, layout, writable, lender, owner)
                }
                None => DynArray::borrowed(address, dtype, layout, writable, lender, owner),
            }
        };
        let array = array.or_raise()?;
        if outlives_call {
            array.mark_shared();
        }
        Ok(array)
    }

    /// A new array of this library beside `like`, if it can make one for us to fill.
    pub fn empty(
        &self,
        like: &Bound<'py, PyAny>,
        device: Device,
        shape: &[usize],
        dtype: DType,
    ) -> PyResult<Option<Bound<'py, PyAny>>> {
        let py = like.py();
        let shape = PyTuple::new(py, shape)?;
        let make = || self.0.call_method1(intern!(py, "empty"), (like, &shape, dtype.name()));
        let array = with_room(py, device, make)?;
        Ok((!array.is_none()).then_some(array))
    }

    /// One of our arrays as one of this library's, beside `like`.
    pub fn adopt(&self, array: DynArray, like: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        self.0.call_method1(intern!(like.py(), "adopt"), (Array(array), like))
    }

    /// Tells the library that we have changed `object` in place.
    pub fn note_write(&self, object: &Bound<'py, PyAny>) -> PyResult<()> {
        self.0.call_method1(intern!(object.py(), "note_write"), (object,)).map(drop)
    }
}

/// Has PyTorch and CuPy give back the memory that they cache on a GPU.
pub fn free_caches(device: Device) -> ferrokern::Result<()> {
    let DeviceKind::Cuda(ordinal) = device.kind() else { return Ok(()) };
    let free = |py: Python<'_>| {
        imported!(py, "ferrokern._libraries", "free_caches")?.call1((ordinal,)).map(drop)
    };
    Python::try_attach(|py| free(py).map_err(interruption)).unwrap_or(Ok(()))
}

/// Has another library `allocate`. If the device is full, this empties every cache, ours too, and
/// tries once more.
pub fn with_room<T>(
    py: Python<'_>,
    device: Device,
    allocate: impl Fn() -> PyResult<T>,
) -> PyResult<T> {
    allocate().or_else(|error| {
        let make_room = || device.empty_cache().and_then(|()| free_caches(device));
        // During a capture the caches cannot be emptied, and the first error says more.
        if !error.is_instance_of::<PyMemoryError>(py) || py.detach(make_room).is_err() {
            return Err(error);
        }
        allocate()
    })
}
