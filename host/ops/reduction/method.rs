//! Carries out a reduction, wherever its arrays lie.

use std::borrow::Cow;

use crate::base::{DType, Error, Result};
use crate::ops::backend::{self, Partials, Reducer};
use crate::ops::plan::chunks::Chunks;
use crate::ops::plan::reduce::{AxisSet, Walk};
use crate::ops::{staging, streaming};
use crate::runtime::{DynArray, Stream};

/// A reduction's kernels, with the dtypes of their input and output.
pub struct Method<'a> {
    pub reducer: &'a Reducer,
    pub input: DType,
    pub output: DType,
    pub is_search: bool,
}

impl Method<'_> {
    pub fn run(&self, stream: &Stream, x: &DynArray, axes: AxisSet, out: &DynArray) -> Result<()> {
        if out.layout().len() > 1 || !streaming::is_large(stream, x) {
            return self.whole(stream, x, axes, out);
        }
        // An index counts in row-major order, so `argmin` and `argmax` must keep the order of the
        // axes.
        let arranged = if self.is_search {
            x.clone()
        } else {
            x.permuted(streaming::memory_order(x).into_iter())
        };
        let chunks =
            streaming::chunks(stream, arranged.shape(), x.dtype().size().max(self.input.size()));
        match streaming::scatters(&chunks, &arranged)?.then(|| self.whole(stream, x, axes, out)) {
            None | Some(Err(Error::OutOfMemory { .. })) => {
                self.in_chunks(stream, &arranged, &chunks, out)
            }
            Some(outcome) => outcome,
        }
    }

    fn stage<'a>(&self, stream: &Stream, x: &'a DynArray) -> Result<Cow<'a, DynArray>> {
        match staging::input(stream, x)? {
            staged if staged.dtype() == self.input => Ok(staged),
            staged => backend::converted(stream, &staged, self.input).map(Cow::Owned),
        }
    }

    fn whole(&self, stream: &Stream, x: &DynArray, axes: AxisSet, out: &DynArray) -> Result<()> {
        let input = self.stage(stream, x)?;
        staging::output(stream, out, self.output, out.may_overlap(&input), |out| {
            let walk = Walk::new(input.layout(), axes, out.layout(), self.is_search);
            backend::reduce(stream, self.reducer, &walk, &input, out)
        })
    }

    /// Reduces all axes of a large host array, by streaming it through the device in chunks.
    fn in_chunks(
        &self,
        stream: &Stream,
        x: &DynArray,
        chunks: &Chunks,
        out: &DynArray,
    ) -> Result<()> {
        let partials = Partials::new(stream, self.reducer, chunks.count())?;
        // A chunk may need a second buffer, for its conversion to another dtype.
        streaming::for_each(stream, chunks, 2, |worker, number| {
            let chunk = chunks.view(x, number)?;
            let chunk = self.stage(worker, &chunk)?;
            let walk = Walk::new(chunk.layout(), AxisSet::ALL, out.layout(), self.is_search);
            partials.add(worker, (number, chunks.start(number)), &walk, &chunk)
        })?;
        staging::output(stream, out, self.output, false, |out| {
            partials.finish(stream, x.layout().len(), out)
        })
    }
}
