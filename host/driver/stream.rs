//! Streams, events and copies.

use std::ptr::null_mut;

use super::loader::{self, Handle, Status};
use super::{Gpu, NOT_READY, check};
use crate::base::Result;

/// A `CUstream` that this value does not own: whoever holds the value keeps the stream alive.
/// Handle 0 is the legacy default stream.
#[derive(Clone, Copy)]
pub struct RawStream {
    pub gpu: &'static Gpu,
    pub handle: usize,
}

fn is_done(doing: &str, status: Status) -> Result<bool> {
    if status == NOT_READY { Ok(false) } else { check(doing, status).map(|()| true) }
}

impl RawStream {
    /// A new stream that does not wait for the default one.
    pub fn create(gpu: &'static Gpu) -> Result<Self> {
        const NON_BLOCKING: u32 = 1;
        let _context = gpu.enter()?;
        let mut handle = null_mut();
        // SAFETY: the driver writes only to the local `handle`.
        check("creating a stream", unsafe { loader::cuStreamCreate(&mut handle, NON_BLOCKING) })?;
        Ok(Self { gpu, handle: handle as usize })
    }

    /// Destroys the stream. Work that is already queued still runs.
    ///
    /// # Safety
    /// The stream must come from [`create`](Self::create), and not be used again.
    pub unsafe fn destroy(self) {
        // If this fails, the context is gone, and the stream with it.
        // SAFETY: the caller guarantees that the stream is ours, and is not used again.
        let _ = self.call(|stream| unsafe { loader::cuStreamDestroy_v2(stream) });
    }

    pub(super) fn call(self, function: impl FnOnce(Handle) -> Status) -> Result<Status> {
        let _context = self.gpu.enter()?;
        Ok(function(self.handle as Handle))
    }

    pub fn synchronize(self) -> Result<()> {
        // SAFETY: the stream's owner keeps it alive.
        let status = self.call(|stream| unsafe { loader::cuStreamSynchronize(stream) })?;
        check("waiting for a stream", status)
    }

    pub fn is_idle(self) -> Result<bool> {
        // SAFETY: the stream's owner keeps it alive.
        is_done(
            "asking about a stream",
            self.call(|stream| unsafe { loader::cuStreamQuery(stream) })?,
        )
    }

    /// Whether the stream is being captured into a CUDA graph. The default stream never can be.
    pub fn is_captured(self) -> bool {
        let mut state = 0;
        // SAFETY: the stream's owner keeps it alive, and the driver writes only to `state`.
        let ask = |stream| unsafe { loader::cuStreamIsCapturing(stream, &mut state) };
        self.handle != 0 && self.call(ask).is_ok() && state != 0
    }

    /// Records an event, which completes when all work that is queued now has.
    pub fn record(self) -> Result<Event> {
        const DISABLE_TIMING: u32 = 2;
        self.record_with(DISABLE_TIMING)
    }

    /// As [`record`](Self::record), but the event also notes the time.
    pub fn record_time(self) -> Result<Event> {
        self.record_with(0)
    }

    fn record_with(self, flags: u32) -> Result<Event> {
        let _context = self.gpu.enter()?;
        let mut handle = null_mut();
        // SAFETY: the driver writes only to the local `handle`.
        check("creating an event", unsafe { loader::cuEventCreate(&mut handle, flags) })?;
        let event = Event { gpu: self.gpu, handle: handle as usize };
        // SAFETY: `event` has just been created, and the stream's owner keeps the stream alive.
        check("recording an event", unsafe {
            loader::cuEventRecord(handle, self.handle as Handle)
        })?;
        Ok(event)
    }

    /// Makes later work on this stream wait until `event` is complete.
    pub fn wait(self, event: &Event) -> Result<()> {
        let event = event.handle as Handle;
        // SAFETY: the event is borrowed, and the stream's owner keeps the stream alive.
        let status = self.call(|stream| unsafe { loader::cuStreamWaitEvent(stream, event, 0) })?;
        check("ordering two streams", status)
    }

    /// Queues a copy to the GPU. Pinned memory may be read after this returns.
    ///
    /// # Safety
    /// Both ranges must be valid until the stream has done the copy.
    pub unsafe fn upload(self, source: *const u8, target: usize, bytes: usize) -> Result<()> {
        // SAFETY: the caller guarantees that both ranges stay valid until the copy is complete.
        let copy =
            |stream| unsafe { loader::cuMemcpyHtoDAsync_v2(target as u64, source, bytes, stream) };
        check("copying to the GPU", self.call(copy)?)
    }

    /// Queues a fill with zeros.
    ///
    /// # Safety
    /// The range must be valid until the stream has filled it.
    pub unsafe fn zero(self, target: usize, bytes: usize) -> Result<()> {
        // SAFETY: the caller guarantees that the range stays valid.
        let fill = |stream| unsafe { loader::cuMemsetD8Async(target as u64, 0, bytes, stream) };
        check("zeroing memory", self.call(fill)?)
    }

    /// Queues a copy from the GPU.
    ///
    /// # Safety
    /// Both ranges must be valid until the stream has done the copy.
    pub unsafe fn download(self, source: usize, target: *mut u8, bytes: usize) -> Result<()> {
        // SAFETY: the caller guarantees that both ranges stay valid until the copy is complete.
        let copy =
            |stream| unsafe { loader::cuMemcpyDtoHAsync_v2(target, source as u64, bytes, stream) };
        check("copying from the GPU", self.call(copy)?)
    }
}

/// A CUDA event that has been recorded on a stream.
pub struct Event {
    gpu: &'static Gpu,
    handle: usize,
}

impl Event {
    pub fn is_done(&self) -> Result<bool> {
        let _context = self.gpu.enter()?;
        // SAFETY: the handle is valid until `self` is dropped.
        is_done("asking about an event", unsafe { loader::cuEventQuery(self.handle as Handle) })
    }

    pub fn synchronize(&self) -> Result<()> {
        let _context = self.gpu.enter()?;
        // SAFETY: the handle is valid until `self` is dropped.
        check("waiting for an event", unsafe { loader::cuEventSynchronize(self.handle as Handle) })
    }

    /// The time between two events. Both must come from [`RawStream::record_time`] on one GPU, and
    /// be complete.
    pub fn milliseconds_since(&self, earlier: &Self) -> Result<f32> {
        let _context = self.gpu.enter()?;
        let mut milliseconds = 0.0;
        let [start, end] = [earlier, self].map(|event| event.handle as Handle);
        // SAFETY: both events are borrowed, and the driver writes only to `milliseconds`.
        let status = unsafe { loader::cuEventElapsedTime(&mut milliseconds, start, end) };
        check("timing two events", status).map(|()| milliseconds)
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        if let Ok(_context) = self.gpu.enter() {
            // SAFETY: only this value has the handle, and the driver defers freeing the event while
            // a stream waits for it.
            unsafe { loader::cuEventDestroy_v2(self.handle as Handle) };
        }
    }
}
