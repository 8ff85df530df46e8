//! Gives a tensor to another library.

use std::ffi::c_int;
use std::ptr::{NonNull, null_mut};

use ferrokern::Stream;
use ferrokern::untyped::DynArray;
use pyo3::exceptions::{PyBufferError, PyValueError};
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use super::*;
use crate::errors::OrRaise;
use crate::{sharing, stream};

/// The arguments of `__dlpack__`.
pub struct Request {
    pub stream: Option<i128>,
    pub max_version: Option<(u32, u32)>,
    pub device: Option<(i32, i32)>,
    pub copy: Option<bool>,
}

/// A managed tensor, and all that it points to. The consumer gets a pointer to the first field.
#[repr(C)]
struct Exported<M> {
    managed: M,
    _shape_and_strides: Vec<i64>,
    array: DynArray,
}

pub fn export<'py>(
    py: Python<'py>,
    array: &DynArray,
    request: &Request,
) -> PyResult<Bound<'py, PyCapsule>> {
    let is_versioned = request.max_version.is_some_and(|(major, _)| major >= VERSION.major);
    let device = match request.device.filter(|&wanted| wanted != device_of(array.device())) {
        None => array.device(),
        Some((CPU, 0)) => Device::cpu().or_raise()?,
        Some(other) => {
            return Err(PyBufferError::new_err(format!(
                "an array on {} cannot be exported to DLPack device {other:?}",
                array.device()
            )));
        }
    };
    let consumer = consumer_stream(device, request.stream)?;
    let obstacles = [
        (device != array.device(), "is on another device"),
        (array.layout().is_reversed(), "has a negative stride"),
        (!array.is_aligned(), "is misaligned"),
        (!array.is_writable() && !is_versioned, "is read-only, which the legacy form cannot say"),
    ];
    let obstacle = obstacles.iter().find_map(|&(applies, why)| applies.then_some(why));
    if let (Some(why), Some(false)) = (obstacle, request.copy) {
        return Err(PyBufferError::new_err(format!(
            "the array {why}, so it can be exported only as a copy, and copy=False"
        )));
    }
    let is_copy = obstacle.is_some() || request.copy == Some(true);
    let array = match is_copy.then(|| stream::current(device)) {
        Some(current) if current.is_recording() => {
            return Err(PyBufferError::new_err(
                "the export needs a copy, which would be empty until the graph is replayed",
            ));
        }
        Some(current) => sharing::copy(py, &current, array, array.dtype())?,
        None => array.clone(),
    };
    match &consumer {
        Some(stream) => sharing::export(py, &array, Some(stream))?,
        None => sharing::check(py, &array).and_then(|()| array.export_unordered().or_raise())?,
    }

    let flags = if array.is_writable() { 0 } else { READ_ONLY } | if is_copy { COPIED } else { 0 };
    let context = null_mut();
    match is_versioned {
        true => capsule(py, array, |tensor| Versioned {
            version: VERSION,
            context,
            deleter: Some(delete),
            flags,
            tensor,
        }),
        false => capsule(py, array, |tensor| Legacy { tensor, context, deleter: Some(delete) }),
    }
}

/// The stream to make wait, unless the consumer needs no ordering.
fn consumer_stream(device: Device, stream: Option<i128>) -> PyResult<Option<Stream>> {
    let is_gpu = device_of(device).0 == CUDA;
    match (is_gpu, stream.unwrap_or(if is_gpu { LEGACY_STREAM } else { NO_STREAM })) {
        (_, NO_STREAM) => Ok(None),
        (true, handle @ 1..=0xffff_ffff_ffff_ffff) => {
            // SAFETY: the consumer's word for it, and the stream is used only during this call.
            Ok(Some(unsafe { Stream::borrowed(device, handle as usize, ()) }))
        }
        (true, other) => Err(PyValueError::new_err(format!(
            "`stream` cannot be {other}; the default stream is 1 or None"
        ))),
        (false, other) => Err(PyValueError::new_err(format!(
            "`stream` must be None for an array on {device}, not {other}"
        ))),
    }
}

fn capsule<M: Managed>(
    py: Python<'_>,
    array: DynArray,
    manage: impl FnOnce(Tensor) -> M,
) -> PyResult<Bound<'_, PyCapsule>> {
    let (layout, size) = (array.layout(), array.dtype().size() as i64);
    // An axis that is never stepped along may have a stride that consumers would choke on.
    let strides = layout.strides().iter().map(|&stride| (stride as i64).abs() / size);
    let numbers: Vec<i64> = layout.shape().iter().map(|&len| len as i64).chain(strides).collect();
    let (device_type, device_id) = device_of(array.device());
    let managed = manage(Tensor {
        data: if layout.is_empty() { null_mut() } else { array.address() as *mut c_void },
        device_type,
        device_id,
        rank: array.rank() as i32,
        dtype: DataType::of(array.dtype()),
        shape: numbers.as_ptr(),
        strides: numbers[array.rank()..].as_ptr(),
        byte_offset: 0,
    });
    let exported = Box::new(Exported { managed, _shape_and_strides: numbers, array });
    let owned = Owned(NonNull::from(Box::leak(exported)).cast::<M>());
    // SAFETY: the pointer is to a managed tensor of the form that the name says.
    let capsule = unsafe {
        PyCapsule::new_with_pointer_and_destructor(py, owned.0.cast(), M::NAME, Some(destroy::<M>))
    }?;
    std::mem::forget(owned);
    Ok(capsule)
}

/// This may run on any thread, and after Python has ended, so it never asks for the GIL.
unsafe extern "C" fn delete<M>(managed: *mut M) {
    // SAFETY: `capsule` made it as the first field of a box, and a deleter runs once.
    let exported = unsafe { Box::from_raw(managed.cast::<Exported<M>>()) };
    let is_borrowed = exported.array.is_borrowed();
    drop(exported);
    if is_borrowed {
        release_references_soon();
    }
}

/// Without the GIL, PyO3 only notes the Python objects that are dropped. This has the interpreter
/// give it the GIL at its next chance, so that the producer need not wait for our next call.
fn release_references_soon() {
    extern "C" fn release(_: *mut c_void) -> c_int {
        Python::try_attach(|_| ());
        0
    }
    // SAFETY: neither function needs the GIL. If the queue is full, the objects wait a little more.
    unsafe {
        if ffi::Py_IsInitialized() != 0 {
            ffi::Py_AddPendingCall(Some(release), null_mut());
        }
    }
}

/// Releases the tensor if no consumer took it.
unsafe extern "C" fn destroy<M: Managed>(capsule: *mut ffi::PyObject) {
    // SAFETY: Python passes the capsule, which under its first name still owns its tensor.
    unsafe {
        if ffi::PyCapsule_IsValid(capsule, M::NAME.as_ptr()) == 1 {
            delete(ffi::PyCapsule_GetPointer(capsule, M::NAME.as_ptr()).cast::<M>());
        }
    }
}
