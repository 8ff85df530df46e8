//! Carries out planned work on a device.
//!
//! Arrays that get here are on the stream's device, aligned, not empty, and free of any overlap
//! that would change the result. `cuda` and `sim` share [`gpu`].

mod cpu;
mod gpu;
pub mod primitives;

use ferrokern_gpu::element::{Element, Word};
use ferrokern_gpu::map::host::{FamilyName, IDENTITY, Instance, Loop};
use ferrokern_gpu::reduce::Reduction;

pub use gpu::Partials;

use crate::base::{DType, DeviceKind, Result};
use crate::kernel::{Kernel, builtin};
use crate::ops::plan::dtype::is_half;
use crate::ops::plan::matmul::Method;
use crate::ops::plan::nest::Nest;
use crate::ops::plan::reduce::Walk;
use crate::runtime::{DynArray, Stream};

/// An operand of an elementwise operation.
#[derive(Clone, Copy)]
pub enum Source<'a> {
    /// Of any dtype, and broadcast to the output's shape.
    Array(&'a DynArray),
    /// The bits of one value of the dtype that the operation computes in.
    Constant(Word),
}

impl<'a> Source<'a> {
    pub fn array(self) -> Option<&'a DynArray> {
        match self {
            Self::Array(array) => Some(array),
            Self::Constant(_) => None,
        }
    }
}

/// Whether built-in operations run as loops on the host, and not as kernels. Without the feature `sim`,
/// that device has no code for the kernels.
pub fn runs_loops(stream: &Stream) -> bool {
    match stream.device().kind() {
        DeviceKind::Cpu => true,
        DeviceKind::Sim => !cfg!(feature = "sim"),
        DeviceKind::Cuda(_) => false,
    }
}

/// The primitives of the stream's device.
pub fn primitives_for(stream: &Stream) -> &'static dyn primitives::Primitives {
    if runs_loops(stream) { &cpu::Loops } else { &gpu::Kernels }
}

/// An elementwise operation's code for one dtype.
pub struct Mapper<const N: usize> {
    pub flat: Kernel,
    /// The strided and the transposed kernel. Without them, operands that are not flat are copied.
    pub for_any_layout: Option<[Kernel; 2]>,
    /// The family, unless it is a closure's.
    pub family: Option<FamilyName>,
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
        // Complex numbers are copied by their parts. The flat and the transposed engine never convert, so they
        // can copy 8-bit floats as bytes.
        let element = if family == FamilyName::Identity { input.real() } else { input };
        let (map, bits) =
            (generic_argument(family), if element.is_float8() { DType::U8 } else { element });
        let others = builtin::map_strided(map, element).zip(builtin::map_transposed(map, bits));
        Self {
            flat: builtin::map_flat(map, bits).expect("a family has its functions' dtypes"),
            for_any_layout: others.map(Into::into),
            family: Some(family),
            cpu_loop: Some(cpu_loop),
            operation,
            input,
            output,
        }
    }

    /// The dtype in which the flat kernel reads the operand at `position`.
    fn flat_dtype(&self, position: usize) -> DType {
        if position == 0 && self.family == Some(FamilyName::Selection) {
            DType::Bool
        } else {
            self.input
        }
    }
}

macro_rules! generic_arguments {
    ($($family:ident: $_types:tt -> $_output:ident $_rows:tt)*) => {
        /// The generic argument by which the elementwise kernels know a family.
        fn generic_argument(family: FamilyName) -> builtin::Map {
            match family {
                FamilyName::Identity => builtin::Map::Identity,
                FamilyName::Mixed => builtin::Map::Mixed,
                FamilyName::Selection => builtin::Map::Selection,
                $(FamilyName::$family => builtin::Map::$family,)*
            }
        }
    };
}

ferrokern_gpu::elementwise_table!(generic_arguments);

impl Mapper<1> {
    /// The one that copies.
    pub fn identity(dtype: DType) -> Self {
        Self::builtin(&IDENTITY[dtype as usize])
    }
}

/// Applies an elementwise operation. `output` must have the dtype `mapper.output`. Only a copy may have
/// an input of 8-bit floats, or a complex one where it computes in a real dtype.
pub fn map<const N: usize>(
    stream: &Stream,
    mapper: &Mapper<N>,
    inputs: [Source<'_>; N],
    output: &DynArray,
) -> Result<()> {
    let layouts = inputs.map(|input| input.array().map(DynArray::layout));
    let nest = Nest::broadcasting(output.layout(), layouts, output.rank());
    match mapper.cpu_loop.filter(|_| runs_loops(stream)) {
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

/// `array` itself if it is row-major and of `dtype`, or else a copy that is.
pub fn dense(stream: &Stream, array: &DynArray, dtype: DType) -> Result<DynArray> {
    if array.dtype() == dtype && array.layout().is_contiguous() {
        return Ok(array.clone());
    }
    let result = DynArray::empty(stream, array.shape(), dtype)?;
    copy(stream, Source::Array(array), &result).map(|()| result)
}

/// A reduction's code for one dtype.
pub struct Reducer {
    pub rows: Kernel,
    pub short: Kernel,
    pub columns: Kernel,
    pub merge: Kernel,
    pub state_size: usize,
    /// Without it, `cpu` runs the kernels.
    pub on_cpu: Option<cpu::Reduce>,
}

impl Reducer {
    /// A built-in reduction's code, and the dtype that it gives. `reduce` must stand for `R`.
    pub fn builtin<R: Reduction<T>, T: Element>(reduce: builtin::Reduce) -> (Self, DType) {
        let choosers = [
            builtin::reduce_rows,
            builtin::reduce_short,
            builtin::reduce_columns,
            builtin::reduce_merge,
        ];
        let [rows, short, columns, merge] = choosers
            .map(|choose| choose(reduce, T::DTYPE).expect("every reduction has every dtype"));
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
    match reducer.on_cpu.filter(|_| runs_loops(stream)) {
        Some(reduce) => cpu::reduce(stream, reduce, walk, input, output),
        None => gpu::reduce(stream, reducer, walk, input, output)?,
    }
    Ok(())
}

/// Whether [`matmul`] can add `bias` to a product of `dtype` with this many columns.
pub fn matmul_takes_bias(stream: &Stream, dtype: DType, columns: usize, bias: &DynArray) -> bool {
    let is_row = bias.shape() == [columns] && u32::try_from(columns).is_ok();
    !runs_loops(stream) && is_half(dtype) && bias.dtype() == dtype && is_row
}

/// Multiplies stacks of matrices of one dtype. `c` has that dtype too, or is `float32` for 16-bit
/// floats. A `bias` must be contiguous, be one that [`matmul_takes_bias`], and have the dtype of `c`.
pub fn matmul(
    stream: &Stream,
    a: &DynArray,
    b: &DynArray,
    bias: Option<&DynArray>,
    c: &DynArray,
    method: Method<'_>,
) -> Result<()> {
    if runs_loops(stream) {
        cpu::matmul(stream, a, b, c)
    } else {
        gpu::matmul(stream, a, b, bias, c, method)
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
