//! Carries out an elementwise operation, wherever its arrays lie.

use std::array::from_fn;
use std::borrow::Cow;

use ferrokern_gpu::element::Word;
use ferrokern_gpu::with_element;

use super::{Operand, staging, streaming};
use crate::base::{DType, Device, Error, Layout, Result, scalar};
use crate::ops::backend::{self, Mapper, Source};
use crate::ops::plan::chunks::Chunks;
use crate::runtime::{DynArray, ForeignMemory, Stream, transfer};

/// The bits of an operand as one value of `dtype`, if it is a scalar or a single element in host
/// memory. Such a value is passed to the kernel by value, with no copy to the device.
#[inline]
pub fn constant(operand: Operand<'_>, dtype: DType) -> Result<Option<Word>> {
    match operand {
        Operand::Scalar(scalar) => scalar.to_word(dtype).map(Some),
        Operand::Array(array) if array.is_host() && array.layout().len() == 1 => {
            Ok(Some(with_element!(array.dtype(), T => {
                // SAFETY: the array is in host memory and has one element, of the type `T`.
                scalar::convert(unsafe { (array.address() as *const T).read_unaligned() }, dtype)
            })))
        }
        Operand::Array(_) => Ok(None),
    }
}

/// Runs `mapper` on operands that broadcast to `out` and have been checked.
pub fn apply<const N: usize>(
    stream: &Stream,
    mapper: &Mapper<N>,
    operands: [Operand<'_>; N],
    out: &DynArray,
) -> Result<()> {
    if out.layout().is_empty() {
        return Ok(());
    }
    let mut sources = [Source::Constant(0); N];
    for (source, operand) in sources.iter_mut().zip(operands) {
        *source = match (constant(operand, mapper.input)?, operand.array()) {
            (None, Some(array)) => Source::Array(array),
            (word, _) => Source::Constant(word.unwrap_or_default()),
        };
    }
    let application = Application { mapper, sources, out };
    if application.needs_no_staging(stream) {
        return backend::map(stream, mapper, sources, out);
    }
    if !application.arrays().any(|array| streaming::is_large(stream, array)) {
        return application.whole(stream);
    }
    application.streamed(stream)
}

/// Copies `source`, which broadcasts to `target`, and converts it. Both have been checked.
pub fn copy(stream: &Stream, source: &DynArray, target: &DynArray) -> Result<()> {
    if target.layout().is_empty() {
        return Ok(());
    }
    // These two cases copy straight from one memory to the other, with no temporary array.
    let is_same_shape = source.shape() == target.shape();
    let is_here = |array: &DynArray| array.device() == stream.device();
    if is_same_shape && is_here(source) && !is_here(target) {
        return staging::deliver(stream, staging::input(stream, source)?.as_ref(), target);
    }
    if is_same_shape
        && !is_here(source)
        && !stream.is_in_graph()
        && is_here(target)
        && source.dtype() == target.dtype()
        && [source, target].iter().all(|array| array.layout().is_contiguous())
    {
        return transfer::upload(stream, source, target);
    }
    apply(stream, &Mapper::identity(target.dtype()), [Operand::Array(source)], target)
}

/// An operation with arrays that may lie anywhere.
struct Application<'a, const N: usize> {
    mapper: &'a Mapper<N>,
    sources: [Source<'a>; N],
    out: &'a DynArray,
}

impl<const N: usize> Application<'_, N> {
    fn inputs(&self) -> impl Iterator<Item = &DynArray> {
        self.sources.iter().filter_map(|source| source.array())
    }

    fn arrays(&self) -> impl Iterator<Item = &DynArray> {
        self.inputs().chain([self.out])
    }

    /// Calls `then` with the same operation, but with each input replaced by `change(input)`, and
    /// with `out` as its output.
    fn with_arrays<'a>(
        &'a self,
        change: impl Fn(&'a DynArray) -> Result<Cow<'a, DynArray>>,
        out: &DynArray,
        then: impl FnOnce(&Application<'_, N>) -> Result<()>,
    ) -> Result<()> {
        let mut changed: [_; N] = from_fn(|_| None);
        for (changed, source) in changed.iter_mut().zip(self.sources) {
            *changed = source.array().map(&change).transpose()?;
        }
        let sources = from_fn(|i| changed[i].as_deref().map_or(self.sources[i], Source::Array));
        then(&Application { sources, out, ..*self })
    }

    fn whole(&self, stream: &Stream) -> Result<()> {
        self.with_arrays(
            |input| staging::input(stream, input),
            self.out,
            |staged| {
                staging::output(stream, self.out, self.mapper.output, staged.has_hazard(), |out| {
                    backend::map(stream, self.mapper, staged.sources, out)
                })
            },
        )
    }

    /// Whether a backend can take the arrays as they are, as it can in most calls.
    fn needs_no_staging(&self, stream: &Stream) -> bool {
        self.arrays().all(|array| staging::is_usable(stream, array))
            && self.out.dtype() == self.mapper.output
            && !self.has_hazard()
    }

    fn has_hazard(&self) -> bool {
        self.inputs().any(|input| is_hazard(self.out, input))
    }

    /// Goes chunk by chunk where that is faster, or where the arrays do not fit the device.
    fn streamed(&self, stream: &Stream) -> Result<()> {
        let order = streaming::memory_order(self.out);
        let arrange =
            |array: &DynArray| array.broadcast(self.out.shape()).permuted(order.iter().copied());
        let sizes = self.arrays().map(|array| array.dtype().size());
        let out = arrange(self.out);
        let chunks = streaming::chunks(
            stream,
            out.shape(),
            sizes.fold(self.mapper.input.size().max(self.mapper.output.size()), usize::max),
        );
        self.with_arrays(
            |input| Ok(Cow::Owned(arrange(input))),
            &out,
            |arranged| {
                let mut prefers_whole = !out.is_host() || self.has_hazard();
                for input in arranged.inputs() {
                    prefers_whole |= streaming::scatters(&chunks, input)?;
                }
                match prefers_whole.then(|| self.whole(stream)) {
                    None | Some(Err(Error::OutOfMemory { .. })) => {
                        arranged.in_chunks(stream, &chunks)
                    }
                    Some(outcome) => outcome,
                }
            },
        )
    }

    /// All arrays must have the shape that `chunks` is for.
    fn in_chunks(&self, stream: &Stream, chunks: &Chunks) -> Result<()> {
        if self.has_hazard() {
            let (cpu, result) = (Device::cpu()?.default_stream(), host_array_like(self.out)?);
            Application { out: &result, ..*self }.in_chunks(stream, chunks)?;
            return copy(if self.out.is_host() { &cpu } else { stream }, &result, self.out);
        }
        // The result may need a second buffer, to be converted in.
        streaming::for_each(stream, chunks, N + 2, |worker, number| {
            let view = |array| chunks.view(array, number).map(Cow::Owned);
            self.with_arrays(view, &chunks.view(self.out, number)?, |chunk| chunk.whole(worker))
        })
    }
}

/// Allocates an array of the same shape and dtype in plain host memory, which does not count
/// towards `FERROKERN_MEMORY_LIMIT`.
fn host_array_like(array: &DynArray) -> Result<DynArray> {
    let layout = Layout::contiguous(array.shape(), array.dtype().size())?;
    let (bytes, mut words) = (layout.span().len(), Vec::<u64>::new());
    if let Err(error) = words.try_reserve_exact(bytes.div_ceil(size_of::<u64>())) {
        return Err(Error::OutOfMemory {
            device: Device::cpu()?,
            bytes,
            reason: error.to_string(),
        });
    }
    let address = words.as_mut_ptr().expose_provenance();
    // SAFETY: the vector has reserved room for all elements, and moving it into the array does not
    // move its buffer.
    unsafe {
        DynArray::borrowed(
            address,
            array.dtype(),
            layout,
            true,
            ForeignMemory::Host,
            Box::new(words),
        )
    }
}

/// Whether there is a write-after-read hazard: writing one element of `out` could change the
/// element of `input` that another result needs.
fn is_hazard(out: &DynArray, input: &DynArray) -> bool {
    let is_same_place = || {
        let mut axes = out.layout().axes().enumerate();
        (out.address(), out.dtype().size()) == (input.address(), input.dtype().size())
            && axes.all(|(axis, (len, stride))| {
                len == 1 || stride == input.layout().broadcast_stride(axis, out.rank())
            })
    };
    out.may_overlap(input) && !is_same_place()
}
