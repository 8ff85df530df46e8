//! Runs kernels inside programs that XLA has compiled, on its streams and buffers.
//!
//! `ferrokern.jax` emits one custom call for each launch. Its attribute `kernel` is a key from
//! [`register_function`], and `call` is the packed call. Its operands are the arrays that the kernel
//! reads, and its results those that it writes. Nothing here takes the GIL.

mod api;

use std::collections::BTreeMap;
use std::ffi::c_void;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr;
use std::sync::{PoisonError, RwLock};

use api::{Buffer, CallFrame, Code, Status};
use ferrokern::untyped::kernel::Function;
use ferrokern::untyped::ops::BuiltinCopier;
use ferrokern::untyped::{DynArray, ForeignMemory, Layout};
use ferrokern::{Device, DeviceKind, Error, Stream};
use pyo3::prelude::*;
use pyo3::types::PyCapsule;
use smallvec::SmallVec;

use crate::errors;

/// XLA does not say when it drops a program, so a function stays here, as its code stays loaded.
static FUNCTIONS: RwLock<BTreeMap<Vec<u8>, &'static Function>> = RwLock::new(BTreeMap::new());

/// Returns the key under which the handler finds `function`.
///
/// It is the same in every run of a script, so JAX's cache of compiled programs works across runs. It
/// has the declaration too, so that a program from another process cannot launch a different kernel.
pub fn register_function(function: &Function) -> String {
    let mut functions = FUNCTIONS.write().unwrap_or_else(PoisonError::into_inner);
    let (name, parameters) = (&function.signature().name, function.instances()[0].declared());
    let key = format!("{} {name}({parameters})", functions.len());
    functions.insert(key.clone().into(), Box::leak(Box::new(function.clone())));
    key
}

extern "C" fn handler<const IS_ON_GPU: bool>(frame: &CallFrame) -> Status {
    if frame.answer_metadata() {
        return ptr::null_mut();
    }
    // Unwinding into XLA would abort the process.
    match errors::uninterrupted(|| catch_unwind(AssertUnwindSafe(|| execute(frame, IS_ON_GPU)))) {
        Ok(outcome) => outcome.err().unwrap_or(ptr::null_mut()),
        Err(_) => frame.error(Code::Internal, "ferrokern has a bug; its message is on stderr"),
    }
}

fn execute(frame: &CallFrame, is_on_gpu: bool) -> Result<(), Status> {
    let report = |error: Error| frame.error(code_of(&error), &error.to_string());
    let (Some(key), Some(call)) = (frame.text("kernel"), frame.words("call")) else {
        return Err(frame.error(Code::InvalidArgument, "this call is not from ferrokern.jax"));
    };
    let found = FUNCTIONS.read().unwrap_or_else(PoisonError::into_inner).get(key).copied();
    let Some(function) = found else {
        let key = String::from_utf8_lossy(key);
        let why = format!("the kernel `{key}` is from another process; trace the function again");
        return Err(frame.error(Code::NotFound, &why));
    };
    let stream = if is_on_gpu {
        let device = Device::new(DeviceKind::Cuda(frame.device_ordinal()?)).map_err(report)?;
        // SAFETY: XLA works in the primary context, and keeps its streams as long as its client, which
        // `ferrokern.jax` holds for ever.
        unsafe { Stream::borrowed(device, frame.stream()?, ()) }
    } else {
        Device::cpu().map_err(report)?.default_stream()
    };
    let views = |buffers: &mut dyn Iterator<Item = &Buffer>, is_written| {
        let each = buffers.map(|buffer| view(buffer, &stream, is_written));
        each.collect::<Result<SmallVec<[_; 4]>, _>>().map_err(report)
    };
    // An output that starts with values is an operand too, after those that are only read.
    let (reads, writes) =
        (views(&mut frame.operands(), false)?, views(&mut frame.results(), true)?);
    // SAFETY: the call was packed for the function that has its key. Python has no `unsafe` block, so
    // a caller who loads an `unsafe` kernel thereby accepts its contract.
    unsafe { function.launch_packed(&stream, call, [&reads, &writes], &BuiltinCopier) }
        .map_err(report)
}

fn view(buffer: &Buffer, stream: &Stream, is_written: bool) -> ferrokern::Result<DynArray> {
    let dtype = buffer.dtype().expect("dtypes were checked when the call was packed");
    let layout = Layout::contiguous(buffer.shape(), dtype.size())?;
    let (device, stream) = (stream.device(), Some(stream.clone()));
    let memory = ForeignMemory::Device { device, stream, defer_drop: false };
    // SAFETY: XLA keeps a buffer for the work that a handler queues on its stream, and the view does
    // not outlive the handler.
    unsafe { DynArray::borrowed(buffer.address, dtype, layout, is_written, memory, Box::new(())) }
}

fn code_of(error: &Error) -> Code {
    match error {
        Error::Shape(_) | Error::Invalid(_) | Error::DType(_) => Code::InvalidArgument,
        Error::OutOfMemory { .. } => Code::ResourceExhausted,
        _ => Code::Internal,
    }
}

/// The handler for XLA's CUDA or CPU platform, as `jax.ffi.register_ffi_target` takes it.
#[pyfunction]
fn xla_handler(py: Python<'_>, is_on_gpu: bool) -> PyResult<Bound<'_, PyCapsule>> {
    let function = if is_on_gpu { handler::<true> } else { handler::<false> };
    // SAFETY: the address is that of a function of this module, which is never unloaded. XLA takes
    // only a capsule without a name.
    unsafe {
        let capsule = pyo3::ffi::PyCapsule_New(function as *mut c_void, ptr::null(), None);
        Ok(Bound::from_owned_ptr_or_err(py, capsule)?.cast_into_unchecked())
    }
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    crate::add_functions!(module, xla_handler);
    Ok(())
}
