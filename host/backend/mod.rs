//! Carries out planned work on a device.
//!
//! Arrays that get here are on the stream's device, aligned, not empty, and free of any overlap
//! that would change the result. `cuda` and `sim` share [`gpu`].

mod cpu;
mod gpu;
pub mod transfer;

use ferrokern_gpu::element::Element;
use ferrokern_gpu::map::ops::{Identity, Kernels};
use ferrokern_gpu::reduce::{self, Reduction};

use crate::plan::nest::Nest;
use crate::plan::reduce::Walk;
use crate::{DType, DeviceKind, DynArray, Result, Stream};

/// An operand of an elementwise operation.
#[derive(Clone, Copy)]
pub enum Source<'a> {
    /// Of any dtype, and broadcast to the output's shape.
    Array(&'a DynArray),
    /// The bits of one value of the output's dtype.
    Constant(u64),
}

impl<'a> Source<'a> {
    fn array(self) -> Option<&'a DynArray> {
        match self {
            Self::Array(array) => Some(array),
            Self::Constant(_) => None,
        }
    }
}

fn is_cpu(stream: &Stream) -> bool {
    stream.device().kind() == DeviceKind::Cpu
}

/// Applies an elementwise operation in the output's dtype, which must be one of its own.
pub fn map<const N: usize>(
    stream: &Stream,
    kernels: &Kernels<N>,
    inputs: [Source<'_>; N],
    output: &DynArray,
) -> Result<()> {
    let instance = kernels.dtypes.iter().position(|&dtype| dtype == output.dtype());
    let instance = instance.expect("the plan chose a dtype that the operation has");
    let layouts = inputs.map(|input| input.array().map(DynArray::layout));
    let nest = Nest::broadcasting(output.layout(), layouts, output.rank());
    if is_cpu(stream) {
        cpu::map(kernels.loops[instance], &nest, inputs, output)
    } else {
        gpu::map(stream, kernels, instance, &nest, inputs, output)
    }
}

/// Copies, converts or fills.
pub fn copy(stream: &Stream, source: Source<'_>, output: &DynArray) -> Result<()> {
    map(stream, Identity::KERNELS, [source], output)
}

/// A row-major copy of `array` as `dtype`. What was broadcast stays so.
pub fn converted(stream: &Stream, array: &DynArray, dtype: DType) -> Result<DynArray> {
    let distinct = array.distinct();
    let result = DynArray::empty(stream, distinct.shape(), dtype)?;
    copy(stream, Source::Array(&distinct), &result)?;
    Ok(result.broadcast(array.shape()))
}

/// Reduces an input of type `T` to an output of the reduction's type.
pub fn reduce<R: Reduction<T> + reduce::ops::Kernels, T: Element>(
    stream: &Stream,
    walk: &Walk,
    input: &DynArray,
    output: &DynArray,
) -> Result<()> {
    assert_eq!((input.dtype(), output.dtype()), (T::DTYPE, R::Output::DTYPE));
    if is_cpu(stream) {
        cpu::reduce::<R, T>(walk, input, output)
    } else {
        gpu::reduce(stream, &gpu::Reducer::of::<R, T>(), walk, input, output)
    }
}

/// Multiplies stacks of matrices of one dtype.
pub fn matmul(stream: &Stream, a: &DynArray, b: &DynArray, c: &DynArray) -> Result<()> {
    if is_cpu(stream) { cpu::matmul(stream, a, b, c) } else { gpu::matmul(stream, a, b, c) }
}

/// Has `compute` write to `output`, or to a `stand_in` that is then copied there.
fn write_through(
    stream: &Stream,
    output: &DynArray,
    stand_in: Option<DynArray>,
    compute: impl FnOnce(&DynArray) -> Result<()>,
) -> Result<()> {
    compute(stand_in.as_ref().unwrap_or(output))?;
    stand_in.map_or(Ok(()), |result| copy(stream, Source::Array(&result), output))
}

/// Whether the last axis is contiguous.
fn has_contiguous_rows(array: &DynArray) -> bool {
    let last = array.layout().axes().next_back();
    last.is_none_or(|(len, stride)| len == 1 || stride == array.dtype().size() as isize)
}
