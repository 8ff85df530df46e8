//! Streams, events and copies.

use std::ptr::null_mut;

use super::loader::{self, Handle, Status};
use super::{Gpu, NOT_READY, check};
use crate::base::Result;

/// A stream that somebody else keeps alive. Handle 0 is the legacy default stream.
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
        let (_entered, mut handle) = (gpu.enter()?, null_mut());
        // SAFETY: writes one handle.
        check("creating a stream", unsafe { loader::cuStreamCreate(&mut handle, NON_BLOCKING) })?;
        Ok(Self { gpu, handle: handle as usize })
    }

    /// Queued work still runs.
    ///
    /// # Safety
    /// The stream must come from [`create`](Self::create), and not be used again.
    pub unsafe fn destroy(self) {
        // SAFETY: the caller's promise. If this fails, the context is gone and the stream with it.
        let _ = self.call(|stream| unsafe { loader::cuStreamDestroy_v2(stream) });
    }

    pub(super) fn call(self, function: impl FnOnce(Handle) -> Status) -> Result<Status> {
        let _entered = self.gpu.enter()?;
        Ok(function(self.handle as Handle))
    }

    pub fn synchronize(self) -> Result<()> {
        // SAFETY: the stream is alive.
        let status = self.call(|stream| unsafe { loader::cuStreamSynchronize(stream) })?;
        check("waiting for a stream", status)
    }

    pub fn is_idle(self) -> Result<bool> {
        // SAFETY: the stream is alive.
        is_done(
            "asking about a stream",
            self.call(|stream| unsafe { loader::cuStreamQuery(stream) })?,
        )
    }

    /// Whether its work goes into a CUDA graph. The default stream's never can.
    pub fn is_captured(self) -> bool {
        let mut state = 0;
        // SAFETY: writes one number, and the stream is alive.
        let ask = |stream| unsafe { loader::cuStreamIsCapturing(stream, &mut state) };
        self.handle != 0 && self.call(ask).is_ok() && state != 0
    }

    /// An event that is done when all that is queued now is.
    pub fn record(self) -> Result<Event> {
        const DISABLE_TIMING: u32 = 2;
        self.record_with(DISABLE_TIMING)
    }

    /// As [`record`](Self::record), but the event also notes the time.
    pub fn record_time(self) -> Result<Event> {
        self.record_with(0)
    }

    fn record_with(self, flags: u32) -> Result<Event> {
        let (_entered, mut handle) = (self.gpu.enter()?, null_mut());
        // SAFETY: writes one handle.
        check("creating an event", unsafe { loader::cuEventCreate(&mut handle, flags) })?;
        let event = Event { gpu: self.gpu, handle: handle as usize };
        // SAFETY: both are alive.
        check("recording an event", unsafe {
            loader::cuEventRecord(handle, self.handle as Handle)
        })?;
        Ok(event)
    }

    /// Holds back later work on this stream until `event` is done.
    pub fn wait(self, event: &Event) -> Result<()> {
        let event = event.handle as Handle;
        // SAFETY: both are alive.
        let status = self.call(|stream| unsafe { loader::cuStreamWaitEvent(stream, event, 0) })?;
        check("ordering two streams", status)
    }

    /// Queues a copy to the GPU. Pinned memory may be read after this returns.
    ///
    /// # Safety
    /// Both ranges must be valid until the stream has done the copy.
    pub unsafe fn upload(self, source: *const u8, target: usize, bytes: usize) -> Result<()> {
        // SAFETY: the caller's promise.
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
        // SAFETY: the caller's promise.
        let copy =
            |stream| unsafe { loader::cuMemcpyDtoHAsync_v2(target, source as u64, bytes, stream) };
        check("copying from the GPU", self.call(copy)?)
    }
}

/// A point in a stream.
pub struct Event {
    gpu: &'static Gpu,
    handle: usize,
}

impl Event {
    pub fn is_done(&self) -> Result<bool> {
        let _entered = self.gpu.enter()?;
        // SAFETY: the event is alive.
        is_done("asking about an event", unsafe { loader::cuEventQuery(self.handle as Handle) })
    }

    pub fn synchronize(&self) -> Result<()> {
        let _entered = self.gpu.enter()?;
        // SAFETY: the event is alive.
        check("waiting for an event", unsafe { loader::cuEventSynchronize(self.handle as Handle) })
    }

    /// Both must come from [`RawStream::record_time`] on one GPU, and be done.
    pub fn milliseconds_since(&self, earlier: &Self) -> Result<f32> {
        let (_entered, mut milliseconds) = (self.gpu.enter()?, 0.0);
        let [start, end] = [earlier, self].map(|event| event.handle as Handle);
        // SAFETY: writes one number, and both events are alive.
        let status = unsafe { loader::cuEventElapsedTime(&mut milliseconds, start, end) };
        check("timing two events", status).map(|()| milliseconds)
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        if let Ok(_entered) = self.gpu.enter() {
            // SAFETY: the event is ours, and the driver keeps it for streams that wait on it.
            unsafe { loader::cuEventDestroy_v2(self.handle as Handle) };
        }
    }
}
