//! The class `fk.Array`. Its methods are in `methods`, which is a higher layer than the functions
//! that they call.

use ferrokern::untyped::DynArray;
use pyo3::prelude::*;

/// An n-dimensional array that lives on a device.
///
/// Make one with `asarray`, `zeros` and the like. Operations on it stay on its device and are
/// queued; `numpy()`, `item()` and `tolist()` wait, and copy the values back.
#[pyclass(module = "ferrokern", frozen, weakref)]
pub struct Array(pub DynArray);
