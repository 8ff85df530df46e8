//! A launch that is only timed. What it prints is dropped, and its panic reaches nobody else.

use std::time::Duration;

use ferrokern_abi::sim::Argument;
use smallvec::SmallVec;

use super::gpu_module::Variant;
use super::{Launch, Node};
use crate::base::{Panic, Result};
use crate::runtime::memory::Access;
use crate::runtime::panics::{PrivateMailbox, TrackedKernel};
use crate::runtime::{DynArray, Stream, Timestamp, ordered};

/// One that has been queued.
pub struct Trial<'a> {
    stamps: [Timestamp; 2],
    mailbox: &'a PrivateMailbox,
    kernel: Option<TrackedKernel>,
}

impl Launch {
    /// Queues the kernel between two timestamps. `stream` must be a GPU's, and not in a graph.
    ///
    /// `filler` is zeroed just before. That evicts the arguments from the L2 cache, so that no trial
    /// gains by the one before it. It also keeps the GPU busy while the host queues the launch, whose cost
    /// would otherwise hide the time of a short kernel.
    ///
    /// # Safety
    /// As for [`run`](Self::run).
    pub unsafe fn trial<'a>(
        &self,
        stream: &Stream,
        arguments: &[Argument],
        [reads, writes]: [&[&DynArray]; 2],
        filler: &DynArray,
        mailbox: &'a PrivateMailbox,
    ) -> Result<Trial<'a>> {
        let (device, raw) = (stream.device(), stream.raw().expect("only a GPU times kernels"));
        let base = Variant { is_silent: self.kernel.prints()?, ..Variant::default() };
        // SAFETY: the caller guarantees that these are the kernel's parameters.
        let loaded = unsafe { self.variant_of(base, device, Some(arguments)) }?;
        let mut parameters: SmallVec<_> = arguments.iter().map(|argument| argument.data).collect();
        let written = writes.iter().chain([&filler]).map(|array| (array.storage(), Access::Write));
        let uses = reads.iter().map(|array| (array.storage(), Access::Read)).chain(written);
        // SAFETY: the caller vouches for the parameters, and `ordered` keeps the memory from reuse
        // until the kernel has run.
        let mut queue = |node: Node<'_>| unsafe { node.launch(raw) };
        let mut stamps = None;
        ordered(stream, uses, || {
            let bytes = filler.bytes();
            if !bytes.is_empty() {
                // SAFETY: `bytes` is the span of `filler`, which `ordered` keeps from reuse too.
                unsafe { raw.zero(bytes.start, bytes.len()) }?;
            }
            let start = stream.timestamp()?;
            self.with_ticket(device, loaded.entry, &mut parameters, mailbox.ticket(), &mut queue)?;
            stream.timestamp().map(|end| stamps = Some([start, end]))
        })?;
        Ok(Trial { stamps: stamps.expect("it was queued"), mailbox, kernel: loaded.tracked })
    }
}

impl Trial<'_> {
    /// Waits for the kernel, and gives its time or its panic. An error means that the GPU has faulted.
    pub fn finish(self) -> Result<std::result::Result<Duration, Panic>> {
        let time = self.stamps[1].since(&self.stamps[0])?;
        Ok(self.mailbox.take(self.kernel.as_slice()).map_or(Ok(time), Err))
    }
}
