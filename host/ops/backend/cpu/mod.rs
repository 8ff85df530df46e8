//! The `cpu` device: multithreaded host code, with the same element operations as the kernels.
//!
//! Each function here does its work at once, unless the stream is recording it for a graph.

mod map;
mod matmul;
mod primitives;
mod reduce;

pub use map::Function;
pub use primitives::Loops;
pub use reduce::reduce as reduce_with;
use smallvec::SmallVec;

use super::Source;
use crate::base::Result;
use crate::ops::plan::nest::Nest;
use crate::ops::plan::reduce::Walk;
use crate::runtime::graph::Step;
use crate::runtime::{DynArray, Stream};

/// An instance of [`reduce_with`].
pub type Reduce = fn(&Walk, &DynArray, &DynArray);

pub fn map<const N: usize>(
    stream: &Stream,
    function: Function<N>,
    nest: &Nest<N>,
    inputs: [Source<'_>; N],
    output: &DynArray,
) {
    let step = || {
        let kept = inputs.map(|input| match input {
            Source::Array(array) => (Some(array.clone()), 0),
            Source::Constant(word) => (None, word),
        });
        let nest = nest.clone();
        let output = output.clone();
        Step::Call(Box::new(move || {
            let inputs = kept
                .each_ref()
                .map(|(array, word)| array.as_ref().map_or(Source::Constant(*word), Source::Array));
            map::map(function, &nest, inputs, &output);
            Ok(())
        }))
    };
    let reads: SmallVec<[_; N]> = inputs.iter().filter_map(|input| input.array()).collect();
    if !stream.record_step(step, &reads, &[output]) {
        map::map(function, nest, inputs, output);
    }
}

pub fn reduce(stream: &Stream, reduce: Reduce, walk: &Walk, input: &DynArray, output: &DynArray) {
    let step = || {
        let (walk, input, output) = (walk.clone(), input.clone(), output.clone());
        Step::Call(Box::new(move || {
            reduce(&walk, &input, &output);
            Ok(())
        }))
    };
    if !stream.record_step(step, &[input], &[output]) {
        reduce(walk, input, output);
    }
}

pub fn matmul(stream: &Stream, a: &DynArray, b: &DynArray, c: &DynArray) -> Result<()> {
    let step = || {
        let stream = stream.device().default_stream();
        let [a, b, c] = [a, b, c].map(DynArray::clone);
        Step::Call(Box::new(move || matmul::matmul(&stream, &a, &b, &c)))
    };
    if stream.record_step(step, &[a, b], &[c]) { Ok(()) } else { matmul::matmul(stream, a, b, c) }
}
