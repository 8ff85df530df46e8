//! The arguments on which candidates are timed. Nothing that the caller has passed is written.

use std::borrow::Cow;

use super::request::Request;
use crate::base::{DType, Error, Result};
use crate::kernel::arrays::keeps_strides;
use crate::kernel::{Argument, Signature};
use crate::runtime::{DynArray, Stream};

/// A scratch array has its original's address modulo this, and so takes the same paths in the kernel.
const ALIGNMENT: usize = 256;

pub struct Scratch<'a> {
    request: &'a Request<'a>,
    /// For each argument that is an array in memory, what stands for it.
    arrays: Vec<Option<Replacement<'a>>>,
    /// Twice the size of the L2 cache, or empty if there is no room for that.
    pub filler: DynArray,
}

struct Replacement<'a> {
    /// The caller's array, or for a host array a copy on the device, which is made only once.
    original: Cow<'a, DynArray>,
    /// What the kernel gets instead, if it may write the array.
    copy: Option<DynArray>,
}

impl<'a> Scratch<'a> {
    pub fn new(signature: &Signature, request: &'a Request<'a>) -> Result<Self> {
        let Request { stream, copier, .. } = *request;
        let mut arrays = Vec::new();
        for (parameter, argument) in signature.parameters.iter().zip(request.arguments) {
            arrays.push(match *argument {
                Argument::Array(array)
                    if !parameter.is_by_value() && !array.layout().is_empty() =>
                {
                    let original = match array.is_host() {
                        false => Cow::Borrowed(array),
                        true if keeps_strides(parameter, array) => copier.stage(stream, array)?,
                        true => Cow::Owned(copier.copy(stream, array, array.dtype())?),
                    };
                    let copy = parameter.is_written().then(|| empty_like(stream, &original));
                    Some(Replacement { copy: copy.transpose()?, original })
                }
                _ => None,
            });
        }
        let bytes = stream.device().gpu().map_or(0, |gpu| 2 * gpu.l2_bytes as usize);
        let filler = match DynArray::empty(stream, &[bytes], DType::U8) {
            Err(Error::OutOfMemory { .. }) => DynArray::empty(stream, &[0], DType::U8),
            outcome => outcome,
        };
        Ok(Self { request, arrays, filler: filler? })
    }

    /// The arguments for one run. Each copy gets its original's contents again, because a kernel that
    /// works in place or counts with atomics may depend on them for its time, or for staying in bounds.
    pub fn fresh_arguments(&self) -> Result<Vec<Argument<'_>>> {
        let Request { stream, arguments, copier, .. } = *self.request;
        let each = self.arrays.iter().zip(arguments).map(|(array, &given)| match array {
            Some(Replacement { original, copy: Some(copy) }) => {
                copier.assign(stream, copy, original).map(|()| Argument::Array(copy))
            }
            Some(Replacement { original, copy: None }) => Ok(Argument::Array(original)),
            None => Ok(given),
        });
        each.collect()
    }
}

/// A new array with the strides and the alignment of `array`, which is not empty.
fn empty_like(stream: &Stream, array: &DynArray) -> Result<DynArray> {
    let (span, dtype) = (array.bytes(), array.dtype());
    let whole = DynArray::empty(stream, &[(span.len() + 2 * ALIGNMENT) / dtype.size()], dtype)?;
    let padding = span.start.wrapping_sub(whole.address()) % ALIGNMENT;
    let offset = padding + (array.address() - span.start);
    // SAFETY: the view's span starts `padding` bytes into `whole`, which is new and long enough for it.
    Ok(unsafe { whole.rearranged(offset as isize, &Vec::from_iter(array.layout().axes())) })
}
