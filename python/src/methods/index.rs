//! Basic indexing, and `reshape`'s argument. An index with arrays in it goes to `_indexing.py`.

use std::borrow::Cow;

use ferrokern::untyped::{DynArray, ops};
use pyo3::exceptions::{PyIndexError, PyOverflowError, PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyEllipsis, PyInt, PySlice, PyTuple};

use super::{Array, Object};
use crate::errors::{OrRaise, type_name};
use crate::operand::Reading;
use crate::shapes::parse_lengths;
use crate::sharing::{self, Use};
use crate::{call, callback, numpy_arrays, overrides};

/// `array[index]`.
pub fn get<'py>(array: &Bound<'py, Array>, index: &Object<'py>) -> PyResult<Object<'py>> {
    let py = index.py();
    let Some(view) = view(&array.get().0, index)? else {
        return callback!(py, get_items)?.call1((array, index));
    };
    // A single element is copied. A view would see later writes, and so break
    // `x[0], x[1] = x[1], x[0]`.
    let result = match is_element(&view, index) {
        true => Array(view).copy(py)?.0.into_element_copy(),
        false => view,
    };
    Ok(Bound::new(py, Array(result))?.into_any())
}

/// `array[index] = value`.
pub fn set<'py>(
    array: &Bound<'py, Array>,
    index: &Object<'py>,
    value: &Object<'py>,
) -> PyResult<()> {
    let py = index.py();
    let Some(target) = view(&array.get().0, index)? else {
        return callback!(py, set_items)?.call1((array, index, value)).map(drop);
    };
    let value = if is_element(&target, index) && overrides::has_own_rules(value)? {
        // NumPy lets such a value convert itself to a number, so that a quantity of 50 percent
        // becomes 0.5.
        let (element, _) = numpy_arrays::empty(py, &[], target.dtype())?;
        element.set_item((), value)?;
        element.into_any()
    } else {
        value.clone()
    };
    let operand = Reading::value_for(target.dtype(), &value)?;
    let stream = call::choose_stream(py, [&operand].into_iter(), Some(target.device()))?;
    let uses = operand.used(false).into_iter().chain([Use::write(&target)]);
    let value = operand.get();
    sharing::run(py, &stream, uses, || ops::assign(&stream, &target, value))
}

/// Whether `index`, which gave `view`, selects a single element. An index with `...` always gives a
/// view, even of one element.
fn is_element(view: &DynArray, index: &Object<'_>) -> bool {
    let is_ellipsis = |part: &Object<'_>| part.is_instance_of::<PyEllipsis>();
    let has_ellipsis = |parts: &Bound<'_, PyTuple>| parts.iter().any(|part| is_ellipsis(&part));
    view.rank() == 0 && !is_ellipsis(index) && !index.cast::<PyTuple>().is_ok_and(has_ellipsis)
}

/// The view that `array[index]` reads or writes, if the index is a basic one.
fn view(array: &DynArray, index: &Bound<'_, PyAny>) -> PyResult<Option<DynArray>> {
    let tuple: Option<Vec<_>> = index.cast::<PyTuple>().ok().map(|parts| parts.iter().collect());
    let parts = tuple.as_deref().unwrap_or(std::slice::from_ref(index));
    for part in parts {
        if !is_basic(part)? {
            return Ok(None);
        }
    }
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

    // New axes are inserted last, so that no intermediate view exceeds the maximum rank.
    let mut view = Cow::Borrowed(array);
    let mut new_axes = Vec::new();
    let mut axis = 0;
    let mut removed = 0;
    for part in parts {
        if part.is_none() {
            new_axes.push(axis + new_axes.len());
        } else if part.is_instance_of::<PyEllipsis>() {
            axis += skipped;
        } else if let Ok(slice) = part.cast::<PySlice>() {
            let range = slice.indices(view.shape()[axis] as isize)?;
            view = view
                .slice(axis, range.start.max(0) as usize, range.step, range.slicelength)
                .map(Cow::Owned)
                .or_raise()?;
            axis += 1;
        } else {
            let position = integer(part)?;
            let len = view.shape()[axis];
            view = view.select(axis, position).map(Cow::Owned).map_err(|_| {
                let axis = axis + removed;
                PyIndexError::new_err(format!(
                    "index {position} is out of bounds for axis {axis} with size {len}"
                ))
            })?;
            removed += 1;
        }
    }
    new_axes
        .into_iter()
        .try_fold(view.into_owned(), |view, axis| view.insert_axis(axis))
        .map(Some)
        .or_raise()
}

/// Whether it may be a part of a basic index. An array without axes counts as its integer, as in NumPy.
fn is_basic(part: &Object<'_>) -> PyResult<bool> {
    if part.is_exact_instance_of::<PyInt>()
        || part.is_instance_of::<PySlice>()
        || part.is_none()
        || part.is_instance_of::<PyEllipsis>()
    {
        return Ok(true);
    }
    let attribute = |name| part.getattr_opt(name);
    let has_axes = attribute("ndim")?.map_or(Ok(false), |rank| rank.is_truthy())?;
    let is_mask = part.is_instance_of::<PyBool>()
        || attribute("dtype")?.is_some_and(|dtype| dtype.to_string().ends_with("bool"));
    Ok(!has_axes && !is_mask && part.hasattr("__index__")?)
}

fn integer(part: &Object<'_>) -> PyResult<isize> {
    part.extract().map_err(|error: PyErr| {
        let py = part.py();
        match error.is_instance_of::<PyTypeError>(py) || error.is_instance_of::<PyOverflowError>(py)
        {
            true => PyIndexError::new_err(format!(
                "an index must be an integer of 64 bits, and this {} is none",
                type_name(part)
            )),
            false => error,
        }
    })
}

/// The shape that `reshape(*arguments)` asks for. A length of -1 is inferred from `size`.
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
