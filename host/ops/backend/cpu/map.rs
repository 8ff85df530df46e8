//! Elementwise operations.
//!
//! An operation's own loop takes only contiguous runs of its dtype. Everything else is gathered
//! into small buffers first, so there is one loop per dtype rather than per combination.

use std::array::from_fn;
use std::mem::MaybeUninit;

use ferrokern_gpu::element::{Element, Word};
use ferrokern_gpu::map::host::Loop;
use ferrokern_gpu::with_element;

use crate::base::DType;
use crate::base::threads::share_out;
use crate::ops::backend::Source;
use crate::ops::plan::nest::Nest;
use crate::runtime::DynArray;

/// Elements per buffer. A few of them fit in the first-level cache.
const RUN: usize = 1024;

type Buffer = [MaybeUninit<Word>; RUN];

/// An address, and the bytes from each element to the next.
type Strided = (usize, i64);

/// Copies and converts `len` elements.
type Mover = unsafe fn(from: Strided, to: Strided, len: usize);

fn mover(from: DType, to: DType) -> Mover {
    /// # Safety
    /// `from` and `to` must each give `len` aligned elements of their types, and those of `to` must
    /// be writable.
    unsafe fn cast<From: Element, To: Element>(from: Strided, to: Strided, len: usize) {
        let at = |(address, stride): Strided, i: usize| {
            address.wrapping_add_signed(i as isize * stride as isize)
        };
        for i in 0..len {
            // SAFETY: the caller passes `len` aligned elements on each side.
            unsafe { (at(to, i) as *mut To).write((at(from, i) as *const From).read().cast()) };
        }
    }
    with_element!(from, From => with_element!(to, To => cast::<From, To>))
}

/// A built-in function for one dtype.
#[derive(Clone, Copy)]
pub struct Function<const N: usize> {
    pub cpu_loop: Loop<N>,
    /// The number that `cpu_loop` takes.
    pub operation: u32,
    /// The dtype of the loop's operands.
    pub input: DType,
}

pub fn map<const N: usize>(
    Function { cpu_loop, operation, input: dtype }: Function<N>,
    nest: &Nest<N>,
    inputs: [Source<'_>; N],
    output: &DynArray,
) {
    let inner = nest.inner();
    let size = dtype.size() as i64;
    let result_size = output.dtype().size() as i64;
    // A constant is an array of one element whose strides are zero. Its low bytes come first.
    let sources: [_; N] = from_fn(|i| match &inputs[i] {
        Source::Array(array) => (array.address(), array.dtype()),
        Source::Constant(word) => (std::ptr::from_ref(word).expose_provenance(), dtype),
    });
    let gathers: [_; N] = from_fn(|i| {
        (sources[i].1 != dtype || inner.strides.inputs[i] != size)
            .then(|| mover(sources[i].1, dtype))
    });
    let scatter =
        (inner.strides.output != result_size).then(|| mover(output.dtype(), output.dtype()));
    let longest =
        if scatter.is_some() || gathers.iter().any(Option::is_some) { RUN } else { usize::MAX };

    share_out(nest.len(), 1, &|mut range| {
        let mut buffers: [Buffer; N] = [[MaybeUninit::uninit(); RUN]; N];
        let mut results: Buffer = [MaybeUninit::uninit(); RUN];
        // What each buffer holds, so that a constant or a broadcast row is gathered only once.
        let mut held = [(0, 0); N];
        while !range.is_empty() {
            let len = range.len().min(inner.len - range.start % inner.len).min(longest);
            let offsets = nest.locate(range.start);
            let target = output.address().wrapping_add_signed(offsets.output as isize);
            // SAFETY: the nest stays inside each array, a buffer has room for `len` elements of any
            // dtype, and no other task has these outputs.
            unsafe {
                let operands = from_fn(|i| {
                    let first = sources[i].0.wrapping_add_signed(offsets.inputs[i] as isize);
                    let Some(gather) = gathers[i] else { return first as *const u8 };
                    let buffer = buffers[i].as_mut_ptr();
                    if held[i].0 != first || held[i].1 < len {
                        gather((first, inner.strides.inputs[i]), (buffer as usize, size), len);
                        held[i] = (first, len);
                    }
                    buffer.cast_const().cast()
                });
                match scatter {
                    None => cpu_loop(operation, target as *mut u8, operands, len),
                    Some(scatter) => {
                        cpu_loop(operation, results.as_mut_ptr().cast(), operands, len);
                        scatter(
                            (results.as_ptr() as usize, result_size),
                            (target, inner.strides.output),
                            len,
                        );
                    }
                }
            }
            range.start += len;
        }
    });
}
