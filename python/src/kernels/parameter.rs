//! A kernel's parameter, for the Python code that converts arguments and describes kernels.

use std::hash::{Hash, Hasher};

use ferrokern::untyped::Kind;
use ferrokern::untyped::kernel::{self, Element};
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyFloat, PyInt, PyTuple, PyType};

use super::field::Field;

/// Like a [`Field`], it is known by its address, which makes it a cheap key for a cache.
#[pyclass(module = "ferrokern._native", frozen, eq, hash)]
pub struct Parameter(pub &'static kernel::Parameter);

impl PartialEq for Parameter {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self.0, other.0)
    }
}

impl Hash for Parameter {
    fn hash<H: Hasher>(&self, state: &mut H) {
        std::ptr::hash(self.0, state);
    }
}

#[pymethods]
impl Parameter {
    #[getter]
    fn name(&self) -> &'static str {
        &self.0.name
    }

    /// Its type in Rust. This is for people to read; the other attributes are for code.
    #[getter]
    fn type_name(&self) -> String {
        self.0.to_string()
    }

    /// NumPy's name for the dtype of its elements, if they have one.
    #[getter]
    fn dtype(&self) -> Option<&'static str> {
        self.0.element.dtype().map(|dtype| dtype.name())
    }

    /// `bool`, `int` or `float`, if it takes a single number.
    #[getter]
    fn number_type<'py>(&self, py: Python<'py>) -> Option<Bound<'py, PyType>> {
        let is_number = self.0.is_by_value() && self.0.lengths.is_empty() && !self.0.is_struct();
        is_number.then(|| match self.0.element.dtype().map(|dtype| dtype.kind()) {
            Some(Kind::Bool) => py.get_type::<PyBool>(),
            Some(Kind::Float) => py.get_type::<PyFloat>(),
            _ => py.get_type::<PyInt>(),
        })
    }

    /// Whether it takes a single `u128`.
    #[getter]
    fn is_u128(&self) -> bool {
        self.0.is_by_value() && self.0.lengths.is_empty() && self.0.element == Element::U128
    }

    /// The size of one item in bytes.
    #[getter]
    fn size(&self) -> usize {
        self.0.size
    }

    #[getter]
    fn is_by_value(&self) -> bool {
        self.0.is_by_value()
    }

    #[getter]
    fn is_optional(&self) -> bool {
        self.0.is_optional
    }

    #[getter]
    fn is_written(&self) -> bool {
        self.0.is_written()
    }

    /// If an item is an array, its shape.
    #[getter]
    fn lengths<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, &self.0.lengths)
    }

    #[getter]
    fn layout(&self) -> Option<Field> {
        self.0.layout.as_ref().map(Field)
    }
}
