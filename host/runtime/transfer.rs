//! Moves bytes between the host and a device.

use std::sync::atomic::Ordering;

use crate::base::Result;
use crate::runtime::array::DynArray;
use crate::runtime::memory::{self, Access, Ring};
use crate::runtime::panics::Scope;
use crate::runtime::stream::Stream;

/// Copies the span of `host` to that of `target`. The host's memory is free again on return.
pub fn upload(stream: &Stream, host: &DynArray, target: &DynArray) -> Result<()> {
    let (from, to) = (host.bytes(), target.bytes());
    assert_eq!(from.len(), to.len());
    stream.device().state().uploads.fetch_add(1, Ordering::Relaxed);
    let Some(raw) = stream.raw() else { return copy_on_host(from.start, to.start, to.len()) };
    let uses = [(target.storage(), Access::Write)].into_iter();
    let (ring, is_pinned) = (&stream.device().state().ring, raw.gpu.is_pinned(from.start));
    // SAFETY: both spans are valid, and the wait below keeps the host's so for long enough.
    memory::ordered(stream, uses, || unsafe {
        match is_pinned || to.len() < Ring::WORTHWHILE_BYTES {
            true => raw.upload(from.start as _, to.start, to.len()),
            false => ring.upload(raw, from.start, to.start, to.len()),
        }
    })?;
    // Ordinary memory has been staged by now, but pinned memory is read later.
    if is_pinned { stream.wait() } else { Ok(()) }
}

/// Copies the span of `source` to that of `host`, and waits for it.
pub fn download(stream: &Stream, source: &DynArray, host: &DynArray) -> Result<()> {
    let (from, to) = (source.bytes(), host.bytes());
    assert_eq!(from.len(), to.len());
    stream.device().state().downloads.fetch_add(1, Ordering::Relaxed);
    let Some(raw) = stream.raw() else { return copy_on_host(from.start, to.start, to.len()) };
    let uses = [(source.storage(), Access::Read)].into_iter();
    // SAFETY: both spans are valid, and stay so until the wait below is over.
    let copy = || unsafe {
        match to.len() < Ring::WORTHWHILE_BYTES || raw.gpu.is_pinned(to.start) {
            true => raw.download(from.start, to.start as _, to.len()),
            false => stream.device().state().ring.download(raw, from.start, to.start, to.len()),
        }
    };
    // A copy to pageable memory does most of the waiting itself.
    stream.device().state().panics.wait(Scope::Own(stream, Some(source.storage())), || {
        let queued = memory::ordered(stream, uses, copy);
        stream.wait().and(queued)
    })
}

#[expect(clippy::unnecessary_wraps, reason = "it stands in for a copy that can fail")]
fn copy_on_host(from: usize, to: usize, bytes: usize) -> Result<()> {
    // SAFETY: the callers pass the spans of two arrays in host memory.
    unsafe { std::ptr::copy(from as *const u8, to as *mut u8, bytes) };
    Ok(())
}
