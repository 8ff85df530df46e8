//! The CUDA array interface, version 3.

use ferrokern::untyped::{DynArray, Kind, Layout};
use ferrokern::{Device, DeviceKind, Stream};
use numpy::{PyArrayDescr, PyArrayDescrMethods};
use pyo3::exceptions::{PyAttributeError, PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};

use crate::errors::{OrRaise, detached};
use crate::foreign::Foreign;
use crate::{devices, dtypes, shapes, sharing};

pub fn import(object: &Bound<'_, PyAny>, name: &str) -> PyResult<Foreign> {
    let py = object.py();
    let interface = object.getattr("__cuda_array_interface__")?;
    let optional = |key: &str| {
        interface.call_method1("get", (key,)).map(|value| Some(value).filter(|v| !v.is_none()))
    };
    let required = |key: &str| {
        optional(key)?.ok_or_else(|| {
            PyValueError::new_err(format!(
                "the __cuda_array_interface__ of `{name}` has no '{key}'"
            ))
        })
    };
    if optional("mask")?.is_some() {
        return Err(PyTypeError::new_err(format!(
            "`{name}` is a masked array, and its mask would be lost; fill it first"
        )));
    }
    let descr = PyArrayDescr::new(py, required("typestr")?)?;
    if descr.is_native_byteorder() == Some(false) {
        return Err(dtypes::unsupported(name, descr));
    }
    let dtype = dtypes::from_numpy(&descr, name)?;
    let shape = shapes::parse_shape(&required("shape")?)?;
    let layout = match optional("strides")? {
        Some(strides) => Layout::strided(&shape, &strides.extract::<Vec<isize>>()?, dtype.size()),
        None => Layout::contiguous(&shape, dtype.size()),
    };
    let layout = layout.or_raise()?;
    let (address, is_read_only): (Option<usize>, bool) = required("data")?.extract()?;
    let address = address.unwrap_or(0);
    let device = match layout.is_empty() {
        true => devices::open(py, DeviceKind::Cuda(0))?,
        false => detached(py, || Device::owning(address))?,
    };
    // A producer that names no stream may still have work on the default one.
    let handle = optional("stream")?.map_or(Ok(1), |stream| stream.extract())?;
    // SAFETY: the protocol requires the array to keep its stream alive, and the `Stream` keeps the
    // array alive.
    let stream = Some(unsafe { Stream::borrowed(device, handle, object.clone().unbind()) });
    Ok(Foreign {
        address,
        dtype,
        layout,
        writable: !is_read_only,
        device,
        stream,
        owner: Box::new(object.clone().unbind()),
    })
}

pub fn export<'py>(py: Python<'py>, array: &DynArray) -> PyResult<Bound<'py, PyDict>> {
    let (device, dtype, layout) = (array.device(), array.dtype(), array.layout());
    // Only an AttributeError lets a consumer fall back to another protocol.
    if !matches!(device.kind(), DeviceKind::Cuda(_)) {
        return Err(PyAttributeError::new_err(format!(
            "an array on {device} has no __cuda_array_interface__"
        )));
    }
    let letter = match dtype.kind() {
        _ if dtype.needs_ml_dtypes() => {
            return Err(PyAttributeError::new_err(format!(
                "the __cuda_array_interface__ has no {dtype}; use DLPack"
            )));
        }
        Kind::Bool => 'b',
        Kind::Signed => 'i',
        Kind::Unsigned => 'u',
        Kind::Float => 'f',
        Kind::Complex => 'c',
    };
    sharing::export(py, array, None)?;

    let interface = PyDict::new(py);
    let order = if dtype.size() == 1 { '|' } else { '<' };
    let strides =
        (!layout.is_contiguous()).then(|| PyTuple::new(py, layout.strides())).transpose()?;
    interface.set_item("version", 3)?;
    interface.set_item("shape", PyTuple::new(py, layout.shape())?)?;
    interface.set_item("strides", strides)?;
    interface.set_item("typestr", format!("{order}{letter}{}", dtype.size()))?;
    interface.set_item(
        "data",
        (if layout.is_empty() { 0 } else { array.address() }, !array.is_writable()),
    )?;
    interface.set_item("stream", py.None())?;
    Ok(interface)
}
