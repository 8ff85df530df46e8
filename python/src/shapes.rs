//! Reads shapes from Python objects.

use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::PyBool;

use crate::errors::type_name;

type Object<'py> = Bound<'py, PyAny>;

/// Parses an integer or a sequence of integers. The caller checks for negative ones.
pub fn parse_lengths(shape: &Object<'_>) -> PyResult<Vec<isize>> {
    let one = |len: &Object<'_>| {
        if len.is_instance_of::<PyBool>() || !len.hasattr("__index__")? {
            return Err(PyTypeError::new_err(format!(
                "`shape` must be made of integers, not {}",
                type_name(len)
            )));
        }
        len.call_method0("__index__")?.extract().map_err(|_| {
            PyValueError::new_err(format!("`shape` is too big: the length {len} overflows"))
        })
    };
    match shape.try_iter() {
        Ok(lengths) => lengths.map(|len| one(&len?)).collect(),
        Err(_) => Ok(vec![one(shape)?]),
    }
}

pub fn parse_shape(shape: &Object<'_>) -> PyResult<Vec<usize>> {
    let lengths = parse_lengths(shape)?.into_iter().map(usize::try_from).collect::<Result<_, _>>();
    lengths.map_err(|_| PyValueError::new_err(format!("`shape` has negative dimensions: {shape}")))
}
