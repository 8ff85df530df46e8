//! Cumulative sums and products.

pub use super::backend::primitives::Cumulative;
use super::backend::primitives_for;
use super::plan::dtype::{of_total, promote, refuse_float8};
use super::staging;
use crate::base::{DType, Kind, Result, shape};
use crate::runtime::{DynArray, Stream};

/// Each element combined with those before it along `axis`. The dtype is that of a sum.
pub fn cumulative(
    stream: &Stream,
    operation: Cumulative,
    x: &DynArray,
    axis: isize,
) -> Result<DynArray> {
    let name = if operation == Cumulative::Sum { "cumulative_sum" } else { "cumulative_prod" };
    refuse_float8(name, "x", x.dtype())?;
    staging::check_device(stream, "x", x)?;
    let axis = shape::axis_position(axis, x.rank())?;
    let result = DynArray::empty(stream, x.shape(), of_total(x.dtype()))?;
    if result.layout().is_empty() {
        return Ok(result);
    }
    let (x, out) = (x.with_last_axis(axis), result.with_last_axis(axis));
    match (operation, x.parts().zip(out.parts())) {
        (Cumulative::Sum, Some((parts, outs))) => {
            parts
                .iter()
                .zip(&outs)
                .try_for_each(|(x, out)| along_rows(stream, operation, x, out))?;
        }
        _ => along_rows(stream, operation, &x, &out)?,
    }
    Ok(result)
}

fn along_rows(stream: &Stream, operation: Cumulative, x: &DynArray, out: &DynArray) -> Result<()> {
    // The low bits of an integer do not depend on its sign.
    let (dtype, out) = match (operation, x.dtype().kind()) {
        (_, Kind::Bool | Kind::Signed | Kind::Unsigned) => {
            (DType::I64, &out.reinterpreted(DType::I64))
        }
        (Cumulative::Sum, _) => (promote(x.dtype(), DType::F32), out),
        (Cumulative::Product, _) => (promote(x.dtype(), DType::F64), out),
    };
    let x = staging::dense(stream, "x", x, dtype)?;
    staging::output(stream, out, dtype, !out.layout().is_contiguous(), |out| {
        primitives_for(stream).scan(stream, operation, &x, out)
    })
}
