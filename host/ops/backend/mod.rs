//! Carries out planned work on a device.
//!
//! Arrays that get here are on the stream's device, aligned, not empty, and free of any overlap
//! that would change the result. `cuda` and `sim` share [`gpu`].

mod cpu;
mod gpu;

use ferrokern_gpu::element::Element;
use ferrokern_gpu::map::host::{FamilyName, IDENTITY, Instance, Loop};
use ferrokern_gpu::reduce::{self, Reduction};

pub use gpu::Partials;

use crate::base::{DType, DeviceKind, Result};
use crate::kernel::launch::Code;
use crate::ops::plan::dtype::is_half;
use crate::ops::plan::matmul::Precision;
use crate::ops::plan::nest::Nest;
use crate::ops::plan::reduce::Walk;
use crate::runtime::{DynArray, Stream};

/// An operand of an elementwise operation.
#[derive(Clone, Copy)]
pub enum Source<'a> {
    /// Of any dtype, and broadcast to the output's shape.
    Array(&'a DynArray),
    /// The bits of one value of the dtype that the operation computes in.
    Constant(u64),
}

impl<'a> Source<'a> {
    pub fn array(self) -> Option<&'a DynArray> {
        match self {
            Self::Array(array) => Some(array),
            Self::Constant(_) => None,
        }
    }
}

fn is_cpu(stream: &Stream) -> bool {
    stream.device().kind() == DeviceKind::Cpu
}

/// An elementwise operation's code for one dtype.
pub struct Mapper<const N: usize> {
    pub flat: Code,
    pub strided: Code,
    pub transposed: Code,
    /// Without one, `cpu` runs the kernels.
    pub cpu_loop: Option<Loop<N>>,
    /// The function's number in the family that the kernels are for.
    pub operation: u32,
    /// The dtype that it computes in, to which the operands are converted.
    pub input: DType,
    /// The dtype of its result.
    pub output: DType,
}

impl<const N: usize> Mapper<N> {
    pub fn builtin(instance: &Instance<N>) -> Self {
        let Instance { family, operation, input, output, cpu_loop } = *instance;
        let [flat, strided, transposed] = map_kernels(family, input);
        Self { flat, strided, transposed, cpu_loop: Some(cpu_loop), operation, input, output }
    }
}

/// The flat, strided and transposed kernels of a family, for one of its dtypes.
fn map_kernels(family: FamilyName, dtype: DType) -> [Code; 3] {
    use ferrokern_gpu::kernels::{MAP_FLAT_KERNEL, MAP_STRIDED_KERNEL, MAP_TRANSPOSED_KERNEL};

    let position = MAP_FLAT_KERNEL.instances.iter().position(|each| {
        each.labels[0].eq_ignore_ascii_case(family.as_str()) && each.labels[1] == dtype.rust_name()
    });
    let position = position.expect("a family has all dtypes of its functions");
    [&MAP_FLAT_KERNEL, &MAP_STRIDED_KERNEL, &MAP_TRANSPOSED_KERNEL]
        .map(|kernel| Code::Builtin(&kernel.instances[position]))
}

impl Mapper<1> {
    /// The one that copies.
    pub fn identity(dtype: DType) -> Self {
        Self::builtin(&IDENTITY[dtype as usize])
    }
}

/// Applies an elementwise operation. `output` must have the dtype `mapper.output`.
pub fn map<const N: usize>(
    stream: &Stream,
    mapper: &Mapper<N>,
    inputs: [Source<'_>; N],
    output: &DynArray,
) -> Result<()> {
    let layouts = inputs.map(|input| input.array().map(DynArray::layout));
    let nest = Nest::broadcasting(output.layout(), layouts, output.rank());
    match mapper.cpu_loop.filter(|_| is_cpu(stream)) {
        Some(cpu_loop) => {
            let function =
                cpu::Function { cpu_loop, operation: mapper.operation, input: mapper.input };
            cpu::map(stream, function, &nest, inputs, output);
        }
        None => gpu::map(stream, mapper, &nest, inputs, output)?,
    }
    Ok(())
}

/// Copies, converts or fills.
pub fn copy(stream: &Stream, source: Source<'_>, output: &DynArray) -> Result<()> {
    map(stream, &Mapper::identity(output.dtype()), [source], output)
}

/// A row-major copy of `array` as `dtype`. What was broadcast stays so.
pub fn converted(stream: &Stream, array: &DynArray, dtype: DType) -> Result<DynArray> {
    let distinct = array.distinct();
    let result = DynArray::empty(stream, distinct.shape(), dtype)?;
    copy(stream, Source::Array(&distinct), &result)?;
    Ok(result.broadcast(array.shape()))
}

/// A reduction's code for one dtype.
pub struct Reducer {
    pub rows: Code,
    pub short: Code,
    pub columns: Code,
    pub merge: Code,
    pub state_size: usize,
    /// Without it, `cpu` runs the kernels.
    pub on_cpu: Option<cpu::Reduce>,
}

impl Reducer {
    /// A built-in reduction's code, and the dtype that it gives.
    pub fn builtin<R: Reduction<T> + reduce::ops::Kernels, T: Element>() -> (Self, DType) {
        let [rows, short, columns, merge] = [R::ROWS, R::SHORT, R::COLUMNS, R::MERGE]
            .map(|kernel| Code::Builtin(&kernel.instances[T::DTYPE as usize]));
        (
            Self {
                rows,
                short,
                columns,
                merge,
                state_size: size_of::<R::State>(),
                on_cpu: Some(cpu::reduce_with::<R, T>),
            },
            R::Output::DTYPE,
        )
    }
}

/// Reduces. The input and the output have the dtypes that `reducer` is for.
pub fn reduce(
    stream: &Stream,
    reducer: &Reducer,
    walk: &Walk,
    input: &DynArray,
    output: &DynArray,
) -> Result<()> {
    match reducer.on_cpu.filter(|_| is_cpu(stream)) {
        Some(reduce) => cpu::reduce(stream, reduce, walk, input, output),
        None => gpu::reduce(stream, reducer, walk, input, output)?,
    }
    Ok(())
}

/// Whether [`matmul`] can add `bias` to a product of `dtype` with this many columns.
pub fn matmul_takes_bias(stream: &Stream, dtype: DType, columns: usize, bias: &DynArray) -> bool {
    let is_row = bias.shape() == [columns] && u32::try_from(columns).is_ok();
    !is_cpu(stream) && is_half(dtype) && bias.dtype() == dtype && is_row
}

/// Multiplies stacks of matrices of one dtype. `c` has that dtype too, or is `float32` for 16-bit
/// floats. A `bias` must be contiguous, be one that [`matmul_takes_bias`], and have the dtype of `c`.
pub fn matmul(
    stream: &Stream,
    a: &DynArray,
    b: &DynArray,
    bias: Option<&DynArray>,
    c: &DynArray,
    precision: Precision,
) -> Result<()> {
    if is_cpu(stream) {
        cpu::matmul(stream, a, b, c)
    } else {
        gpu::matmul(stream, a, b, bias, c, precision)
    }
}

/// Has `compute` write to `output`, or to a `temporary` that is then copied there.
fn write_through(
    stream: &Stream,
    output: &DynArray,
    temporary: Option<DynArray>,
    compute: impl FnOnce(&DynArray) -> Result<()>,
) -> Result<()> {
    compute(temporary.as_ref().unwrap_or(output))?;
    temporary.map_or(Ok(()), |result| copy(stream, Source::Array(&result), output))
}

/// Whether the last axis is contiguous.
fn has_contiguous_rows(array: &DynArray) -> bool {
    let last = array.layout().axes().next_back();
    last.is_none_or(|(len, stride)| len == 1 || stride == array.dtype().size() as isize)
}
