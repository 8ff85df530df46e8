//! Arrays that are made from nothing.

use ferrokern_gpu::draw::BATCH;

pub use super::backend::primitives::Distribution;
use super::backend::primitives_for;
use crate::base::{DType, Error, Layout, Result};
use crate::runtime::{DynArray, Stream};

/// The integers from zero up to `len`, as `int64`.
pub fn count_up(stream: &Stream, len: usize) -> Result<DynArray> {
    let result = DynArray::empty(stream, &[len], DType::I64)?;
    if len > 0 {
        primitives_for(stream).count_up(stream, &result)?;
    }
    Ok(result)
}

/// Random floats from Philox. They depend on the seed and the array's number in `source`, and on each element's
/// row-major position.
pub fn random(
    stream: &Stream,
    source: [u64; 2],
    distribution: Distribution,
    shape: &[usize],
    dtype: DType,
) -> Result<DynArray> {
    if !matches!(dtype, DType::F32 | DType::F64) {
        return Err(Error::DType(format!("random numbers are float32 or float64, not {dtype}")));
    }
    if stream.is_in_graph() {
        return Err(Error::Invalid(
            "each replay of a graph would draw the same random numbers; draw them before it, or in a kernel that \
             reads its seed from an array"
                .into(),
        ));
    }
    let len = Layout::contiguous(shape, dtype.size())?.len();
    let batches = DynArray::empty(stream, &[len.div_ceil(BATCH), BATCH], dtype)?;
    if len > 0 {
        primitives_for(stream).random(stream, source, distribution, &batches)?;
    }
    let flat = batches.reshaped(&[batches.layout().len()])?.expect("it is row-major");
    Ok(flat.slice(0, 0, 1, len)?.reshaped(shape)?.expect("it is row-major"))
}
