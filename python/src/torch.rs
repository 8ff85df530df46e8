//! Direct calls to PyTorch's C functions, for ordinary tensors in eager mode.
//!
//! Most calls are on such tensors, and a Python function around each of them would cost more than
//! the launch. Whatever is not recognised here as ordinary goes to `Torch` in `_libraries.py`, which
//! handles every case and explains a refusal.

use std::cell::OnceCell;
use std::sync::{Mutex, PoisonError};

use ferrokern::untyped::{DType, Layout};
use ferrokern::{Device, DeviceKind, Stream};
use once_cell::race::OnceBox;
use pyo3::exceptions::{PyMemoryError, PyRuntimeError};
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use crate::intern;
use crate::method::Method;

type Object<'py> = Bound<'py, PyAny>;

/// What PyTorch has said about this thread during one call. The operands of a call share it, so
/// that each question is asked once.
#[derive(Default)]
pub struct ThreadState {
    is_eager: OnceCell<bool>,
    /// The current stream on the device of the first CUDA tensor, and a tuple of its
    /// `torch.cuda.Stream`.
    stream: OnceCell<(Stream, Py<PyTuple>)>,
}

/// PyTorch's functions for one type of tensor, looked up once.
pub struct Torch {
    /// The `_libraries.Torch` that these came from.
    adapter: Py<PyAny>,
    /// False for a subclass, whose methods may do anything.
    is_plain_type: bool,
    is_neg: Method,
    is_conj: Method,
    storage_offset: Method,
    data_ptr: Method,
    record_stream: Method,
    is_grad_enabled: Py<PyAny>,
    is_jit_tracing: Py<PyAny>,
    count_dispatch_modes: Py<PyAny>,
    count_function_modes: Py<PyAny>,
    forward_ad: Py<PyAny>,
    increment_version: Py<PyAny>,
    empty_on_cpu: Py<PyAny>,
    out_of_memory: Py<PyAny>,
    /// In the order of `DType::ALL`.
    dtypes: Vec<Py<PyAny>>,
    /// Filled for the first CUDA tensor, because a build without CUDA lacks these functions.
    cuda: OnceBox<Cuda>,
}

/// A device's number, and the handle of a stream on it.
type StreamKey = (u32, usize);

struct Cuda {
    /// `None` if there is only one GPU, which is then always current.
    current_device: Option<Py<PyAny>>,
    current_handle: Py<PyAny>,
    /// Gives the `torch.cuda.Stream` for a device's number and the handle of its current stream.
    stream_object: Py<PyAny>,
    /// What `stream_object` was last called with, and a tuple of its answer. It is locked only with the
    /// GIL held, so a forked child never finds it locked.
    last_stream: Mutex<Option<(StreamKey, Py<PyTuple>)>>,
    empty_on_current_device: Py<PyAny>,
    has_native_allocator: bool,
}

impl Cuda {
    /// The current stream on the GPU `device`, and a tuple of its `torch.cuda.Stream`.
    fn current_stream(
        &self,
        py: Python<'_>,
        device: Device,
        ordinal: u32,
    ) -> PyResult<(Stream, Py<PyTuple>)> {
        let handle: usize = self.current_handle.bind(py).call1((ordinal,))?.extract()?;
        let key = (ordinal, handle);
        let last = || self.last_stream.lock().unwrap_or_else(PoisonError::into_inner);
        let known = last().as_ref().filter(|it| it.0 == key).map(|it| it.1.clone_ref(py));
        let tuple = match known {
            Some(tuple) => tuple,
            None => {
                let tuple = PyTuple::new(py, [self.stream_object.call1(py, key)?])?.unbind();
                // The earlier one is dropped after the lock, because that can run Python code.
                let _earlier = last().replace((key, tuple.clone_ref(py)));
                tuple
            }
        };
        // SAFETY: it is PyTorch's current stream on this device, which the tuple keeps alive.
        Ok((unsafe { Stream::borrowed(device, handle, tuple.clone_ref(py)) }, tuple))
    }
}

/// The attribute at a dotted path.
fn look_up(root: &Object<'_>, path: &str) -> PyResult<Py<PyAny>> {
    path.split('.').try_fold(root.clone(), |parent, name| parent.getattr(name)).map(Bound::unbind)
}

impl Torch {
    /// The functions for tensors of the same type as `tensor`.
    pub fn new(adapter: &Object<'_>, tensor: &Object<'_>) -> PyResult<Self> {
        let (torch, class) = (adapter.getattr("torch")?, tensor.get_type());
        let find = |path| look_up(&torch, path);
        Ok(Self {
            adapter: adapter.clone().unbind(),
            is_plain_type: class.is(find("Tensor")?) || class.is(find("nn.Parameter")?),
            is_neg: Method::of(tensor, "is_neg"),
            is_conj: Method::of(tensor, "is_conj"),
            storage_offset: Method::of(tensor, "storage_offset"),
            data_ptr: Method::of(tensor, "data_ptr"),
            record_stream: Method::of(tensor, "record_stream"),
            is_grad_enabled: find("is_grad_enabled")?,
            is_jit_tracing: find("_C._is_tracing")?,
            count_dispatch_modes: find("_C._len_torch_dispatch_stack")?,
            count_function_modes: find("_C._len_torch_function_stack")?,
            forward_ad: find("autograd.forward_ad")?,
            increment_version: find("_C._increment_version")?,
            empty_on_cpu: find("_C._dynamo.guards._empty_strided_cpu")?,
            out_of_memory: find("OutOfMemoryError")?,
            dtypes: DType::ALL.iter().map(|dtype| find(dtype.name())).collect::<PyResult<_>>()?,
            cuda: OnceBox::new(),
        })
    }

    fn cuda(&self, py: Python<'_>) -> PyResult<&Cuda> {
        self.cuda.get_or_try_init(|| {
            let find = |path| look_up(self.adapter.bind(py), path);
            let count: u32 = find("device_count")?.extract(py)?;
            Ok(Box::new(Cuda {
                current_device: (count != 1)
                    .then(|| find("torch._C._cuda_getDevice"))
                    .transpose()?,
                current_handle: find("torch._C._cuda_getCurrentRawStream")?,
                stream_object: find("stream_object")?,
                last_stream: Mutex::default(),
                empty_on_current_device: find("torch._C._dynamo.guards._empty_strided_cuda")?,
                has_native_allocator: find("has_native_allocator")?.is_truthy(py)?,
            }))
        })
    }

    /// Whether the tensor is no subclass, and no tracer, mode or forward-mode differentiation is
    /// active on this thread. PyTorch's C functions then run no Python code.
    fn is_eager(&self, py: Python<'_>, thread: &ThreadState) -> PyResult<bool> {
        if !self.is_plain_type {
            return Ok(false);
        }
        if let Some(&known) = thread.is_eager.get() {
            return Ok(known);
        }
        let ask = |function: &Py<PyAny>| function.bind(py).call0()?.is_truthy();
        let dual_level = self.forward_ad.bind(py).getattr(intern!(py, "_current_level"))?;
        let is_eager = dual_level.extract::<i64>()? < 0
            && !ask(&self.is_jit_tracing)?
            && !ask(&self.count_dispatch_modes)?
            && !ask(&self.count_function_modes)?;
        Ok(*thread.is_eager.get_or_init(|| is_eager))
    }

    /// Whether the tensor passes the checks that PyTorch's export leaves out. The export itself
    /// refuses sparse, nested and quantized tensors, and functorch's wrappers.
    pub fn may_export(&self, tensor: &Object<'_>, thread: &ThreadState) -> PyResult<bool> {
        Ok(self.is_eager(tensor.py(), thread)?
            && !self.is_recorded(tensor)?
            && !self.is_neg.call0(tensor)?.is_truthy()?)
    }

    /// Whether the tensor, which has this `dtype`, stands for the conjugates of what its memory holds.
    pub fn is_conjugated(&self, tensor: &Object<'_>, dtype: DType) -> PyResult<bool> {
        Ok(dtype.is_complex() && self.is_conj.call0(tensor)?.is_truthy()?)
    }

    /// Whether autograd would record an operation on the tensor.
    fn is_recorded(&self, tensor: &Object<'_>) -> PyResult<bool> {
        let py = tensor.py();
        Ok(tensor.getattr(intern!(py, "requires_grad"))?.is_truthy()?
            && self.is_grad_enabled.bind(py).call0()?.is_truthy()?)
    }

    /// Whether there is memory at the `address` that the tensor was exported with. PyTorch adds the
    /// tensor's offset to its storage's address even if that is null, as it is once it was freed.
    pub fn has_memory(&self, tensor: &Object<'_>, address: usize, dtype: DType) -> PyResult<bool> {
        let offset: usize = self.storage_offset.call0(tensor)?.extract()?;
        Ok(address > offset.saturating_mul(dtype.size()))
    }

    /// Tells PyTorch's caching allocator that the current stream uses the tensor, so that the stream
    /// which allocated it cannot reuse the memory too soon. Returns the current stream, or `None` if
    /// the tensor is not on a GPU or PyTorch has another allocator.
    ///
    /// The call is needless on the stream that allocated the tensor, but PyTorch does not say which
    /// that is. Nor can it be remembered: a storage that is freed and refilled may get its old address.
    pub fn record_stream(
        &self,
        tensor: &Object<'_>,
        device: Device,
        thread: &ThreadState,
    ) -> PyResult<Option<Stream>> {
        let py = tensor.py();
        let DeviceKind::Cuda(ordinal) = device.kind() else { return Ok(None) };
        let cuda = self.cuda(py)?;
        if !cuda.has_native_allocator {
            return Ok(None);
        }
        if thread.stream.get().is_none() {
            let current = cuda.current_stream(py, device, ordinal)?;
            thread.stream.get_or_init(|| current);
        }
        let Some((stream, tuple)) = thread.stream.get().filter(|(it, _)| it.device() == device)
        else {
            return Ok(None);
        };
        self.record_stream.call1(tensor, tuple.bind(py))?;
        Ok(Some(stream.clone()))
    }

    /// A new tensor from the allocator that `torch.empty` uses, without its argument
    /// parser and dispatcher. Inductor's generated code allocates in the same way. The result is
    /// `None` if a mode should see the allocation, or if `device` is not the current GPU.
    pub fn empty<'py>(
        &self,
        py: Python<'py>,
        device: Device,
        layout: &Layout,
        dtype: DType,
        thread: &ThreadState,
    ) -> PyResult<Option<Object<'py>>> {
        if !self.is_eager(py, thread)? {
            return Ok(None);
        }
        let allocate = match device.kind() {
            DeviceKind::Cuda(ordinal) => {
                let cuda = self.cuda(py)?;
                if let Some(current) = &cuda.current_device
                    && current.bind(py).call0()?.extract::<u32>()? != ordinal
                {
                    return Ok(None);
                }
                &cuda.empty_on_current_device
            }
            _ => &self.empty_on_cpu,
        };
        let strides = layout.strides().iter().map(|&bytes| bytes / dtype.size() as isize);
        let (shape, strides) = (PyTuple::new(py, layout.shape())?, PyTuple::new(py, strides)?);
        allocate.bind(py).call1((shape, strides, &self.dtypes[dtype as usize])).map(Some)
    }

    /// The error of an allocation on `device`, as a `MemoryError` if the device is full.
    pub fn allocation_error(&self, py: Python<'_>, device: Device, error: PyErr) -> PyErr {
        /// `cudaErrorMemoryAllocation`, which PyTorch passes on as it is when its caching is off.
        const NO_MEMORY: i64 = 2;
        let code = error.value(py).getattr("error_code").and_then(|code| code.extract::<i64>());
        // The CPU's allocator has no error class of its own. Given a valid shape and dtype, it has no
        // other reason to fail.
        let is_full = error.is_instance(py, self.out_of_memory.bind(py))
            || code.is_ok_and(|code| code == NO_MEMORY)
            || (device.kind() == DeviceKind::Cpu
                && error.value(py).is_exact_instance_of::<PyRuntimeError>());
        if !is_full {
            return error;
        }
        let converted = PyMemoryError::new_err(error.value(py).to_string());
        converted.set_cause(py, Some(error));
        converted
    }

    /// Tells autograd, which may have saved the tensor, that it has changed.
    pub fn note_write(&self, tensor: &Object<'_>) -> PyResult<()> {
        self.increment_version.bind(tensor.py()).call1(((tensor,),)).map(drop)
    }

    /// The address of a tensor's first element.
    pub fn address_of(&self, tensor: &Object<'_>) -> PyResult<usize> {
        self.data_ptr.call0(tensor)?.extract()
    }
}
