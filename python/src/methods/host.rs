//! An array's values on the host.

use ferrokern::Stream;
use ferrokern::untyped::{DType, DynArray, ForeignMemory, Layout, ops};
use numpy::PyUntypedArray;
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyTuple};

use crate::errors::{OrRaise, type_name};
use crate::operand::Reading;
use crate::sharing::{self, Use};
use crate::{call, numpy_arrays, stream};

/// The stream on which to copy `array` to the host.
fn stream_for_reading(array: &DynArray) -> PyResult<Stream> {
    let stream = stream::current(array.device());
    if stream.is_recording() {
        return Err(PyValueError::new_err(
            "an array cannot be read while a graph is recorded, since none of that has run; read it after a replay",
        ));
    }
    Ok(stream)
}

fn download(py: Python<'_>, array: &DynArray, target: &DynArray) -> PyResult<()> {
    let stream = stream_for_reading(array)?;
    sharing::run(py, &stream, [Use::read(array)], || {
        ops::assign(&stream, target, ops::Operand::Array(array))
    })
}

pub fn to_numpy<'py>(
    py: Python<'py>,
    array: &DynArray,
    dtype: DType,
) -> PyResult<Bound<'py, PyAny>> {
    let (result, target) = numpy_arrays::empty(py, array.shape(), dtype)?;
    download(py, array, &target).map(|()| result.into_any())
}

/// A copy from which to make Python numbers. bfloat16 and float8 are widened, so that NumPy need not
/// know them.
pub fn to_plain_numpy<'py>(py: Python<'py>, array: &DynArray) -> PyResult<Bound<'py, PyAny>> {
    to_numpy(py, array, if array.dtype().needs_ml_dtypes() { DType::F32 } else { array.dtype() })
}

pub fn into_numpy(array: &DynArray, out: &Bound<'_, PyAny>) -> PyResult<()> {
    let py = out.py();
    if !out.is_instance_of::<PyUntypedArray>() {
        return Err(PyTypeError::new_err(format!(
            "`out` must be a NumPy array, not {}",
            type_name(out)
        )));
    }
    call::write_to(out, Reading::input(None), |target| {
        let stream = stream_for_reading(array)?;
        let target = target.array();
        sharing::run(py, &stream, [Use::read(array)], || ops::copy_into(&stream, array, target))
    })
}

/// The only element, as a Python number.
pub fn item<'py>(py: Python<'py>, array: &DynArray) -> PyResult<Bound<'py, PyAny>> {
    if array.layout().len() != 1 {
        let shape = PyTuple::new(py, array.shape())?;
        return Err(PyValueError::new_err(format!(
            "only an array of size 1 has a single value, and this one has shape {shape}"
        )));
    }
    to_plain_numpy(py, array)?.call_method0("item")
}

/// Like [`item`], for conversions such as `float(x)`. NumPy allows those only for a
/// zero-dimensional array.
pub fn number<'py>(py: Python<'py>, array: &DynArray) -> PyResult<Bound<'py, PyAny>> {
    if array.rank() > 0 {
        let shape = PyTuple::new(py, array.shape())?;
        return Err(PyTypeError::new_err(format!(
            "only an array without axes acts as a number, and this one has shape {shape}; use \
             .item() or .numpy()"
        )));
    }
    item(py, array)
}

/// The elements' bytes, in row-major order.
pub fn to_bytes<'py>(py: Python<'py>, array: &DynArray) -> PyResult<Bound<'py, PyBytes>> {
    let dtype = array.dtype();
    let layout = Layout::contiguous(array.shape(), dtype.size()).or_raise()?;
    PyBytes::new_with(py, layout.len() * dtype.size(), |bytes| {
        let address = bytes.as_mut_ptr().expose_provenance();
        // SAFETY: the view has the size of `bytes`, and is dropped before this closure returns
        // them.
        let target = unsafe {
            DynArray::borrowed(address, dtype, layout, true, ForeignMemory::Host, Box::new(()))
        };
        download(py, array, &target.or_raise()?)
    })
}
