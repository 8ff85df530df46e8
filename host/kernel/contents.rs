//! Makes sure that each item of an array is valid for the kernel's type.
//!
//! NumPy and PyTorch treat any nonzero byte as true, but a Rust `bool` must be 0 or 1. Unless the
//! PTX normalises each `bool` as it loads it, the host normalises the array. An input is copied
//! first, since its memory may also be in use as an array of uint8.
//!
//! Enums and other types with invalid values are checked on the host.

use std::borrow::Cow;

use ferrokern_abi::Validity;

use super::{Copier, Kernel, Mode, Parameter, arrays, validity};
use crate::base::{DType, DeviceKind, Error, Layout, Result};
use crate::runtime::{DynArray, ForeignMemory, Stream};

/// Checks `array`, and normalises its bools, in place or in a copy that replaces it. The array must
/// be on the stream's device, in a layout that the kernel takes, and not empty.
pub fn prepare(
    kernel: Kernel,
    parameter: &Parameter,
    stream: &Stream,
    array: &mut Cow<'_, DynArray>,
    copier: &dyn Copier,
) -> Result<()> {
    let is_on_gpu = matches!(stream.device().kind(), DeviceKind::Cuda(_));
    match parameter.validity() {
        Validity::AnyBytes => Ok(()),
        Validity::Bools if is_on_gpu && kernel.normalises_bools(parameter)? => Ok(()),
        // A graph cannot know what the array will hold when it is replayed.
        Validity::Bools if !is_on_gpu && !stream.is_in_graph() && is_normal(parameter, array) => {
            Ok(())
        }
        Validity::Bools => normalise(parameter, stream, array, copier),
        // Unsafe code may write through the pointer without ever reading the old contents.
        Validity::Restricted if parameter.mode == Mode::PointerMut => Ok(()),
        Validity::Restricted if stream.is_in_graph() => {
            Err(Error::Invalid(kernel.says(format_args!(
                "`{}` is `{parameter}`, whose values must be checked before each launch, which a \
             graph cannot do; take integers, and convert them in the kernel",
                parameter.name
            ))))
        }
        Validity::Restricted => {
            let distinct = array.distinct();
            let mut bytes = download(stream, &distinct, copier)?;
            let shape = &distinct.shape()[..arrays::item_axis(parameter, array).unwrap_or(0)];
            let has_changed = validity::check_all(parameter, shape, &mut bytes)
                .map_err(|why| Error::Invalid(kernel.says(why + advice(parameter))))?;
            if has_changed {
                make_writable(parameter, stream, array, copier)?;
                let target = array.distinct().as_bytes();
                with_view(&mut bytes, &target, |view| copier.assign(stream, &target, view))?;
            }
            Ok(())
        }
    }
}

/// The hint that ends the error message for an array with an invalid item.
fn advice(parameter: &Parameter) -> &'static str {
    let takes_zeros = || validity::check_all(parameter, &[], &mut vec![0; parameter.size]).is_ok();
    match parameter.is_written() {
        true if takes_zeros() => {
            "; a kernel can read an output's old contents, so start from zeros"
        }
        true => "; a kernel can read an output's old contents, so fill it with a valid value first",
        false => "",
    }
}

/// The bytes of the array's elements, in row-major order.
pub fn download(stream: &Stream, array: &DynArray, copier: &dyn Copier) -> Result<Vec<u8>> {
    let mut bytes = vec![0; array.layout().len() * array.dtype().size()];
    with_view(&mut bytes, array, |view| copier.assign(stream, view, array))?;
    Ok(bytes)
}

/// Calls `copy` with `bytes` as a row-major host array with the shape and dtype of `like`.
fn with_view(
    bytes: &mut [u8],
    like: &DynArray,
    copy: impl FnOnce(&DynArray) -> Result<()>,
) -> Result<()> {
    let layout = Layout::contiguous(like.shape(), like.dtype().size())?;
    assert_eq!(layout.span().len(), bytes.len());
    let address = bytes.as_mut_ptr().expose_provenance();
    // SAFETY: the view covers exactly `bytes`, and a copy has finished with host memory when it
    // returns.
    copy(&unsafe {
        DynArray::borrowed(address, like.dtype(), layout, true, ForeignMemory::Host, Box::new(()))
    }?)
}

/// Whether every `bool` in an array in host memory is known to be 0 or 1.
fn is_normal(parameter: &Parameter, array: &DynArray) -> bool {
    let array = array.distinct();
    if !array.layout().is_dense() {
        return false;
    }
    let span = array.bytes();
    let (size, runs) = validity::bools(parameter);
    // SAFETY: the elements of a dense array fill its span, and `cpu` and `sim` keep them in host
    // memory and have no queued work.
    let bytes = unsafe { std::slice::from_raw_parts(span.start as *const u8, span.len()) };
    let or = |all: u8, byte: &u8| all | byte;
    // Without a step, the compiler vectorises the loop.
    let column = |offset: usize| match size {
        1 => bytes.iter().fold(0, or),
        _ => bytes[offset..].iter().step_by(size).fold(0, or),
    };
    runs.into_iter().flatten().all(|offset| column(offset) <= 1)
}

/// Queues the work that makes every `bool` 0 or 1: a conversion from uint8 to bool.
fn normalise(
    parameter: &Parameter,
    stream: &Stream,
    array: &mut Cow<'_, DynArray>,
    copier: &dyn Copier,
) -> Result<()> {
    if parameter.layout.is_none() && !is_writable(parameter, array) {
        let copy = copier.copy(stream, &array.distinct().reinterpreted(DType::U8), DType::Bool)?;
        *array = Cow::Owned(copy.broadcast(array.shape()));
        return Ok(());
    }
    make_writable(parameter, stream, array, copier)?;
    let (size, runs) = validity::bools(parameter);
    let distinct = array.distinct();
    let rank = arrays::item_axis(parameter, array).unwrap_or(0);
    for run in runs {
        let item = [(parameter.size / size, size as isize), (run.len(), 1)];
        let axes: Vec<_> = distinct.layout().axes().take(rank).chain(item).collect();
        // SAFETY: each item is contiguous, and the run lies inside each of the item's elements.
        let bytes = unsafe { distinct.as_bytes().rearranged(run.start as isize, &axes) };
        copier.assign(stream, &bytes.reinterpreted(DType::Bool), &bytes)?;
    }
    Ok(())
}

/// Whether the array is an output, or a copy that was made for this launch.
#[expect(clippy::ptr_arg, reason = "what matters is whether it is owned")]
fn is_writable(parameter: &Parameter, array: &Cow<'_, DynArray>) -> bool {
    parameter.is_written() || matches!(array, Cow::Owned(_))
}

fn make_writable(
    parameter: &Parameter,
    stream: &Stream,
    array: &mut Cow<'_, DynArray>,
    copier: &dyn Copier,
) -> Result<()> {
    if !is_writable(parameter, array) {
        let copy = copier.copy(stream, &array.distinct(), array.dtype())?;
        *array = Cow::Owned(copy.broadcast(array.shape()));
    }
    Ok(())
}
