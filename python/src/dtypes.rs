//! Converts between NumPy's dtypes and ours.

use ferrokern::untyped::{DType, Kind};
use numpy::{PyArrayDescr, PyArrayDescrMethods};
use once_cell::race::OnceBox;
use pyo3::exceptions::{PyImportError, PyTypeError};
use pyo3::prelude::*;

/// The dtype of this kind and size. A float of two bytes is `float16`.
fn of_kind(kind: Kind, size: usize) -> Option<DType> {
    DType::ALL.iter().copied().find(|dtype| (dtype.kind(), dtype.size()) == (kind, size))
}

pub fn unsupported(name: &str, dtype: impl std::fmt::Display) -> PyErr {
    let supported: Vec<_> = DType::ALL.iter().map(|dtype| dtype.name()).collect();
    PyTypeError::new_err(format!(
        "`{name}` has the unsupported dtype {dtype}; supported are {}",
        supported.join(", ")
    ))
}

/// Converts a NumPy dtype, and ignores its byte order. `name` is the argument that has this dtype.
pub fn from_numpy(descr: &Bound<'_, PyArrayDescr>, name: &str) -> PyResult<DType> {
    let is_builtin = descr.num() < numpy::npyffi::NPY_TYPES::NPY_USERDEF as i32;
    let dtype = match descr.kind() {
        _ if !is_builtin => DType::from_name(&descr.typeobj().name()?.to_cow()?)
            .filter(|dtype| dtype.needs_ml_dtypes()),
        b'b' => Some(DType::Bool),
        b'i' => of_kind(Kind::Signed, descr.itemsize()),
        b'u' => of_kind(Kind::Unsigned, descr.itemsize()),
        b'f' => of_kind(Kind::Float, descr.itemsize()),
        b'c' => of_kind(Kind::Complex, descr.itemsize()),
        _ => None,
    };
    dtype.ok_or_else(|| unsupported(name, descr))
}

pub fn to_numpy(py: Python<'_>, dtype: DType) -> PyResult<Bound<'_, PyArrayDescr>> {
    static DESCRS: [OnceBox<Py<PyArrayDescr>>; DType::ALL.len()] = [const { OnceBox::new() }; _];
    let descr = DESCRS[dtype as usize].get_or_try_init(|| {
        if dtype.needs_ml_dtypes() && py.import("ml_dtypes").is_err() {
            return Err(PyImportError::new_err(format!(
                "NumPy has no {dtype} of its own: pip install ml_dtypes"
            )));
        }
        PyArrayDescr::new(py, dtype.name()).map(|descr| Box::new(descr.unbind()))
    })?;
    Ok(descr.bind(py).clone())
}

/// Gives NumPy's warning if a conversion would drop imaginary parts.
pub fn warn_if_lossy(py: Python<'_>, from: DType, to: DType) -> PyResult<()> {
    if !from.is_complex() || to.is_complex() || to == DType::Bool {
        return Ok(());
    }
    let category = crate::imported!(py, "numpy.exceptions", "ComplexWarning")?;
    PyErr::warn(py, category, c"Casting complex values to real discards the imaginary part", 1)
}

/// A `dtype=` argument: whatever `numpy.dtype` takes, or one of PyTorch's.
pub fn parse(dtype: &Bound<'_, PyAny>) -> PyResult<DType> {
    let text = dtype.str()?.to_string();
    match DType::from_name(text.strip_prefix("torch.").unwrap_or(&text)) {
        Some(dtype) => Ok(dtype),
        None if dtype.is_none() => Ok(DType::F64),
        None => match PyArrayDescr::new(dtype.py(), dtype) {
            Ok(descr) => from_numpy(&descr, "dtype"),
            Err(_) => Err(unsupported("dtype", dtype.repr()?)),
        },
    }
}
