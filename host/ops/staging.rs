//! Checks operands and outputs, and copies them where a backend cannot use them in place.

use std::borrow::Cow;

use crate::base::{DType, Device, Error, Layout, Result, Tuple};
use crate::ops::backend::{self, Source};
use crate::ops::plan;
use crate::runtime::{DynArray, Stream, transfer};
use crate::runtime::{ELEMENT_COPY, NOT_IN_A_GRAPH};

/// Fails, with the argument's `name`, if work on `stream` cannot take the array as an elementwise
/// operand. A graph takes no host array except a zero-dimensional one, whose value it stores.
pub fn check_operand(stream: &Stream, name: &'static str, array: &DynArray) -> Result<()> {
    if array.is_host() && array.rank() == 0 { Ok(()) } else { check_device(stream, name, array) }
}

pub fn check_device(stream: &Stream, name: &'static str, array: &DynArray) -> Result<()> {
    if array.is_host() && stream.is_in_graph() {
        return Err(Error::Invalid(format!("`{name}` {NOT_IN_A_GRAPH}")));
    }
    let (found, expected) = (array.device(), stream.device());
    if array.is_host() || found == expected {
        return Ok(());
    }
    Err(Error::DeviceMismatch { name, found, expected })
}

pub fn check_writable(name: &str, array: &DynArray) -> Result<()> {
    if array.is_element_copy() {
        return Err(Error::Invalid(format!("{name} {ELEMENT_COPY}")));
    }
    if !array.is_writable() {
        return Err(Error::Invalid(format!("{name} is read-only")));
    }
    if array.layout().may_overlap_itself() {
        let (shape, strides) = (Tuple(array.shape()), Tuple(array.layout().strides()));
        return Err(Error::Invalid(format!(
            "{name} overlaps itself: it has shape {shape} and strides {strides}"
        )));
    }
    Ok(())
}

/// Checks that `out` can hold a result of this dtype and shape. The caller passes in `fits` whether
/// the shapes agree.
pub fn check_output(
    stream: &Stream,
    operation: &str,
    (shape, dtype): (&[usize], DType),
    out: &DynArray,
    fits: bool,
) -> Result<()> {
    check_device(stream, "out", out)?;
    check_writable("`out`", out)?;
    plan::dtype::check_output(operation, dtype, out.dtype())?;
    if fits {
        return Ok(());
    }
    let (found, shape) = (Tuple(out.shape()), Tuple(shape));
    Err(Error::Shape(format!(
        "{operation}: `out` has shape {found}, but the result has shape {shape}"
    )))
}

/// Whether the array is aligned and on the stream's device.
pub fn is_usable(stream: &Stream, array: &DynArray) -> bool {
    array.device() == stream.device() && array.is_aligned()
}

/// The array itself if it is aligned and on the stream's device, or else a copy that is.
pub fn input<'a>(stream: &Stream, array: &'a DynArray) -> Result<Cow<'a, DynArray>> {
    if array.device() != stream.device() {
        return upload(stream, array).map(Cow::Owned);
    }
    if array.is_aligned() {
        return Ok(Cow::Borrowed(array));
    }
    Ok(Cow::Owned(packed(stream, &array.distinct())?.broadcast(array.shape())))
}

/// A row-major array of `dtype` on the stream's device, with the values of the argument of this `name`. It is `array`
/// itself where possible.
pub fn dense(
    stream: &Stream,
    name: &'static str,
    array: &DynArray,
    dtype: DType,
) -> Result<DynArray> {
    check_device(stream, name, array)?;
    match array.layout().is_empty() {
        true => DynArray::empty(stream, array.shape(), dtype),
        false => backend::dense(stream, input(stream, array)?.as_ref(), dtype),
    }
}

/// Has `compute` write a result of `dtype`. It writes straight to `out` if it can, and otherwise to
/// a temporary that is then copied to `out`. `overlaps` says that `out` overlaps an operand in a
/// way that would change the result.
pub fn output(
    stream: &Stream,
    out: &DynArray,
    dtype: DType,
    overlaps: bool,
    compute: impl FnOnce(&DynArray) -> Result<()>,
) -> Result<()> {
    if is_usable(stream, out) && out.dtype() == dtype && !overlaps {
        return compute(out);
    }
    let result = DynArray::empty(stream, out.shape(), dtype)?;
    compute(&result)?;
    deliver(stream, &result, out)
}

/// Copies `result`, which is aligned and on the stream's device, to an `out` of the same shape that
/// it does not overlap. All allocations come before the first write, so running out of memory
/// leaves `out` unchanged.
pub fn deliver(stream: &Stream, result: &DynArray, out: &DynArray) -> Result<()> {
    let is_here = out.device() == stream.device();
    if is_here && out.is_aligned() {
        return backend::copy(stream, Source::Array(result), out);
    }
    let result = match result.dtype() == out.dtype() && (is_here || result.layout().is_contiguous())
    {
        true => Cow::Borrowed(result),
        false => {
            let converted = DynArray::empty(stream, out.shape(), out.dtype())?;
            backend::copy(stream, Source::Array(result), &converted)?;
            Cow::Owned(converted)
        }
    };
    if is_here {
        return copy_exactly(stream, &result, out);
    }
    if out.layout().is_contiguous() {
        return transfer::download(stream, &result, out);
    }
    let cpu = Device::cpu()?.default_stream();
    let on_host = DynArray::empty(&cpu, out.shape(), out.dtype())?;
    transfer::download(stream, &result, &on_host)?;
    copy_exactly(&cpu, &on_host, out)
}

/// Copies a host array to the stream's device. A permuted, reversed or broadcast array is copied as
/// one contiguous range of bytes, and keeps its strides.
fn upload(stream: &Stream, host: &DynArray) -> Result<DynArray> {
    let mut distinct = host.distinct();
    if !distinct.layout().is_dense() {
        distinct = packed(&Device::cpu()?.default_stream(), &distinct)?;
    }
    let copy = DynArray::with_layout(stream, Layout::clone(distinct.layout()), host.dtype())?;
    transfer::upload(stream, &distinct, &copy)?;
    Ok(copy.broadcast(host.shape()))
}

fn packed(stream: &Stream, array: &DynArray) -> Result<DynArray> {
    let copy = DynArray::empty(stream, array.shape(), array.dtype())?;
    copy_exactly(stream, array, &copy).map(|()| copy)
}

/// Copies between arrays of one dtype and shape on the stream's device, aligned or not.
fn copy_exactly(stream: &Stream, source: &DynArray, target: &DynArray) -> Result<()> {
    if source.is_aligned() && target.is_aligned() {
        return backend::copy(stream, Source::Array(source), target);
    }
    backend::copy(stream, Source::Array(&source.as_bytes()), &target.as_bytes())
}
