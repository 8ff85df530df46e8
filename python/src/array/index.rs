//! Basic indexing, and `reshape`'s argument.

use ferrokern::untyped::{DType, DynArray, Kind};
use pyo3::exceptions::{PyIndexError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyEllipsis, PySlice, PyTuple};

use crate::constructors::parse_lengths;
use crate::errors::{OrRaise, type_name};
use crate::imported;

/// The view that `array[index]` reads or writes.
pub fn view(array: &DynArray, index: &Bound<'_, PyAny>) -> PyResult<DynArray> {
    let parts: Vec<_> = index
        .cast::<PyTuple>()
        .map_or_else(|_| vec![index.clone()], |parts| parts.iter().collect());
    let ellipses = parts.iter().filter(|part| part.is_instance_of::<PyEllipsis>()).count();
    let indexed = parts.iter().filter(|part| !part.is_none()).count() - ellipses;
    if ellipses > 1 {
        return Err(PyIndexError::new_err("an index can only have a single ellipsis ('...')"));
    }
    let Some(skipped) = array.rank().checked_sub(indexed) else {
        let rank = array.rank();
        return Err(PyIndexError::new_err(format!(
            "too many indices for array: array is {rank}-dimensional, but {indexed} were indexed"
        )));
    };

    // New axes go in last, so that the rank never passes its limit on the way.
    let (mut view, mut new_axes) = (array.clone(), Vec::new());
    let (mut axis, mut removed) = (0, 0);
    for part in &parts {
        if part.is_none() {
            new_axes.push(axis + new_axes.len());
        } else if part.is_instance_of::<PyEllipsis>() {
            axis += skipped;
        } else if let Ok(slice) = part.cast::<PySlice>() {
            let range = slice.indices(view.shape()[axis] as isize)?;
            view = view
                .slice(axis, range.start.max(0) as usize, range.step, range.slicelength)
                .or_raise()?;
            axis += 1;
        } else {
            let (position, len) = (integer(part)?, view.shape()[axis]);
            view = view.select(axis, position).map_err(|_| {
                let axis = axis + removed;
                PyIndexError::new_err(format!(
                    "index {position} is out of bounds for axis {axis} with size {len}"
                ))
            })?;
            removed += 1;
        }
    }
    new_axes.into_iter().try_fold(view, |view, axis| view.insert_axis(axis)).or_raise()
}

/// Whether the index has a `...`, which asks for a view even of a single element.
pub fn has_ellipsis(index: &Bound<'_, PyAny>) -> bool {
    let is_ellipsis = |part: &Bound<'_, PyAny>| part.is_instance_of::<PyEllipsis>();
    let among = |parts: &Bound<'_, PyTuple>| parts.iter().any(|part| is_ellipsis(&part));
    is_ellipsis(index) || index.cast::<PyTuple>().is_ok_and(among)
}

/// The value to assign to an array of `dtype`. NumPy checks that its own scalars fit a signed integer
/// dtype, so they become Python numbers, which are checked too.
pub fn checked_scalar<'py>(value: &Bound<'py, PyAny>, dtype: DType) -> PyResult<Bound<'py, PyAny>> {
    let is_checked = dtype.kind() == Kind::Signed
        && value.get_type().is_subclass(imported!(value.py(), "numpy", "number")?)?;
    if is_checked { value.call_method0("item") } else { Ok(value.clone()) }
}

fn integer(part: &Bound<'_, PyAny>) -> PyResult<isize> {
    let position = part.extract().ok().filter(|_| !part.is_instance_of::<PyBool>());
    position.ok_or_else(|| {
        PyIndexError::new_err(format!(
            "only basic indexing is supported: integers of 64 bits, slices, None and '...', not {}",
            type_name(part)
        ))
    })
}

/// The shape that `reshape(*arguments)` asks for, with a -1 worked out from `size`.
pub fn new_shape(arguments: &Bound<'_, PyTuple>, size: usize) -> PyResult<Vec<usize>> {
    let shape =
        if arguments.len() == 1 { arguments.get_item(0)? } else { arguments.clone().into_any() };
    let lengths = parse_lengths(&shape)?;
    let known = lengths
        .iter()
        .filter(|&&len| len >= 0)
        .fold(1usize, |all, &len| all.saturating_mul(len as usize));
    let inferred = match lengths.iter().filter(|&&len| len < 0).count() {
        0 => 0,
        1 if known > 0 && size.is_multiple_of(known) => size / known,
        1 => {
            return Err(PyValueError::new_err(format!(
                "cannot reshape array of size {size} into shape {shape}"
            )));
        }
        _ => {
            return Err(PyValueError::new_err(format!(
                "`shape` can only have one unknown dimension, and is {shape}"
            )));
        }
    };
    Ok(lengths.into_iter().map(|len| usize::try_from(len).unwrap_or(inferred)).collect())
}
