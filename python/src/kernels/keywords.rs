//! Reads the keywords of a kernel's call: arguments that go by name, and generic constants.

use ferrokern::untyped::kernel::{Choice, ConstValue, Function};
use pyo3::IntoPyObjectExt;
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyString, PyTuple};

use super::Object;
use crate::errors::OrRaise;

/// The keywords that belong to the launch. They never reach [`read`].
const LAUNCH_OPTIONS: [&str; 5] = ["grid", "block", "shared_bytes", "stream", "device"];

/// An argument for each parameter, in order, and the generic constants that `keywords` give.
pub fn read<'py>(
    function: &Function,
    arguments: &Bound<'py, PyTuple>,
    keywords: Option<&Bound<'py, PyDict>>,
) -> PyResult<(Bound<'py, PyTuple>, Vec<Choice>)> {
    let parameters = &function.signature().parameters;
    if keywords.is_none() && arguments.len() == parameters.len() {
        return Ok((arguments.clone(), Vec::new()));
    }
    if arguments.len() > parameters.len() {
        function.instances()[0].check_count(arguments.len()).or_raise()?;
    }
    let (mut named, mut choices) = (vec![None; parameters.len() - arguments.len()], Vec::new());
    for (name, value) in keywords.into_iter().flatten() {
        let name = name.cast::<PyString>()?.to_cow()?;
        let Some(position) = parameters.iter().position(|parameter| parameter.name == name) else {
            choices.push(choice(function, &name, &value)?);
            continue;
        };
        let Some(index) = position.checked_sub(arguments.len()) else {
            return Err(PyTypeError::new_err(format!(
                "kernel `{}`: `{name}` is given both by position and by name",
                function.signature().name
            )));
        };
        named[index] = Some(value);
    }
    if named.iter().any(Option::is_none) {
        return Err(missing(function, &named));
    }
    let all: Vec<_> = arguments.iter().chain(named.into_iter().flatten()).collect();
    Ok((PyTuple::new(arguments.py(), all)?, choices))
}

/// The generic constants that `keywords` give, or `None` if the call has an argument too.
pub fn only_constants(
    function: &Function,
    arguments: &Bound<'_, PyTuple>,
    keywords: &Bound<'_, PyDict>,
) -> PyResult<Option<Vec<Choice>>> {
    let mut choices = Vec::new();
    for (name, value) in keywords {
        let name = name.cast::<PyString>()?.to_cow()?;
        if function.signature().parameters.iter().any(|parameter| parameter.name == name) {
            return Ok(None);
        }
        choices.push(choice(function, &name, &value)?);
    }
    Ok(arguments.is_empty().then_some(choices))
}

fn choice(function: &Function, name: &str, value: &Object<'_>) -> PyResult<Choice> {
    let shown = || format!("{value:?}");
    function.choice(name, const_value(value), shown, &LAUNCH_OPTIONS).or_raise()
}

/// `named` has what was given for the last parameters.
fn missing(function: &Function, named: &[Option<Object<'_>>]) -> PyErr {
    let (kernel, parameters) = (&function.signature().name, &function.signature().parameters);
    let last = parameters[parameters.len() - named.len()..].iter().zip(named);
    let missing: Vec<_> =
        last.filter(|(_, given)| given.is_none()).map(|(it, _)| format!("`{}`", it.name)).collect();
    let shadowed = parameters.iter().find(|it| LAUNCH_OPTIONS.contains(&&*it.name));
    let advice = shadowed.map_or(String::new(), |it| {
        format!(". The keyword `{}` is the launch's, so that argument goes by position", it.name)
    });
    PyTypeError::new_err(format!(
        "kernel `{kernel}`: it takes {} arguments ({}), but got {}, and none for {}{advice}",
        parameters.len(),
        function.instances()[0].declared(),
        parameters.len() - missing.len(),
        missing.join(", ")
    ))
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
