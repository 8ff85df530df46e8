//! Reads the keywords of a kernel's call, other than those of the launch.

use ferrokern::untyped::kernel::{Choice, ConstValue, Function};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyString};

use super::Object;
use crate::errors::OrRaise;

/// The generic constants that `keywords` give.
pub fn read(function: &Function, keywords: &Bound<'_, PyDict>) -> PyResult<Vec<Choice>> {
    let choice = |(name, value): (Object<'_>, Object<'_>)| {
        let name = name.cast::<PyString>()?.to_cow()?;
        function.choice(&name, const_value(&value), || format!("{value:?}")).or_raise()
    };
    keywords.iter().map(choice).collect()
}

fn const_value(value: &Object<'_>) -> Option<ConstValue> {
    // A `bool` is an `int` too, so it comes first.
    (value.extract().map(ConstValue::Bool).ok())
        .or_else(|| value.extract().map(ConstValue::Int).ok())
        .or_else(|| value.extract().map(ConstValue::Char).ok())
}

pub fn to_python(py: Python<'_>, value: ConstValue) -> PyResult<Object<'_>> {
    match value {
        ConstValue::Bool(value) => value.into_bound_py_any(py),
        ConstValue::Int(value) => value.into_bound_py_any(py),
        ConstValue::Char(value) => value.into_bound_py_any(py),
    }
}
