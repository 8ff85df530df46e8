//! The primitives that the package composes its other functions from. They take only our own arrays.

use ferrokern::Stream;
use ferrokern::untyped::DynArray;
use ferrokern::untyped::ops::{self, Cumulative, Distribution};
use pyo3::prelude::*;

use crate::array::Array;
use crate::devices::{self, DeviceArgument};
use crate::errors::detached;
use crate::operand::{Kind, Reading};
use crate::shapes::parse_shape;
use crate::sharing::{self, Use};
use crate::{add_functions, call, dtypes, stream};

type Object<'py> = Bound<'py, PyAny>;

/// Runs `work` on the current stream of the device of `first`. It reads that and the `others`.
fn compute<'a>(
    py: Python<'a>,
    first: &'a DynArray,
    others: impl IntoIterator<Item = &'a DynArray, IntoIter: Clone>,
    work: impl FnOnce(&Stream) -> ferrokern::Result<DynArray> + Send,
) -> PyResult<Array> {
    let stream = stream::current(first.device());
    let uses = [first].into_iter().chain(others).map(Use::read);
    sharing::run(py, &stream, uses, || work(&stream)).map(Array)
}

fn untyped<'a>(arrays: &'a [Bound<'_, Array>]) -> Vec<&'a DynArray> {
    arrays.iter().map(|array| &array.get().0).collect()
}

#[pyfunction]
fn cumulative(py: Python<'_>, x: &Array, axis: isize, is_product: bool) -> PyResult<Array> {
    let operation = if is_product { Cumulative::Product } else { Cumulative::Sum };
    compute(py, &x.0, None, |stream| ops::cumulative(stream, operation, &x.0, axis))
}

#[pyfunction]
fn sort(py: Python<'_>, x: &Array, axis: isize, is_descending: bool) -> PyResult<Array> {
    compute(py, &x.0, None, |stream| ops::sort(stream, &x.0, axis, is_descending))
}

#[pyfunction]
fn argsort(py: Python<'_>, x: &Array, axis: isize, is_descending: bool) -> PyResult<Array> {
    compute(py, &x.0, None, |stream| ops::argsort(stream, &x.0, axis, is_descending))
}

#[pyfunction]
fn search_sorted(
    py: Python<'_>,
    sorted: &Array,
    values: &Array,
    is_right: bool,
) -> PyResult<Array> {
    compute(py, &sorted.0, [&values.0], |stream| {
        ops::search_sorted(stream, &sorted.0, &values.0, is_right)
    })
}

#[pyfunction]
fn compress(py: Python<'_>, mask: &Array, x: Option<&Array>) -> PyResult<Array> {
    let x = x.map(|x| &x.0);
    compute(py, &mask.0, x, |stream| ops::compress(stream, &mask.0, x))
}

#[pyfunction]
fn bincount(
    py: Python<'_>,
    bins: &Array,
    weights: Option<&Array>,
    length: usize,
) -> PyResult<Array> {
    let weights = weights.map(|weights| &weights.0);
    compute(py, &bins.0, weights, |stream| ops::bincount(stream, &bins.0, weights, length))
}

#[pyfunction]
fn take(py: Python<'_>, x: &Array, axis: isize, indices: Vec<Bound<'_, Array>>) -> PyResult<Array> {
    let indices = untyped(&indices);
    compute(py, &x.0, indices.iter().copied(), |stream| ops::take(stream, &x.0, axis, &indices))
}

#[pyfunction]
fn put(
    x: &Array,
    axis: isize,
    indices: Vec<Bound<'_, Array>>,
    value: &Object<'_>,
    may_repeat: bool,
) -> PyResult<()> {
    let (py, x, indices) = (value.py(), &x.0, untyped(&indices));
    let operand = Reading::value_for(x.dtype(), value)?;
    let stream = call::choose_stream(py, [&operand].into_iter(), Some(x.device()))?;
    let reads = operand.used(false).into_iter().chain(indices.iter().copied().map(Use::read));
    let value = operand.get();
    sharing::run(py, &stream, reads.chain([Use::write(x)]), || {
        ops::put(&stream, x, axis, &indices, value, may_repeat)
    })
}

#[pyfunction]
fn count_up(py: Python<'_>, length: usize, device: DeviceArgument<'_, '_>) -> PyResult<Array> {
    let stream = stream::current(devices::parse_or_default(py, device)?);
    detached(py, || ops::count_up(&stream, length)).map(Array)
}

#[pyfunction]
fn random(
    source: [u64; 2],
    distribution: (bool, f64, f64),
    shape: &Object<'_>,
    dtype: &Object<'_>,
    device: DeviceArgument<'_, '_>,
) -> PyResult<Array> {
    let (py, (is_normal, shift, scale)) = (shape.py(), distribution);
    let (shape, dtype) = (parse_shape(shape)?, dtypes::parse(dtype)?);
    let stream = stream::current(devices::parse_or_default(py, device)?);
    detached(py, || {
        ops::random(&stream, source, Distribution { is_normal, shift, scale }, &shape, dtype)
    })
    .map(Array)
}

/// Whether the operand is an array of a library other than NumPy.
#[pyfunction]
fn is_foreign(operand: &Object<'_>) -> PyResult<bool> {
    Ok(matches!(Kind::of(operand)?, Kind::Foreign(_)))
}

/// The dtype that NumPy, or else PyTorch, calls so.
#[pyfunction]
fn dtype_name(dtype: &Object<'_>) -> PyResult<&'static str> {
    dtypes::parse(dtype).map(|dtype| dtype.name())
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    add_functions!(module, cumulative, sort, argsort, search_sorted, compress, bincount, take, put);
    add_functions!(module, count_up, random, is_foreign, dtype_name);
    Ok(())
}
