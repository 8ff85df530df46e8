//! Reading and writing the elements that arrays of integers pick.
//!
//! The `indices` broadcast together, and each is for one axis, from `axis` on. As in NumPy, their shape takes the place
//! of those axes, and a negative index counts from the end. One that is out of range is an [`Error::Index`]. On a GPU
//! that comes from the first wait for the result.

use super::backend::primitives::Rows;
use super::backend::primitives_for;
use super::{Operand, argsort, assign, staging};
use crate::base::{DType, Error, Kind, Layout, PerAxis, Result, Scalar, Tuple, shape};
use crate::runtime::{DynArray, Stream};

/// The checked indices of one call.
struct Selection<'a> {
    indices: &'a [&'a DynArray],
    /// The lengths of the axes that they are for.
    lengths: &'a [usize],
    /// What they broadcast to.
    index_shape: PerAxis<usize>,
    /// That of the elements that they pick.
    shape: PerAxis<usize>,
    rows: Rows,
}

impl<'a> Selection<'a> {
    fn new(
        stream: &Stream,
        x: &'a DynArray,
        axis: isize,
        indices: &'a [&'a DynArray],
    ) -> Result<Self> {
        staging::check_device(stream, "x", x)?;
        let (before, rest) = x.shape().split_at(shape::axis_position(axis, x.rank())?);
        let Some((lengths, after)) =
            rest.split_at_checked(indices.len()).filter(|_| !indices.is_empty())
        else {
            let (count, left) = (indices.len(), rest.len());
            return Err(Error::Index(format!(
                "there are {count} arrays of indices for {left} axes"
            )));
        };
        let mut index_shape = PerAxis::new();
        for index in indices {
            staging::check_device(stream, "indices", index)?;
            if !matches!(index.dtype().kind(), Kind::Signed | Kind::Unsigned) {
                return Err(Error::Index(format!(
                    "indices must be integers, but these are {}",
                    index.dtype()
                )));
            }
            index_shape = shape::broadcast(&index_shape, index.shape()).ok_or_else(|| {
                let (a, b) = (Tuple(&index_shape), Tuple(index.shape()));
                Error::Index(format!(
                    "indices of the shapes {a} and {b} could not be broadcast together"
                ))
            })?;
        }
        let shape =
            PerAxis::from_iter([before, &index_shape, after].into_iter().flatten().copied());
        Layout::contiguous(&shape, x.dtype().size())?;
        if lengths.contains(&0) && !index_shape.contains(&0) {
            return Err(Error::Index("any index is out of bounds for an axis of size 0".into()));
        }
        let rows = Rows {
            len: lengths.iter().product(),
            bytes: after.iter().product::<usize>() * x.dtype().size(),
        };
        Ok(Self { indices, lengths, index_shape, shape, rows })
    }

    /// The row-major position that each element of the indices stands for, and a flag that is set if one was out of range.
    fn positions(&self, stream: &Stream) -> Result<(DynArray, DynArray)> {
        let has_failed = DynArray::full(stream, &[], Scalar::Int(0), DType::U32)?;
        let mut earlier = None;
        for (index, &len) in self.indices.iter().zip(self.lengths) {
            let index =
                staging::dense(stream, "indices", &index.broadcast(&self.index_shape), DType::I64)?;
            let positions = DynArray::empty(stream, &[index.layout().len()], DType::I64)?;
            primitives_for(stream).join_axis(
                stream,
                earlier.as_ref(),
                &index,
                len,
                &has_failed,
                &positions,
            )?;
            earlier = Some(positions);
        }
        Ok((earlier.expect("there is an array of indices"), has_failed))
    }
}

/// The elements of `x` that the `indices` pick.
pub fn take(stream: &Stream, x: &DynArray, axis: isize, indices: &[&DynArray]) -> Result<DynArray> {
    let selection = Selection::new(stream, x, axis, indices)?;
    let result = DynArray::empty(stream, &selection.shape, x.dtype())?;
    if result.layout().is_empty() {
        return Ok(result);
    }
    let indices = match indices {
        [only] if only.dtype() == DType::I32 => {
            staging::dense(stream, "indices", only, DType::I32)?
        }
        [only] => staging::dense(stream, "indices", only, DType::I64)?,
        _ => selection.positions(stream)?.0,
    };
    let x = staging::dense(stream, "x", x, x.dtype())?;
    primitives_for(stream).take(stream, selection.rows, &x, &indices, &result).map(|()| result)
}

/// Writes `values`, which are broadcast and converted, to the elements of `x` that the `indices` pick. Of several
/// values for one element, the last wins; `may_repeat` says whether there can be any. If an index is out of range,
/// nothing is written.
pub fn put(
    stream: &Stream,
    x: &DynArray,
    axis: isize,
    indices: &[&DynArray],
    values: Operand<'_>,
    may_repeat: bool,
) -> Result<()> {
    let selection = Selection::new(stream, x, axis, indices)?;
    staging::check_writable("the destination", x)?;
    // This copy also keeps the values apart from `x`, of which they may be a view.
    let rows = DynArray::empty(stream, &selection.shape, x.dtype())?;
    assign(stream, &rows, values)?;
    if rows.layout().is_empty() {
        return Ok(());
    }
    let (positions, has_failed) = selection.positions(stream)?;
    let values_differ = values.array().is_some_and(|values| values.layout().len() > 1);
    let order = match may_repeat && values_differ {
        // Narrower keys take half the passes.
        true if selection.rows.len <= 1 << 32 => {
            Some(argsort(stream, &positions.copy_to(stream, DType::U32)?, 0, false)?)
        }
        true => Some(argsort(stream, &positions, 0, false)?),
        false => None,
    };
    let target = staging::dense(stream, "x", x, x.dtype())?;
    primitives_for(stream).put(
        stream,
        selection.rows,
        &rows,
        (&positions, order.as_ref(), &has_failed),
        &target,
    )?;
    if target.address() == x.address() { Ok(()) } else { staging::deliver(stream, &target, x) }
}
