//! Results and temporary arrays from the allocator of the operands' library, which knows that
//! library's streams and keeps its memory in one pool.

use std::any::Any;

use ferrokern::untyped::{Allocator, DType, DynArray, Layout};
use ferrokern::{Device, Error, Stream};
use pyo3::exceptions::PyMemoryError;
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use crate::errors::{OrRaise, interruption};
use crate::foreign::Foreign;
use crate::intern;
use crate::libraries::{self, Library, Purpose};
use crate::operand::Operand;
use crate::torch::ThreadState;

type Object<'py> = Bound<'py, PyAny>;

/// A new array, by the way that it was made.
enum Allocated<'py> {
    /// By PyTorch's C function, so it is exactly what was asked for.
    Directly(Object<'py>),
    /// By Python code, which may have returned anything. It is `None` if the library cannot allocate.
    ByAdapter(Object<'py>),
}

/// A new row-major array of the same library as `like`, which is on `device`.
fn allocate<'py>(
    library: &Library,
    like: &Object<'py>,
    device: Device,
    layout: &Layout,
    dtype: DType,
    thread: &ThreadState,
) -> PyResult<Allocated<'py>> {
    let py = like.py();
    let by_adapter = || {
        let arguments = (like, PyTuple::new(py, layout.shape())?, dtype.name());
        let array = library.adapter.bind(py).call_method1(intern!(py, "empty"), arguments)?;
        Ok(Allocated::ByAdapter(array))
    };
    libraries::retry_if_full(py, device, || {
        let Some(torch) = &library.torch else { return by_adapter() };
        (torch.empty(py, device, layout, dtype, thread))
            .and_then(|tensor| tensor.map(Allocated::Directly).map_or_else(by_adapter, Ok))
            .map_err(|error| torch.allocation_error(py, device, error))
    })
}

/// A new array of the same library and on the same device as `like`, and our view of it. It is
/// `None` if the library cannot allocate. `as_host` is as for [`Library::borrow`].
pub fn result<'py>(
    library: &Library,
    like: &Operand<'py>,
    shape: &[usize],
    dtype: DType,
    as_host: bool,
    thread: &ThreadState,
) -> PyResult<Option<(Object<'py>, Box<DynArray>)>> {
    let (device, layout) =
        (like.array().device(), Layout::contiguous(shape, dtype.size()).or_raise()?);
    match allocate(library, &like.object, device, &layout, dtype, thread)? {
        Allocated::Directly(tensor) => {
            let foreign = Foreign {
                address: address_of(library, &tensor)?,
                dtype,
                layout,
                writable: true,
                device,
                // The tensor was allocated on the current stream, which `like` has already asked for.
                stream: like.array().producer_stream().cloned(),
                owner: Box::new(tensor.clone().unbind()),
            };
            let view = library.view(&tensor, foreign, Purpose::Result, as_host, true)?;
            Ok(Some((tensor, view)))
        }
        Allocated::ByAdapter(array) if array.is_none() => Ok(None),
        Allocated::ByAdapter(array) => {
            let view = library.borrow(&array, "out", Purpose::Result, as_host, thread)?;
            Ok(Some((array, view)))
        }
    }
}

fn address_of(library: &Library, tensor: &Object<'_>) -> PyResult<usize> {
    library.torch.as_ref().expect("only PyTorch allocates tensors").address_of(tensor)
}

/// PyTorch's allocator, on the device of the tensor `like`.
struct TorchAllocator {
    library: Py<Library>,
    like: Py<PyAny>,
}

// SAFETY: PyTorch's allocators align each block to 64 bytes or more, and give a freed block only to
// later work on the stream that was current when it was allocated. `with_temporaries` checks that
// this is the stream in use.
unsafe impl Allocator for TorchAllocator {
    fn allocate(
        &self,
        stream: &Stream,
        bytes: usize,
    ) -> ferrokern::Result<(usize, Box<dyn Any + Send + Sync>)> {
        let (device, layout) = (stream.device(), Layout::contiguous(&[bytes], 1)?);
        Python::attach(|py| {
            let library = self.library.get();
            let thread = ThreadState::default();
            let block = allocate(library, self.like.bind(py), device, &layout, DType::U8, &thread)
                .and_then(|(Allocated::Directly(tensor) | Allocated::ByAdapter(tensor))| {
                    Ok((address_of(library, &tensor)?, Box::new(tensor.unbind()) as _))
                });
            block.map_err(|error| match error.is_instance_of::<PyMemoryError>(py) {
                true => Error::OutOfMemory { device, bytes, reason: error.value(py).to_string() },
                false => interruption(error),
            })
        })
    }
}

/// `stream`, with its temporary arrays from PyTorch if an operand is a tensor that is used on that
/// stream. Only PyTorch's own allocator can serve a CUDA graph that PyTorch captures.
pub fn with_temporaries<'a, 'py: 'a>(
    operands: impl IntoIterator<Item = &'a Operand<'py>>,
    stream: Stream,
) -> Stream {
    let can_allocate = |operand: &&Operand<'py>| {
        operand.library.as_ref().is_some_and(|library| library.get().torch.is_some())
            && operand.device() == Some(stream.device())
            && operand.array().producer_stream().is_none_or(|producer| *producer == stream)
    };
    match operands.into_iter().find(can_allocate) {
        // One of our graphs replays on any stream, so it keeps to our own memory.
        Some(Operand { object, library: Some(library), .. }) if !stream.is_recording() => {
            let (library, like) = (library.clone().unbind(), object.clone().unbind());
            stream.with_allocator(TorchAllocator { library, like })
        }
        _ => stream,
    }
}
