//! Tuning results as Python gets them. `tuning.py` wraps them.

use std::collections::BTreeMap;
use std::io;

use ferrokern::Tuned;
use ferrokern::untyped::kernel::Function;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::{Object, keywords};

/// The fields of `fk.tuning.Result`, in its order.
pub type Fields<'py> = (
    String,
    String,
    String,
    Vec<(&'static str, Object<'py>)>,
    BTreeMap<String, u64>,
    BTreeMap<String, String>,
    String,
);

/// The results for `function`.
pub fn results<'py>(py: Python<'py>, function: &Function) -> PyResult<Vec<Fields<'py>>> {
    let mut all = Vec::new();
    for result in py.detach(|| function.tuner().results()) {
        let mut signatures = function.instances().iter().map(|instance| instance.signature());
        let chosen =
            signatures.find(|it| it.name == result.kernel && it.tuned_constants() == result.choice);
        let Some(chosen) = chosen else { continue };
        let tuned = chosen.generics.iter().filter(|generic| generic.is_tuned);
        let constants = tuned
            .filter_map(|it| {
                Some(keywords::to_python(py, it.value?).map(|value| (&*it.name, value)))
            })
            .collect::<PyResult<_>>()?;
        let text = result.to_string();
        let Tuned { kernel, card, call, nanoseconds, skipped, .. } = result;
        all.push((kernel, card, call, constants, nanoseconds, skipped, text));
    }
    Ok(all)
}

/// An `OSError`, unless the contents of the file are at fault.
pub fn file_error(error: io::Error) -> PyErr {
    match error.kind() {
        io::ErrorKind::InvalidData => PyValueError::new_err(error.to_string()),
        _ => error.into(),
    }
}
