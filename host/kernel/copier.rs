//! The copies that a launch needs, which a higher layer provides.

use std::borrow::Cow;

use crate::base::{DType, Result};
use crate::runtime::{DynArray, Stream};

/// Copies a kernel's arguments to the device and back.
///
/// A strided or converting copy is itself a built-in kernel, which the layer above this one chooses
/// and launches. So whoever launches a kernel passes that layer's implementation in.
pub trait Copier {
    /// Copies `source` to `target`, with broadcasting and conversion. Each is on the stream's device
    /// or in host memory.
    fn assign(&self, stream: &Stream, target: &DynArray, source: &DynArray) -> Result<()>;

    /// The array itself if it is aligned and on the stream's device, or else a copy that is. The copy
    /// keeps the array's strides where it can.
    fn stage<'a>(&self, stream: &Stream, array: &'a DynArray) -> Result<Cow<'a, DynArray>>;

    /// A new row-major copy as `dtype`, on the stream's device.
    fn copy(&self, stream: &Stream, array: &DynArray, dtype: DType) -> Result<DynArray> {
        let copy = DynArray::empty(stream, array.shape(), dtype)?;
        self.assign(stream, &copy, array).map(|()| copy)
    }
}
