//! Matrices as tensor cores need them: their copies to shared memory move aligned chunks.

use std::borrow::Cow;

use ferrokern_gpu::matmul::Operand;

use super::Stack;
use crate::base::{DType, Result};
pub use crate::kernel::tensor_map::{ALIGNMENT, CACHE_LINE, padded_len, with_padded_rows};
use crate::ops::backend::{Source, copy};
use crate::runtime::{DynArray, Stream};

/// Whether each matrix is contiguous one way, and all other strides are aligned and fit a tensor map.
pub fn is_aligned(array: &DynArray) -> bool {
    let matrix_from = array.rank() - 2;
    let (mut contiguous_axes, mut is_regular) = (0, array.address().is_multiple_of(ALIGNMENT));
    for (axis, (len, stride)) in array.layout().axes().enumerate() {
        if len > 1 && axis >= matrix_from && stride == array.dtype().size() as isize {
            contiguous_axes += 1;
        } else if len > 1 {
            let shortest = if axis >= matrix_from { 1 } else { 0 };
            is_regular &= (shortest..1 << 40).contains(&stride) && stride % ALIGNMENT as isize == 0;
        }
    }
    is_regular && contiguous_axes == 1
}

/// The array, or a copy of it that is aligned.
pub fn readable<'a>(stream: &Stream, array: &'a DynArray) -> Result<Cow<'a, DynArray>> {
    if is_aligned(array) {
        return Ok(Cow::Borrowed(array));
    }
    let (distinct, rank) = (array.distinct(), array.rank());
    let shape = [&distinct.shape()[..rank - 2], &array.shape()[rank - 2..]].concat();
    // The copy is fastest if it keeps the direction in which the matrices are contiguous.
    let &[row, column] = &array.layout().strides()[rank - 2..] else { unreachable!("two axes") };
    let by_columns = shape[rank - 1] == 1 || (shape[rank - 2] > 1 && row.abs() < column.abs());
    let order = || {
        (0..rank - 2).chain(if by_columns { [rank - 1, rank - 2] } else { [rank - 2, rank - 1] })
    };
    let stored: Vec<_> = order().map(|axis| shape[axis]).collect();
    let result = with_padded_rows(stream, &stored, array.dtype())?;
    copy_rows(stream, &distinct.permuted(order()), &result)?;
    Ok(Cow::Owned(result.permuted(order()).broadcast(array.shape())))
}

/// Copies in the widest words that make up the rows of both arrays. Rows that are too ragged for vectors
/// are copied an element at a time, and the number of elements is then what counts.
pub fn copy_rows(stream: &Stream, source: &DynArray, target: &DynArray) -> Result<()> {
    let in_words = |dtype| Some([as_words(source, dtype)?, as_words(target, dtype)?]);
    match in_words(DType::U64).or_else(|| in_words(DType::U32)) {
        Some([source, target]) => copy(stream, Source::Array(&source), &target),
        None => copy(stream, Source::Array(source), target),
    }
}

/// The array's bytes as elements of a wider `dtype`, if its rows consist of aligned ones.
fn as_words(array: &DynArray, dtype: DType) -> Option<DynArray> {
    let (mut layout, size, word) = (array.layout().clone(), array.dtype().size(), dtype.size());
    let (len, stride) = (layout.shape.pop()?, layout.strides.pop()?);
    let bits = layout.strides.iter().fold(array.address(), |all, &it| all | it.cast_unsigned());
    if word <= size || stride != size as isize || !(bits | (len * size)).is_multiple_of(word) {
        return None;
    }
    layout.shape.push(len * size / word);
    layout.strides.push(word as isize);
    layout.item_size = word;
    // SAFETY: only neighbouring elements were joined, so the layout reaches the same bytes.
    Some(unsafe { array.retyped(dtype, layout) })
}

/// In an aligned operand whose K is not contiguous, the outer axis is, or has length one.
pub fn along_k(operand: &Operand, dtype: DType) -> bool {
    operand.k_stride == dtype.size() as i64
}

/// Whether K is the contiguous axis of A, and of B. Kernels have an instance for each case.
pub fn layouts(stack: &Stack<'_>) -> [bool; 2] {
    [stack.a, stack.b].map(|operand| along_k(&operand, stack.dtype()))
}
