//! Sorting, and searching what is sorted. The order is NumPy's: NaN is above infinity, and the two zeros are equal.

use ferrokern_gpu::order::order_of;

use super::backend::primitives::Sorted;
use super::backend::primitives_for;
use super::plan::dtype::{promote, refuse_unordered};
use super::staging;
use crate::base::{DType, Error, Result, Tuple, shape};
use crate::runtime::{DynArray, Stream};

/// The elements in order along `axis`. Equal ones keep their order, in both directions.
pub fn sort(stream: &Stream, x: &DynArray, axis: isize, is_descending: bool) -> Result<DynArray> {
    sorted(stream, Sorted::Keys, x, axis, is_descending)
}

/// The indices along `axis` that [`sort`] takes the elements from.
pub fn argsort(
    stream: &Stream,
    x: &DynArray,
    axis: isize,
    is_descending: bool,
) -> Result<DynArray> {
    sorted(stream, Sorted::Places, x, axis, is_descending)
}

/// Any byte but zero is true, so `bool` is ordered only once it is converted.
fn key_dtype(dtype: DType) -> DType {
    if dtype == DType::Bool { DType::U8 } else { dtype }
}

fn sorted(
    stream: &Stream,
    wanted: Sorted,
    x: &DynArray,
    axis: isize,
    is_descending: bool,
) -> Result<DynArray> {
    let (name, dtype) = match wanted {
        Sorted::Keys => ("sort", x.dtype()),
        Sorted::Places => ("argsort", DType::I64),
    };
    refuse_unordered(name, "x", x.dtype())?;
    let axis = shape::axis_position(axis, x.rank())?;
    if wanted == Sorted::Places && x.shape()[axis] > 1 << 32 {
        let len = x.shape()[axis];
        return Err(Error::Shape(format!(
            "argsort: the axis has {len} elements, and the most is 2^32"
        )));
    }
    let keys = staging::dense(stream, "x", &x.with_last_axis(axis), key_dtype(x.dtype()))?;
    let result = DynArray::empty(stream, x.shape(), dtype)?;
    if !result.layout().is_empty() {
        let (order, out) = (order_of(keys.dtype(), is_descending), result.with_last_axis(axis));
        staging::output(stream, &out, dtype, !out.layout().is_contiguous(), |out| {
            primitives_for(stream).sort(stream, wanted, order, &keys, out)
        })?;
    }
    Ok(result)
}

/// For each of `values`, how many elements of the vector `sorted` are below it, or with `is_right` at most that.
pub fn search_sorted(
    stream: &Stream,
    sorted: &DynArray,
    values: &DynArray,
    is_right: bool,
) -> Result<DynArray> {
    refuse_unordered("searchsorted", "x1", sorted.dtype())?;
    refuse_unordered("searchsorted", "x2", values.dtype())?;
    if sorted.rank() != 1 {
        let shape = Tuple(sorted.shape());
        return Err(Error::Shape(format!(
            "searchsorted: `x1` must have one axis, but has shape {shape}"
        )));
    }
    let dtype = key_dtype(promote(sorted.dtype(), values.dtype()));
    let sorted = staging::dense(stream, "x1", sorted, dtype)?;
    let values = staging::dense(stream, "x2", values, dtype)?;
    let result = DynArray::empty(stream, values.shape(), DType::I64)?;
    if !result.layout().is_empty() {
        primitives_for(stream).search(
            stream,
            order_of(dtype, false),
            is_right,
            &sorted,
            &values,
            &result,
        )?;
    }
    Ok(result)
}
