//! Finds the library that an array belongs to. What differs from one library to the next is in
//! `_libraries.py`, and is read from there once for each type of array.

use ferrokern::untyped::DynArray;
use ferrokern::{Device, DeviceKind};
use once_cell::race::OnceBox;
use pyo3::exceptions::PyMemoryError;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyType};

use crate::array::Array;
use crate::dlpack::ExchangeApi;
use crate::errors::interruption;
use crate::torch::Torch;
use crate::{callback, intern};

type Object<'py> = Bound<'py, PyAny>;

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

/// A library of arrays, such as PyTorch or CuPy.
#[pyclass(module = "ferrokern._native", frozen)]
pub struct Library {
    /// Its `_libraries.Library`, which documents the flags below.
    pub adapter: Py<PyAny>,
    pub speaks_dlpack: bool,
    pub has_current_stream: bool,
    pub is_mutable: bool,
    /// DLPack's table of C functions, if the library has a current stream and offers one.
    pub exchange_api: Option<ExchangeApi>,
    /// The direct calls, if the library is PyTorch.
    pub torch: Option<Torch>,
}

/// The library of each type of array that has been seen, unless it depends on the instance.
fn by_type(py: Python<'_>) -> &Bound<'_, PyDict> {
    static BY_TYPE: OnceBox<Py<PyDict>> = OnceBox::new();
    BY_TYPE.get_or_init(|| Box::new(PyDict::new(py).unbind())).bind(py)
}

/// `torch.Tensor` and its library, once one has been seen. Most foreign operands are of that type, and
/// comparing it is cheaper than a look-up in [`by_type`].
static PLAIN_TENSOR: OnceBox<(Py<PyType>, Py<Library>)> = OnceBox::new();

impl Library {
    /// The library of `object`, if it is a `torch.Tensor` and no subclass.
    pub fn of_plain_tensor(object: &Object<'_>) -> Option<&'static Py<Self>> {
        let (class, library) = PLAIN_TENSOR.get()?;
        (object.get_type_ptr().cast() == class.as_ptr()).then_some(library)
    }

    /// The library of `object`, if [`find`](Self::find) has found it for the same type before.
    pub fn known<'py>(object: &Object<'py>) -> PyResult<Option<Bound<'py, Self>>> {
        if let Some(library) = Self::of_plain_tensor(object) {
            return Ok(Some(library.bind(object.py()).clone()));
        }
        let found = by_type(object.py()).get_item(object.get_type())?;
        Ok(found.map(Bound::cast_into_exact).transpose()?)
    }

    /// The library of `object`, if it offers an exchange protocol.
    pub fn find<'py>(object: &Object<'py>) -> PyResult<Option<Bound<'py, Self>>> {
        let py = object.py();
        let adapter = callback!(py, library_of)?.call1((object,))?;
        if adapter.is_none() {
            return Ok(None);
        }
        let flag = |name| adapter.getattr(name)?.is_truthy();
        let has_current_stream = flag(intern!(py, "has_current_stream"))?;
        let is_torch = flag(intern!(py, "is_torch"))?;
        let library = Self {
            adapter: adapter.clone().unbind(),
            speaks_dlpack: flag(intern!(py, "speaks_dlpack"))?,
            has_current_stream,
            is_mutable: flag(intern!(py, "is_mutable"))?,
            // The table's functions order no streams, so they serve only where we do that ourselves.
            exchange_api: if has_current_stream { ExchangeApi::of(object)? } else { None },
            torch: is_torch.then(|| Torch::new(&adapter, object)).transpose()?,
        };
        let library = Bound::new(py, library)?;
        if flag(intern!(py, "is_known_by_type"))? {
            by_type(py).set_item(object.get_type(), &library)?;
        }
        if is_torch && object.get_type().is(adapter.getattr("torch")?.getattr("Tensor")?) {
            PLAIN_TENSOR
                .get_or_init(|| Box::new((object.get_type().into(), library.clone().into())));
        }
        Ok(Some(library))
    }

    /// One of our arrays as one of this library's, on the same device as `like`.
    pub fn adopt<'py>(&self, array: DynArray, like: &Object<'py>) -> PyResult<Object<'py>> {
        let py = like.py();
        self.adapter.bind(py).call_method1(intern!(py, "adopt"), (Array(array), like))
    }
}

/// Has PyTorch and CuPy give back the memory that they cache on a GPU.
pub fn free_caches(device: Device) -> ferrokern::Result<()> {
    let DeviceKind::Cuda(ordinal) = device.kind() else { return Ok(()) };
    let free = |py: Python<'_>| callback!(py, free_caches)?.call1((ordinal,)).map(drop);
    Python::try_attach(|py| free(py).map_err(interruption)).unwrap_or(Ok(()))
}

/// Calls `allocate`, which asks another library for memory. If the device is full, this empties every cache, ours too, and
/// tries once more.
pub fn retry_if_full<T>(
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
