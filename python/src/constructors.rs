//! The functions that make an `fk.Array`.

use ferrokern::Device;
use ferrokern::untyped::{DType, DynArray, ForeignMemory, Layout, Scalar, ops};
use numpy::PyUntypedArray;
use pyo3::exceptions::{PyBufferError, PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use crate::array::Array;
use crate::devices::{self, DeviceArgument};
use crate::errors::{OrRaise, detached, type_name};
use crate::libraries::Purpose;
use crate::operand::{Operand, Reading, Value};
use crate::shapes::parse_shape;
use crate::{call, dtypes, numpy_arrays, sharing, stream};

type Object<'py> = Bound<'py, PyAny>;

/// Returns `source` with this `dtype` on `device`. That is `source` itself if it needs no change
/// and `copy` allows, and otherwise a copy. The result is `None` if a copy is needed and `copy`
/// forbids it.
fn place(
    source: &Operand<'_>,
    dtype: DType,
    device: Device,
    copy: Option<bool>,
) -> PyResult<Option<Py<Array>>> {
    let py = source.object.py();
    let array = source.array();
    if copy != Some(true) && source.device() == Some(device) && array.dtype() == dtype {
        let same = source.object.cast::<Array>().map(|same| same.clone().unbind());
        return same.or_else(|_| Py::new(py, Array(array.clone()))).map(Some);
    }
    if copy == Some(false) {
        return Ok(None);
    }
    dtypes::warn_if_lossy(py, array.dtype(), dtype)?;
    let stream = stream::current(device);
    if array.is_host() {
        ops::check_operand(&stream, source.name, array).or_raise()?;
    }
    Py::new(py, Array(sharing::copy(py, &stream, array, dtype)?)).map(Some)
}

/// Turns a NumPy array into an array on `cpu` that shares its memory, if that is possible.
fn share<'py>(mut source: Operand<'py>) -> PyResult<Operand<'py>> {
    if let Ok(array) = source.object.cast::<PyUntypedArray>()
        && !numpy_arrays::is_swapped(array)
    {
        let memory = ForeignMemory::Device {
            device: Device::cpu().or_raise()?,
            stream: None,
            defer_drop: false,
        };
        source.value = Value::Array(numpy_arrays::read(array, source.name, memory)?.into());
    }
    Ok(source)
}

/// `data` as an Array.
///
/// NumPy arrays, lists and numbers are copied to `device`, or else to the default one. An Array is
/// returned as it is, and another library's array is viewed in place, unless `dtype` or `device`
/// asks for a change. `copy=True` always copies, and `copy=False` raises instead of copying.
#[pyfunction]
#[pyo3(signature = (data, dtype=None, *, device=None, copy=None))]
fn asarray(
    data: &Object<'_>,
    dtype: Option<&Object<'_>>,
    device: DeviceArgument<'_, '_>,
    copy: Option<bool>,
) -> PyResult<Py<Array>> {
    let dtype = dtype.map(dtypes::parse).transpose()?;
    let device = devices::parse(device)?;
    let purpose = if copy == Some(true) { Purpose::Input } else { Purpose::View };
    let mut source = Reading { purpose, dtype, ..Reading::input(None) }.read(data, "data")?;
    let device = device.or(source.device()).map_or_else(|| devices::default(data.py()), Ok)?;
    if copy == Some(false) {
        source = share(source)?;
    }
    let dtype = dtype.unwrap_or(source.array().dtype());
    place(&source, dtype, device, copy)?.ok_or_else(|| {
        PyValueError::new_err(format!(
            "`data` cannot become {dtype} on {device} without a copy, and copy=False"
        ))
    })
}

/// A view of any array that supports DLPack, on the device where it is.
///
/// Choosing another `device` makes a copy. `copy=True` always copies, and `copy=False` raises
/// instead of copying.
#[pyfunction]
#[pyo3(signature = (x, /, *, device=None, copy=None))]
fn from_dlpack(
    x: &Object<'_>,
    device: DeviceArgument<'_, '_>,
    copy: Option<bool>,
) -> PyResult<Py<Array>> {
    if !x.get_type().hasattr("__dlpack__")? && !x.hasattr("__dlpack__")? {
        return Err(PyTypeError::new_err(format!(
            "`x` must have a __dlpack__ method, and {} has none",
            type_name(x)
        )));
    }
    let purpose = if copy == Some(true) { Purpose::Input } else { Purpose::View };
    let source = share(Reading { purpose, ..Reading::input(None) }.read(x, "x")?)?;
    let device = devices::parse(device)?.unwrap_or(source.array().device());
    place(&source, source.array().dtype(), device, copy)?.ok_or_else(|| {
        PyBufferError::new_err(format!(
            "`x` cannot be viewed on {device} without a copy, and copy=False"
        ))
    })
}

fn filled(
    shape: &Object<'_>,
    dtype: Option<&Object<'_>>,
    device: DeviceArgument<'_, '_>,
    value: Option<Scalar>,
) -> PyResult<Array> {
    let py = shape.py();
    let dtype = dtype.map_or(Ok(DType::F64), dtypes::parse)?;
    let shape = parse_shape(shape)?;
    let stream = stream::current(devices::parse_or_default(py, device)?);
    let make = || match value {
        Some(value) => DynArray::full(&stream, &shape, value, dtype),
        None => DynArray::empty(&stream, &shape, dtype),
    };
    detached(py, make).map(Array)
}

macro_rules! filled {
    ($(#[doc = $doc:literal] $name:ident = $value:expr;)*) => {$(
        #[doc = $doc]
        #[pyfunction]
        #[pyo3(signature = (shape, dtype=None, *, device=None))]
        fn $name(shape: &Object<'_>, dtype: Option<&Object<'_>>, device: DeviceArgument<'_, '_>) -> PyResult<Array> {
            filled(shape, dtype, device, $value)
        }
    )*};
}

filled! {
    /// A new Array with arbitrary contents. The default dtype is float64.
    empty = None;
    /// A new Array of zeros. The default dtype is float64.
    zeros = Some(Scalar::Int(0));
    /// A new Array of ones. The default dtype is float64.
    ones = Some(Scalar::Int(1));
}

/// A new Array filled with `fill_value`, which is broadcast and gives the default dtype.
#[pyfunction]
#[pyo3(signature = (shape, fill_value, dtype=None, *, device=None))]
fn full(
    shape: &Object<'_>,
    fill_value: &Object<'_>,
    dtype: Option<&Object<'_>>,
    device: DeviceArgument<'_, '_>,
) -> PyResult<Array> {
    let py = shape.py();
    let shape = parse_shape(shape)?;
    let dtype = dtype.map(dtypes::parse).transpose()?;
    let device = devices::parse(device)?;
    let reading = Reading { dtype, keeps_numbers: dtype.is_some(), ..Reading::input(device) };
    let operand = reading.read(fill_value, "fill_value")?;
    let stream = call::choose_stream(py, [&operand].into_iter(), device)?;
    let dtype = dtype.unwrap_or_else(|| operand.array().dtype());
    let value = operand.get();
    sharing::run(py, &stream, operand.used(false), || {
        value.array().map_or(Ok(()), |value| ops::check_operand(&stream, "fill_value", value))?;
        let array = DynArray::empty(&stream, &shape, dtype)?;
        ops::assign(&stream, &array, value).map(|()| Array(array))
    })
}

/// An Array from row-major bytes, as a pickle holds them.
#[pyfunction]
fn from_bytes(
    data: &Bound<'_, PyBytes>,
    shape: &Object<'_>,
    dtype: &Object<'_>,
    device: DeviceArgument<'_, '_>,
) -> PyResult<Array> {
    let py = data.py();
    let bytes = data.as_bytes();
    let dtype = dtypes::parse(dtype)?;
    let layout = Layout::contiguous(&parse_shape(shape)?, dtype.size()).or_raise()?;
    if layout.len() * dtype.size() != bytes.len() {
        return Err(PyValueError::new_err(format!(
            "{} bytes are not an array of {dtype} with shape {shape}",
            bytes.len()
        )));
    }
    let address = bytes.as_ptr().expose_provenance();
    let owner = Box::new(data.clone().unbind());
    // SAFETY: the size was just checked, `owner` keeps the bytes alive, and a `bytes` object never
    // changes.
    let host =
        unsafe { DynArray::borrowed(address, dtype, layout, false, ForeignMemory::Host, owner) }
            .or_raise()?;
    let stream = stream::current(devices::parse_or_default(py, device)?);
    detached(py, || host.copy_to(&stream, dtype)).map(Array)
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    crate::add_functions!(module, asarray, from_dlpack, empty, zeros, ones, full, from_bytes);
    Ok(())
}
