//! NumPy's arrays as host arrays.

use ferrokern::Device;
use ferrokern::untyped::{DType, DynArray, ForeignMemory, Layout, MAX_RANK, ops};
use numpy::npyffi::{NPY_ARRAY_WRITEABLE, PY_ARRAY_API};
use numpy::{PyArrayDescrMethods, PyUntypedArray, PyUntypedArrayMethods};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyFloat, PyInt, PyMemoryView, PySequence, PyString, PyWeakrefReference};

use crate::errors::{OrRaise, detached};
use crate::{dtypes, imported, intern};

/// `numpy.asarray(object, dtype)`, unless that would drop a mask.
pub fn convert<'py>(
    object: &Bound<'py, PyAny>,
    dtype: Option<DType>,
    name: &str,
) -> PyResult<Bound<'py, PyUntypedArray>> {
    let py = object.py();
    refuse_masks(object, name, 0)?;
    if let Ok(array) = object.cast::<PyUntypedArray>() {
        return Ok(array.clone());
    }
    let asarray = imported!(py, "numpy", "asarray")?;
    // ml_dtypes may round twice when it converts to its dtypes, so our own conversion is used.
    if let Some(dtype) = dtype.filter(|dtype| dtype.needs_ml_dtypes())
        && let Ok(numbers) = read(asarray.call1((object,))?.cast()?, name, ForeignMemory::Host)
    {
        let (rounded, target) = empty(py, numbers.shape(), dtype)?;
        let cpu = Device::cpu().or_raise()?.default_stream();
        detached(py, || ops::assign(&cpu, &target, ops::Operand::Array(&numbers)))?;
        return Ok(rounded);
    }
    let dtype = dtype.map(|dtype| dtypes::to_numpy(py, dtype)).transpose()?;
    Ok(asarray.call1((object, dtype))?.cast_into()?)
}

pub fn refuse_masks(object: &Bound<'_, PyAny>, name: &str, depth: usize) -> PyResult<()> {
    let is_leaf = object.is_instance_of::<PyFloat>()
        || object.is_instance_of::<PyInt>()
        || object.is_instance_of::<PyUntypedArray>();
    // A string is a sequence of strings, and a buffer of more than one axis cannot be iterated.
    let is_opaque =
        || object.is_instance_of::<PyString>() || object.is_instance_of::<PyMemoryView>();
    if !is_leaf && object.is_instance_of::<PySequence>() && !is_opaque() {
        if depth == MAX_RANK {
            return Err(PyValueError::new_err(format!(
                "`{name}` is nested more than {MAX_RANK} deep"
            )));
        }
        return object.try_iter()?.try_for_each(|item| refuse_masks(&item?, name, depth + 1));
    }
    let is_subclass = object.is_instance_of::<PyUntypedArray>()
        && !object.is_exact_instance_of::<PyUntypedArray>();
    if is_subclass && object.is_instance(imported!(object.py(), "numpy.ma", "MaskedArray")?)? {
        return Err(PyTypeError::new_err(format!(
            "`{name}` is a masked array, or holds one, and its mask would be lost; pass \
             `{name}.filled(value)` or `numpy.ma.getdata({name})`"
        )));
    }
    Ok(())
}

pub fn is_swapped(array: &Bound<'_, PyUntypedArray>) -> bool {
    array.dtype().is_native_byteorder() == Some(false)
}

/// A view of the array. If the array is byte-swapped, it is a view of a copy in native byte order.
pub fn read(
    array: &Bound<'_, PyUntypedArray>,
    name: &str,
    memory: ForeignMemory,
) -> PyResult<DynArray> {
    let dtype = dtypes::from_numpy(&array.dtype(), name)?;
    if is_swapped(array) {
        let native = array.call_method1("astype", (dtypes::to_numpy(array.py(), dtype)?,))?;
        return view(native.cast()?, dtype, memory);
    }
    view(array, dtype, memory)
}

/// Checks a byte-swapped output. It is written through a copy in native byte order, and the usual
/// checks would see only that copy.
pub fn check_swapped_output(
    array: &Bound<'_, PyUntypedArray>,
    dtype: DType,
    name: &str,
) -> PyResult<()> {
    if !is_writable(array) {
        return Err(PyValueError::new_err(format!("`{name}` is read-only")));
    }
    if layout(array, dtype)?.may_overlap_itself() {
        return Err(PyValueError::new_err(format!("`{name}` overlaps itself")));
    }
    Ok(())
}

fn is_writable(array: &Bound<'_, PyUntypedArray>) -> bool {
    // SAFETY: the object is an ndarray.
    unsafe { (*array.as_array_ptr()).fields.flags & NPY_ARRAY_WRITEABLE != 0 }
}

/// The array's layout, from its raw byte strides. rust-numpy's typed views would divide the strides
/// by the item size, and support only 32 axes.
fn layout(array: &Bound<'_, PyUntypedArray>, dtype: DType) -> PyResult<Layout> {
    Layout::strided(array.shape(), array.strides(), dtype.size()).or_raise()
}

/// A view of the array's bytes as `dtype`, without any conversion.
pub fn view(
    array: &Bound<'_, PyUntypedArray>,
    dtype: DType,
    memory: ForeignMemory,
) -> PyResult<DynArray> {
    let layout = layout(array, dtype)?;
    let outlives_call = matches!(memory, ForeignMemory::Device { .. });
    let resize_guard = outlives_call.then(|| forbid_resizing(array)).transpose()?;
    let owner = Box::new((array.clone().unbind(), resize_guard));
    // SAFETY: the object is an ndarray with this layout, and NumPy does not move the memory of an
    // array that has other references.
    unsafe {
        let address = (*array.as_array_ptr()).fields.data.expose_provenance();
        DynArray::borrowed(address, dtype, layout, is_writable(array), memory, owner).or_raise()
    }
}

/// While this weak reference lives, NumPy refuses to resize the array that owns the memory. An
/// ordinary reference would not stop `resize(refcheck=False)`.
fn forbid_resizing(array: &Bound<'_, PyUntypedArray>) -> PyResult<Py<PyWeakrefReference>> {
    match array.getattr(intern!(array.py(), "base"))?.cast::<PyUntypedArray>() {
        Ok(base) => forbid_resizing(base),
        Err(_) => Ok(PyWeakrefReference::new(array)?.unbind()),
    }
}

/// A new NumPy array, and a view of it.
pub fn empty<'py>(
    py: Python<'py>,
    shape: &[usize],
    dtype: DType,
) -> PyResult<(Bound<'py, PyUntypedArray>, DynArray)> {
    let descr = dtypes::to_numpy(py, dtype)?.into_dtype_ptr();
    // SAFETY: the shape has been checked, so its lengths are also valid `npy_intp`. The call takes
    // over the reference to the dtype, and returns a new ndarray or sets an exception.
    let array = unsafe {
        let array =
            PY_ARRAY_API.PyArray_Empty(py, shape.len() as i32, shape.as_ptr() as *mut _, descr, 0);
        Bound::from_owned_ptr_or_err(py, array)?.cast_into_unchecked()
    };
    let view = view(&array, dtype, ForeignMemory::Host)?;
    Ok((array, view))
}
