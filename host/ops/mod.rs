//! Operations on arrays.
//!
//! An elementwise operation, a reduction or a matrix product is planned first, which checks the operands and gives the result's shape and
//! dtype. The caller then supplies the stream and the output, so the output can be another
//! library's array. The other primitives, such as [`sort`] and [`take`], are plain functions that return a new array.

mod apply;
mod backend;
mod closure;
mod copy;
mod elementwise;
mod generate;
mod indexing;
mod matmul;
mod plan;
mod reduction;
mod scan;
mod select;
mod sort;
mod staging;
mod streaming;

pub use closure::{MapClosure, ReduceClosure};
pub use copy::{BuiltinCopier, assign, copy_into};
pub use elementwise::*;
pub use ferrokern_gpu::elementwise_table;
pub use generate::{Distribution, count_up, random};
pub use indexing::{put, take};
pub use matmul::Matmul;
pub use reduction::{Reduce, Reduction};
pub use scan::{Cumulative, cumulative};
pub use select::{bincount, compress};
pub use sort::{argsort, search_sorted, sort};
pub use staging::check_operand;

use crate::base::{DType, Result, Scalar};
use crate::runtime::{DynArray, Stream};
pub use plan::matmul::Precision;

/// An input of an elementwise operation.
#[derive(Clone, Copy, Debug)]
pub enum Operand<'a> {
    /// An array, which is broadcast.
    Array(&'a DynArray),
    /// A number, which takes the dtype of the other operands.
    Scalar(Scalar),
}

impl<'a> Operand<'a> {
    /// The array, if it is one.
    pub fn array(self) -> Option<&'a DynArray> {
        match self {
            Self::Array(array) => Some(array),
            Self::Scalar(_) => None,
        }
    }

    fn shape(self) -> &'a [usize] {
        self.array().map_or(&[], DynArray::shape)
    }
}

/// An operation whose operands have been checked.
pub trait Planned {
    /// The result's shape.
    fn shape(&self) -> &[usize];

    /// The result's dtype.
    fn dtype(&self) -> DType;

    /// Queues the work on `stream`, with `out` as its output.
    ///
    /// `out` may overlap the operands, and may have any dtype that the result can be cast to under
    /// NumPy's `same_kind` rule. Host arrays are copied to the stream's device and back, and the
    /// call then waits for those copies.
    fn run(&self, stream: &Stream, out: &DynArray) -> Result<()>;

    /// Queues the work, with a new array as its output.
    fn run_new(&self, stream: &Stream) -> Result<DynArray> {
        let out = DynArray::empty(stream, self.shape(), self.dtype())?;
        self.run(stream, &out).map(|()| out)
    }
}
