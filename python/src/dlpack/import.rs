//! Takes a tensor from another library.

use std::ffi::c_int;
use std::ptr::{NonNull, null_mut};

use ferrokern::Stream;
use ferrokern::untyped::{Layout, MAX_RANK};
use pyo3::exceptions::{PyBufferError, PyTypeError};
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::{PyCapsule, PyDict};
use smallvec::SmallVec;

use super::*;
use crate::errors::{OrRaise, detached};
use crate::foreign::Foreign;
use crate::{devices, dtypes, intern, stream};

type ExportFunction = unsafe extern "C" fn(*mut ffi::PyObject, *mut *mut Versioned) -> c_int;

/// The start of the table of C functions that a library may offer instead of `__dlpack__`.
#[repr(C)]
struct ExchangeTable {
    version: Version,
    previous: *const c_void,
    allocate: *const c_void,
    export: Option<ExportFunction>,
}

/// DLPack's C exchange API for one type of array. It orders no streams.
#[derive(Clone, Copy)]
pub struct ExchangeApi(ExportFunction);

impl ExchangeApi {
    /// The API that the type of `object` offers, if it has one of our major version.
    pub fn of(object: &Bound<'_, PyAny>) -> PyResult<Option<Self>> {
        let capsule = object.get_type().getattr_opt("__dlpack_c_exchange_api__")?;
        let Some(capsule) = capsule.filter(|capsule| !capsule.is_none()) else { return Ok(None) };
        let table = capsule.cast::<PyCapsule>()?.pointer_checked(Some(c"dlpack_exchange_api"))?;
        let table = table.cast::<ExchangeTable>().as_ptr();
        // SAFETY: a capsule of this name holds a table that lasts as long as the process. Every table
        // starts with its version, and the major version fixes the rest of its layout.
        let export = unsafe { ((*table).version.major == VERSION.major).then(|| (*table).export) };
        Ok(export.flatten().map(Self))
    }

    /// The memory of `object`, whose type offered this API.
    #[inline(always)]
    pub fn import(self, object: &Bound<'_, PyAny>, name: &str) -> PyResult<Foreign> {
        let (py, mut tensor) = (object.py(), null_mut());
        // SAFETY: the GIL is held, and both pointers are valid. The function gives us the ownership
        // of a tensor, or sets an exception.
        let status = unsafe { self.0(object.as_ptr(), &mut tensor) };
        match NonNull::new(tensor) {
            Some(tensor) if status == 0 => from_versioned(py, Owned(tensor), name, None),
            _ => Err(PyErr::fetch(py)),
        }
    }
}

/// The memory of `object`, through its `__dlpack__`. If the caller `orders_itself` with the
/// library's current stream, the library is not asked to order its work with ours.
pub fn import(object: &Bound<'_, PyAny>, name: &str, orders_itself: bool) -> PyResult<Foreign> {
    let py = object.py();
    let (device_type, device_id): (i32, i32) =
        object.call_method0(intern!(py, "__dlpack_device__"))?.extract()?;
    let keywords = PyDict::new(py);
    let mut ready_on = None;
    if matches!(device_type, CUDA | CUDA_MANAGED) {
        let stream = stream::current(devices::open(py, DeviceKind::Cuda(device_id as u32))?);
        let handle =
            if orders_itself { NO_STREAM } else { (stream.handle() as i128).max(LEGACY_STREAM) };
        keywords.set_item(intern!(py, "stream"), handle)?;
        ready_on = Some(stream);
    }
    let ask = || object.call_method(intern!(py, "__dlpack__"), (), Some(&keywords));
    keywords.set_item(intern!(py, "max_version"), (VERSION.major, VERSION.minor))?;
    let capsule = ask().or_else(|error| {
        if !error.is_instance_of::<PyTypeError>(py) {
            return Err(error);
        }
        keywords.del_item("max_version")?;
        ask()
    })?;

    // A producer may answer in either form, whatever it was asked for.
    if let Some(tensor) = consume::<Versioned>(&capsule) {
        return from_versioned(py, tensor, name, ready_on);
    }
    let tensor = consume::<Legacy>(&capsule).ok_or_else(|| {
        PyBufferError::new_err(format!(
            "the __dlpack__ of `{name}` did not give an unused DLPack capsule"
        ))
    })?;
    let (address, dtype, layout, device) = describe(py, &tensor.get().tensor, name)?;
    Ok(Foreign {
        address,
        dtype,
        layout,
        writable: true,
        device,
        stream: ready_on,
        owner: Box::new(tensor),
    })
}

/// Takes the tensor out of `capsule`, if it holds one of this form.
fn consume<M: Managed>(capsule: &Bound<'_, PyAny>) -> Option<Owned<M>> {
    let pointer = capsule.cast::<PyCapsule>().ok()?.pointer_checked(Some(M::NAME)).ok()?;
    // SAFETY: the capsule was just checked, and the new name is static. Renaming the capsule passes
    // the ownership of the tensor to us.
    unsafe { ffi::PyCapsule_SetName(capsule.as_ptr(), M::USED_NAME.as_ptr()) };
    Some(Owned(pointer.cast()))
}

#[inline(always)]
fn from_versioned(
    py: Python<'_>,
    tensor: Owned<Versioned>,
    name: &str,
    stream: Option<Stream>,
) -> PyResult<Foreign> {
    let Version { major, minor } = tensor.get().version;
    if major != VERSION.major {
        return Err(PyBufferError::new_err(format!(
            "`{name}` came as DLPack {major}.{minor}, and only 1.x is understood"
        )));
    }
    let (address, dtype, layout, device) = describe(py, &tensor.get().tensor, name)?;
    let writable = tensor.get().flags & READ_ONLY == 0;
    Ok(Foreign { address, dtype, layout, writable, device, stream, owner: Box::new(tensor) })
}

#[inline(always)]
fn describe(
    py: Python<'_>,
    tensor: &Tensor,
    name: &str,
) -> PyResult<(usize, DType, Layout, Device)> {
    let refuse = |why: String| PyBufferError::new_err(format!("`{name}` {why}"));
    let dtype = DType::ALL.iter().copied().find(|&dtype| DataType::of(dtype) == tensor.dtype);
    let dtype = dtype.ok_or_else(|| dtypes::unsupported(name, tensor.dtype))?;
    let rank = usize::try_from(tensor.rank).ok().filter(|&rank| rank <= MAX_RANK);
    let rank = rank.ok_or_else(|| {
        refuse(format!("has {} axes, and at most {MAX_RANK} are supported", tensor.rank))
    })?;
    // SAFETY: DLPack's shape and strides have one number per axis, and are not read at rank 0.
    let numbers = |first: *const i64| (0..rank).map(move |axis| unsafe { first.add(axis).read() });
    let mut shape = SmallVec::<[_; 8]>::new();
    numbers(tensor.shape).for_each(|len| shape.push(len as usize));
    let layout = if tensor.strides.is_null() {
        Layout::contiguous(&shape, dtype.size())
    } else {
        // CuPy divides a negative stride as an unsigned number. Wrapping undoes that.
        let in_bytes = |stride| (stride as isize).wrapping_mul(dtype.size() as isize);
        let mut strides = SmallVec::<[_; 8]>::new();
        numbers(tensor.strides).for_each(|stride| strides.push(in_bytes(stride)));
        Layout::strided(&shape, &strides, dtype.size())
    };
    let (layout, address) = (
        layout.or_raise()?,
        tensor.data.expose_provenance().wrapping_add(tensor.byte_offset as usize),
    );
    let device = match tensor.device_type {
        CPU | CUDA_HOST => devices::open(py, DeviceKind::Cpu)?,
        // Managed memory has the number 0, whichever GPU it is for.
        CUDA_MANAGED if !layout.is_empty() => detached(py, || Device::owning(address))?,
        CUDA | CUDA_MANAGED => devices::open(py, DeviceKind::Cuda(tensor.device_id as u32))?,
        other => {
            return Err(refuse(format!(
                "is on a device of DLPack type {other}, which is neither the CPU nor CUDA"
            )));
        }
    };
    Ok((address, dtype, layout, device))
}

impl std::fmt::Display for DataType {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match *self {
            Self { code: 5, bits, lanes: 1 } => write!(f, "complex{bits}"),
            Self { code: code @ 7..=14, lanes: 1, .. } => {
                const FORMATS: [&str; 8] = [
                    "e3m4",
                    "e4m3",
                    "e4m3b11fnuz",
                    "e4m3fn",
                    "e4m3fnuz",
                    "e5m2",
                    "e5m2fnuz",
                    "e8m0fnu",
                ];
                write!(f, "float8_{}", FORMATS[usize::from(code) - 7])
            }
            Self { code, bits, lanes } => write!(f, "(DLPack code {code}, {lanes} x {bits} bits)"),
        }
    }
}
