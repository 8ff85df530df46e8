//! Copies bytes between the host and a device.

use std::sync::atomic::{AtomicU64, Ordering};

use super::array::DynArray;
use super::memory::{Access, Readback, StagingBuffers};
use super::ordering::ordered;
use super::panics::{PanicTracker, Scope};
use super::stream::Stream;
use crate::base::{Device, PerDevice, Result};

/// How many copies have gone between the host and a device.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Traffic {
    /// The copies to the device.
    pub uploads: u64,
    /// The copies from the device.
    pub downloads: u64,
}

#[derive(Default)]
struct Counters {
    uploads: AtomicU64,
    downloads: AtomicU64,
}

impl Counters {
    fn of(device: Device) -> &'static Self {
        static ALL: PerDevice<Counters> = PerDevice::new();
        ALL.get_or_init(device, Self::default)
    }
}

impl Device {
    /// Counts the copies so far, so that a test can tell whether data stays on the device.
    #[doc(hidden)]
    pub fn traffic(self) -> Traffic {
        let Counters { uploads, downloads } = Counters::of(self);
        Traffic {
            uploads: uploads.load(Ordering::Relaxed),
            downloads: downloads.load(Ordering::Relaxed),
        }
    }
}

/// Copies all bytes that `host` spans to the bytes that `target` spans. The host's memory has been
/// read when this returns.
pub fn upload(stream: &Stream, host: &DynArray, target: &DynArray) -> Result<()> {
    let (from, to) = (host.bytes(), target.bytes());
    assert_eq!(from.len(), to.len());
    let device = stream.device();
    Counters::of(device).uploads.fetch_add(1, Ordering::Relaxed);
    let Some(raw) = stream.raw() else {
        copy_on_host(host, target);
        return Ok(());
    };
    let uses = [(target.storage(), Access::Write)].into_iter();
    let is_pinned = raw.gpu.is_pinned(from.start);
    // SAFETY: `ordered` keeps the target's memory until the copy is complete. `host` is borrowed until
    // this function returns, and by then its memory has been staged or the copy waited for.
    ordered(stream, uses, || unsafe {
        match is_pinned || to.len() < StagingBuffers::MIN_BYTES {
            true => raw.upload(from.start as _, to.start, to.len()),
            false => StagingBuffers::of(device).upload(raw, from.start, to.start, to.len()),
        }
    })?;
    // Pageable memory has been staged by now, but the GPU reads pinned memory asynchronously.
    if is_pinned { stream.wait_ignoring_panics() } else { Ok(()) }
}

/// Copies all bytes that `source` spans to the bytes that `host` spans, and waits for the copy.
pub fn download(stream: &Stream, source: &DynArray, host: &DynArray) -> Result<()> {
    let (from, to) = (source.bytes(), host.bytes());
    assert_eq!(from.len(), to.len());
    let device = stream.device();
    Counters::of(device).downloads.fetch_add(1, Ordering::Relaxed);
    let Some(raw) = stream.raw() else {
        copy_on_host(source, host);
        return Ok(());
    };
    let uses = [(source.storage(), Access::Read)].into_iter();
    let readback = Readback::take(device, to.len());
    let target = readback.as_ref().map_or(to.start as *mut u8, Readback::as_ptr);
    // SAFETY: both arrays and the buffer are held until the wait below has ended, and with it the copy.
    let copy = || unsafe {
        match to.len() < StagingBuffers::MIN_BYTES || raw.gpu.is_pinned(to.start) {
            true => raw.download(from.start, target, to.len()),
            false => StagingBuffers::of(device).download(raw, from.start, to.start, to.len()),
        }
    };
    // The copy is queued inside the tracker's wait, because a copy to pageable memory blocks too.
    PanicTracker::of(device).wait(Scope::Own(stream, Some(source.storage())), || {
        let queued = ordered(stream, uses, copy);
        stream.wait_ignoring_panics().and(queued)?;
        if readback.is_some() {
            // SAFETY: the copy into the buffer is complete, and has as many bytes as `host` spans.
            unsafe { target.copy_to_nonoverlapping(to.start as *mut u8, to.len()) };
        }
        Ok(())
    })
}

fn copy_on_host(source: &DynArray, target: &DynArray) {
    let (from, to) = (source.bytes(), target.bytes());
    // SAFETY: `cpu` and `sim` keep their arrays in host memory, and both callers have asserted that
    // the two spans have the same length.
    unsafe { std::ptr::copy(from.start as *const u8, to.start as *mut u8, to.len()) };
}
