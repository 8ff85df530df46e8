//! Operands that define NumPy's operations for themselves, such as quantities with units.
//!
//! Computing on their plain values would give a wrong result. So a call with such an operand is
//! passed to NumPy, which dispatches to the operand. `_numpy/overrides.py` has the Python side.

use numpy::PyUntypedArray;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyComplex, PyDict, PyFloat, PyInt, PyList, PyTuple};

use crate::array::Array;
use crate::libraries::Library;
use crate::{callback, imported, intern};

type Object<'py> = Bound<'py, PyAny>;

/// Whether the operand is an array of ours or of NumPy's, a number, a list or a tuple.
pub fn is_plain(operand: &Object<'_>) -> PyResult<bool> {
    Ok(operand.is_instance_of::<Array>()
        || operand.is_exact_instance_of::<PyUntypedArray>()
        || operand.is_exact_instance_of::<PyFloat>()
        || operand.is_exact_instance_of::<PyInt>()
        || operand.is_exact_instance_of::<PyBool>()
        || operand.is_exact_instance_of::<PyComplex>()
        || operand.is_exact_instance_of::<PyList>()
        || operand.is_exact_instance_of::<PyTuple>()
        || operand.get_type().is_subclass(imported!(operand.py(), "numpy", "generic")?)?)
}

/// Whether the operand's type has an `__array_ufunc__` or `__array_function__` of its own, and is not
/// an array whose memory we exchange, like CuPy's.
pub fn has_own_rules(operand: &Object<'_>) -> PyResult<bool> {
    let py = operand.py();
    // The usual operands are handled here, because a call into Python would slow every operation.
    let is_exchanged = || {
        let is_numpy = operand.is_instance_of::<PyUntypedArray>();
        PyResult::Ok(!is_numpy && operand.get_type().hasattr(intern!(py, "__dlpack__"))?)
    };
    if is_plain(operand)? || is_exchanged()? {
        return Ok(false);
    }
    callback!(py, has_own_rules)?.call1((operand,))?.is_truthy()
}

/// The first of `operands` that [`has_own_rules`].
pub fn find<'a, 'py: 'a>(
    operands: impl IntoIterator<Item = &'a Object<'py>>,
) -> PyResult<Option<&'a Object<'py>>> {
    for operand in operands {
        let is_usual =
            operand.is_exact_instance_of::<Array>() || Library::of_plain_tensor(operand).is_some();
        if !is_usual && has_own_rules(operand)? {
            return Ok(Some(operand));
        }
    }
    Ok(None)
}

/// Calls NumPy's function of this `name`. Options that are `None` are left out.
pub fn defer<'py>(
    name: &str,
    operands: &[&Object<'py>],
    options: &[(&str, Option<&Object<'py>>)],
) -> PyResult<Object<'py>> {
    let py = operands[0].py();
    let keywords = PyDict::new(py);
    for (keyword, value) in options {
        value.map_or(Ok(()), |value| keywords.set_item(keyword, value))?;
    }
    py.import("numpy")?.call_method(name, PyTuple::new(py, operands)?, Some(&keywords))
}
