//! Memory from another library's allocator.

use std::any::Any;

use crate::base::Result;
use crate::runtime::stream::Stream;

/// A source of memory for [`Stream::with_allocator`].
///
/// # Safety
/// Each block must be on the stream's device, aligned to 16 bytes or more, and for the caller alone.
/// Once its owner is dropped, only work that is later on the same stream may use it again.
pub unsafe trait Allocator: Send + Sync {
    /// The address of `bytes` bytes, which are more than none, and what keeps them alive.
    fn allocate(
        &self,
        stream: &Stream,
        bytes: usize,
    ) -> Result<(usize, Box<dyn Any + Send + Sync>)>;
}
