//! Basic indexing, and `reshape`'s argument.

use std::borrow::Cow;

use ferrokern::untyped::{DynArray, Kind, ops};
use pyo3::exceptions::{PyIndexError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyEllipsis, PySlice, PyTuple};

use super::{Array, Object};
use crate::errors::{OrRaise, type_name};
use crate::operand::Reading;
use crate::shapes::parse_lengths;
use crate::sharing::{self, Use};
use crate::{call, imported, numpy_arrays, overrides};

/// `array[index]`.
pub fn get(array: &DynArray, index: &Object<'_>) -> PyResult<Array> {
    let view = Array(view(array, index)?);
    // A single element is copied. A view would see later writes, and so break
    // `x[0], x[1] = x[1], x[0]`.
    if is_element(&view.0, index) {
        return Ok(Array(view.copy(index.py())?.0.into_element_copy()));
    }
    Ok(view)
}

/// `array[index] = value`.
pub fn set<'py>(array: &DynArray, index: &Object<'py>, value: &Object<'py>) -> PyResult<()> {
    let py = index.py();
    let target = view(array, index)?;
    let value = if target.dtype().kind() == Kind::Signed
        && value.get_type().is_subclass(imported!(py, "numpy", "number")?)?
    {
        // NumPy checks that its scalars fit a signed dtype, as we check Python's numbers.
        value.call_method0("item")?
    } else if is_element(&target, index) && overrides::has_own_rules(value)? {
        // NumPy lets such a value convert itself to a number, so that a quantity of 50 percent
        // becomes 0.5.
        let (element, _) = numpy_arrays::empty(py, &[], target.dtype())?;
        element.set_item((), value)?;
        element.into_any()
    } else {
        value.clone()
    };
    let operand = Reading { dtype: Some(target.dtype()), ..Reading::input(None).or_number() }
        .read(&value, "value")?;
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

/// The view that `array[index]` reads or writes.
fn view(array: &DynArray, index: &Bound<'_, PyAny>) -> PyResult<DynArray> {
    let tuple: Option<Vec<_>> = index.cast::<PyTuple>().ok().map(|parts| parts.iter().collect());
    let parts = tuple.as_deref().unwrap_or(std::slice::from_ref(index));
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
    new_axes.into_iter().try_fold(view.into_owned(), |view, axis| view.insert_axis(axis)).or_raise()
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
