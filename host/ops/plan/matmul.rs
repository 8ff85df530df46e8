//! The shapes of a matrix product, and its loops.

use super::nest::{Loop, Nest};
use crate::base::shape;
use crate::base::{DType, Error, Layout, PerAxis, Result, Tuple};

/// How `float32` matrices may be multiplied.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Precision {
    /// In any way that is at least as accurate as [`Ieee`](Self::Ieee).
    #[default]
    Fastest,
    /// By `float32` multiply-adds, without tensor cores.
    Ieee,
}

/// The shape of `a @ b`, by NumPy's rules: a vector gains an axis for the product and loses it
/// again, and all axes before the last two are broadcast.
pub fn result_shape(a: &[usize], b: &[usize]) -> Result<PerAxis<usize>> {
    let mismatch = |why: String| {
        Error::Shape(format!(
            "matmul: `a` has shape {} and `b` has shape {}, {why}",
            Tuple(a),
            Tuple(b)
        ))
    };
    let (a_batch, m, a_inner) = match a {
        [] => return Err(mismatch("but `a` needs at least one axis".into())),
        [k] => (&[][..], None, k),
        [batch @ .., m, k] => (batch, Some(*m), k),
    };
    let (b_batch, b_inner, n) = match b {
        [] => return Err(mismatch("but `b` needs at least one axis".into())),
        [k] => (&[][..], k, None),
        [batch @ .., k, n] => (batch, k, Some(*n)),
    };
    if a_inner != b_inner {
        return Err(mismatch(format!("whose inner sizes {a_inner} and {b_inner} differ")));
    }
    let batch = shape::broadcast(a_batch, b_batch);
    let mut shape = batch.ok_or_else(|| mismatch("whose batch axes do not broadcast".into()))?;
    shape.extend(m.into_iter().chain(n));
    Ok(shape)
}

/// The type in which products of `dtype` are summed.
pub fn accumulator(dtype: DType) -> DType {
    match dtype {
        DType::F16 | DType::BF16 | DType::F32 => DType::F32,
        DType::F64 => DType::F64,
        DType::I64 | DType::U64 => DType::I64,
        _ => DType::I32,
    }
}

/// The strides of one matrix, in bytes.
#[derive(Clone, Copy)]
pub struct Strides {
    pub row: i64,
    pub column: i64,
}

/// The sizes and strides of a batched product `C = A B`. None of its sizes is zero.
pub struct Product {
    pub m: usize,
    pub n: usize,
    pub k: usize,
    pub a: Strides,
    pub b: Strides,
    pub c: Strides,
    /// The loops over the batch axes. Their inputs are A and B.
    pub batch: Nest<2>,
}

impl Product {
    /// Each layout must have at least two axes.
    pub fn new(a: &Layout, b: &Layout, c: &Layout) -> Self {
        let matrix = |layout: &Layout| {
            let at = layout.shape.len() - 2;
            let strides =
                Strides { row: layout.strides[at] as i64, column: layout.strides[at + 1] as i64 };
            (layout.shape[at], layout.shape[at + 1], strides)
        };
        let batch = Nest::broadcasting(c, [Some(a), Some(b)], c.shape.len() - 2);
        let (m, k, a) = matrix(a);
        let (_, n, b) = matrix(b);
        let (.., c) = matrix(c);
        let mut product = Self { m, n, k, a, b, c, batch };
        product.fold_batch_into_rows();
        product
    }

    /// Turns a stack of matrices times one matrix into a single, taller product, if the stack's
    /// rows are evenly spaced.
    fn fold_batch_into_rows(&mut self) {
        let Loop { len, strides } = *self.batch.inner();
        // A broadcast A is not folded. Its row stride would be zero, which passes the alignment
        // checks but which the kernels cannot read.
        if len == 1 || strides.inputs[0] == 0 || strides.inputs[1] != 0 {
            return;
        }
        if self.m == 1 {
            (self.a.row, self.c.row) = (strides.inputs[0], strides.output);
        }
        let follows = |row: i64, next: i64| row.checked_mul(self.m as i64) == Some(next);
        if follows(self.a.row, strides.inputs[0]) && follows(self.c.row, strides.output) {
            self.m *= len;
            self.batch = self.batch.remove(0).1;
        }
    }
}

/// How a GPU is to compute a product.
#[derive(Clone, Copy)]
pub struct Method<'a> {
    pub precision: Precision,
    /// A kernel's name and the splits of K, in place of those that are estimated to be fastest.
    pub forced: Option<(&'a str, usize)>,
}
