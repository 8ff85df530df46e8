//! Picking elements by a mask, and counting them by their bins.

use super::backend::primitives_for;
use super::{staging, take};
use crate::base::{DType, Error, Kind, Result, Scalar, Tuple};
use crate::runtime::{DynArray, Stream};

/// The elements of `x` where `mask` is true, in row-major order, or without `x` their positions in that order.
///
/// It waits for the mask, to learn the size of the result.
pub fn compress(stream: &Stream, mask: &DynArray, x: Option<&DynArray>) -> Result<DynArray> {
    if stream.is_in_graph() {
        return Err(Error::Invalid(
            "a mask, `nonzero` and `unique` wait for the size of their result, which they cannot do in a graph; use \
             `where`, or call them before recording"
                .into(),
        ));
    }
    if let Some(x) = x.filter(|x| x.shape() != mask.shape()) {
        let (mask, x) = (Tuple(mask.shape()), Tuple(x.shape()));
        return Err(Error::Index(format!(
            "a mask of shape {mask} does not match an array of shape {x}"
        )));
    }
    let mask = staging::dense(stream, "mask", mask, DType::Bool)?.reinterpreted(DType::U8);
    match x.map(|x| staging::dense(stream, "x", x, x.dtype())).transpose()? {
        x if mask.layout().is_empty() => {
            DynArray::empty(stream, &[0], x.map_or(DType::I64, |x| x.dtype()))
        }
        // A kernel's store can move at most eight bytes to any place.
        Some(x) if x.dtype().size() > 8 => {
            let flat = x.reshaped(&[x.layout().len()])?.expect("it is row-major");
            take(stream, &flat, 0, &[&primitives_for(stream).compact(stream, &mask, None)?])
        }
        x => primitives_for(stream).compact(stream, &mask, x.as_ref()),
    }
}

/// For each number below `len`, how often it is among `bins`, or the sum of its `weights`. Other bins are passed over.
pub fn bincount(
    stream: &Stream,
    bins: &DynArray,
    weights: Option<&DynArray>,
    len: usize,
) -> Result<DynArray> {
    if bins.dtype().kind() >= Kind::Float {
        return Err(Error::DType(format!(
            "bincount: `x` must hold integers, but is {}",
            bins.dtype()
        )));
    }
    if let Some(weights) = weights.filter(|weights| weights.shape() != bins.shape()) {
        let (found, shape) = (Tuple(weights.shape()), Tuple(bins.shape()));
        return Err(Error::Shape(format!(
            "bincount: `weights` has shape {found}, and `x` has shape {shape}"
        )));
    }
    if let Some(dtype) = weights.map(DynArray::dtype).filter(|dtype| dtype.is_complex()) {
        return Err(Error::DType(format!("bincount: `weights` must be real, but is {dtype}")));
    }
    let bins = staging::dense(stream, "x", bins, DType::I64)?;
    let weights =
        weights.map(|it| staging::dense(stream, "weights", it, DType::F64)).transpose()?;
    let dtype = if weights.is_some() { DType::F64 } else { DType::I64 };
    let totals = DynArray::full(stream, &[len], Scalar::Int(0), dtype)?;
    if len > 0 && !bins.layout().is_empty() {
        primitives_for(stream).count_bins(stream, &bins, weights.as_ref(), &totals)?;
    }
    Ok(totals)
}
