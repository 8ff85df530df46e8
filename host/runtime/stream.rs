//! Streams, and how far each one is known to have got.
//!
//! Waits that also release memory are in `memory`, and those that report a panic in `ordering`.

use std::any::Any;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use super::lineage::Lineage;
use crate::base::fork::{ForkSafeMutex, lock};
use crate::base::{Device, PerDevice, Result};
use crate::driver::RawStream;

/// A queue of work on one device. Clones are the same queue.
///
/// Work on one stream runs in order. An array remembers the streams that use it, so work on it
/// from different streams is ordered too. On `cpu` and `sim`, work is done before a call returns.
#[derive(Clone)]
pub struct Stream {
    queue: Arc<Queue>,
    allocator: Option<Arc<dyn Allocator>>,
}

/// Another library's allocator, for [`Stream::with_allocator`].
///
/// # Safety
/// Each block must be on the stream's device, aligned to 16 bytes or more, and used by nobody else.
/// Once its owner is dropped, only work that is later on the same stream may use it again.
pub unsafe trait Allocator: Send + Sync {
    /// Returns the address of a block of `bytes` bytes, and the owner that keeps it alive. `bytes` is
    /// not zero.
    fn allocate(
        &self,
        stream: &Stream,
        bytes: usize,
    ) -> Result<(usize, Box<dyn Any + Send + Sync>)>;
}

/// What a recording stream has collected. It holds arrays, which in turn hold streams, so only
/// `graph` knows its type.
type Recorder = Box<dyn Any + Send>;

struct Queue {
    device: Device,
    /// `None` on `cpu` and `sim`.
    raw: Option<RawStream>,
    owner: Owner,
    timeline: &'static Timeline,
    /// The last tick of the timeline that this stream is known to have completed.
    completed: AtomicU64,
    /// Only a stream that was made for recording has the mutex, so other streams never lock one. It
    /// is empty once the recording has ended.
    recorder: Option<Mutex<Option<Recorder>>>,
    lineage: Lineage,
}

/// Who destroys the `CUstream`.
enum Owner {
    Driver,
    Ours,
    Other(#[expect(dead_code, reason = "only keeps the stream alive")] Box<dyn Send + Sync>),
}

/// A logical clock that ticks with each submission to a device. A wait notes the tick at which it
/// began, so that earlier work is known to be complete without asking the driver.
#[derive(Default)]
struct Timeline {
    now: AtomicU64,
    /// The last tick that every stream is known to have completed.
    completed: AtomicU64,
}

impl Timeline {
    fn of(device: Device) -> &'static Self {
        static TIMELINES: PerDevice<Timeline> = PerDevice::new();
        TIMELINES.get_or_init(device, Self::default)
    }
}

/// A position in a stream. It is like a CUDA event, but costs no driver call.
#[derive(Clone)]
pub(crate) struct StreamPosition {
    pub stream: Stream,
    tick: u64,
}

impl StreamPosition {
    /// Becomes `later`, and returns the old position if that held another handle. Staying on one
    /// stream, as most work does, thus changes no reference count.
    pub fn move_to(&mut self, later: &Self) -> Option<Self> {
        if Arc::ptr_eq(&self.stream.queue, &later.stream.queue) {
            self.tick = later.tick;
            return None;
        }
        Some(std::mem::replace(self, later.clone()))
    }

    /// Whether an earlier wait or query has shown that the work up to here is complete.
    pub fn is_complete(&self) -> bool {
        let queue = &self.stream.queue;
        self.tick <= queue.completed.load(Ordering::Acquire)
            || self.tick <= queue.timeline.completed.load(Ordering::Acquire)
    }
}

impl Device {
    /// The stream that is used where no other is chosen. On a GPU it is CUDA's legacy default
    /// stream, as in PyTorch and CuPy.
    pub fn default_stream(self) -> Stream {
        static DEFAULT: PerDevice<Stream> = PerDevice::new();
        DEFAULT.get_or_init(self, || Stream::from_handle(self, 0, Owner::Driver)).clone()
    }

    /// Calls `work` with a stream that nothing else uses meanwhile. The stream is then kept for the
    /// next caller.
    pub(crate) fn with_spare_stream(self, work: impl FnOnce(&Stream) -> Result<()>) -> Result<()> {
        static SPARE: PerDevice<ForkSafeMutex<Vec<Stream>>> = PerDevice::new();
        let spare = SPARE.get_or_init(self, ForkSafeMutex::default);
        let stream = spare.with(Vec::pop).map_or_else(|| Stream::new(self), Ok)?;
        let outcome = work(&stream);
        spare.with(|spare| spare.push(stream));
        outcome
    }

    /// Blocks until all work on the device is complete, and notes that on the timeline.
    pub(super) fn drain_streams(self) -> Result<()> {
        let Some(gpu) = self.gpu() else { return Ok(()) };
        let timeline = Timeline::of(self);
        let now = timeline.now.load(Ordering::Acquire);
        gpu.synchronize()?;
        timeline.completed.fetch_max(now, Ordering::AcqRel);
        Ok(())
    }
}

impl Stream {
    /// A new stream, whose work can overlap that of the others.
    pub fn new(device: Device) -> Result<Self> {
        Ok(match device.gpu() {
            Some(gpu) => Self::from_handle(device, RawStream::create(gpu)?.handle, Owner::Ours),
            None => Self::from_handle(device, 0, Owner::Driver),
        })
    }

    /// Wraps another library's stream. The handles 0, 1 and 2 all give the legacy default stream,
    /// which synchronises with CUDA's per-thread default streams in both directions. On `cpu` and
    /// `sim` every handle gives the default stream.
    ///
    /// Arrays and cached memory remember the streams that used them, so `owner` can be dropped long
    /// after the last clone of the result, and on any thread. Make it the other library's stream, or
    /// an `Arc` of that.
    ///
    /// # Safety
    /// `handle` must be a `CUstream` of the device's primary context until `owner` is dropped.
    pub unsafe fn borrowed(
        device: Device,
        handle: usize,
        owner: impl Send + Sync + 'static,
    ) -> Self {
        if handle <= 2 || device.gpu().is_none() {
            return device.default_stream();
        }
        Self::from_handle(device, handle, Owner::Other(Box::new(owner)))
    }

    fn from_handle(device: Device, handle: usize, owner: Owner) -> Self {
        Self { queue: Arc::new(Queue::new(device, handle, owner)), allocator: None }
    }

    /// The same queue, but the arrays that are created on it, temporary ones too, come from
    /// `allocator`.
    #[doc(hidden)]
    pub fn with_allocator(&self, allocator: impl Allocator + 'static) -> Self {
        Self { queue: self.queue.clone(), allocator: Some(Arc::new(allocator)) }
    }

    pub(crate) fn allocator(&self) -> Option<&dyn Allocator> {
        self.allocator.as_deref()
    }

    /// A handle that may be stored. One with an allocator may not, because the allocator can keep
    /// other arrays alive.
    pub(crate) fn without_allocator(&self) -> Self {
        Self { queue: self.queue.clone(), allocator: None }
    }

    /// The same `CUstream`, but launches go to `recorder` until that is taken out again.
    pub(super) fn recording_into(&self, recorder: Recorder) -> Self {
        let owner = Owner::Other(Box::new(self.clone()));
        let mut queue = Queue::new(self.device(), self.handle(), owner);
        queue.recorder = Some(Mutex::new(Some(recorder)));
        Self { queue: Arc::new(queue), allocator: None }
    }

    /// Calls `action` with the recorder, or returns `None` if the stream is not recording.
    pub(super) fn with_recorder<R>(&self, action: impl FnOnce(&mut dyn Any) -> R) -> Option<R> {
        lock(self.queue.recorder.as_ref()?).as_deref_mut().map(|recorder| action(recorder))
    }

    /// Ends the recording, if there is one.
    pub(super) fn take_recorder(&self) -> Option<Recorder> {
        lock(self.queue.recorder.as_ref()?).take()
    }

    /// Whether work on it is recorded for a [`Graph`](crate::Graph), rather than run.
    pub fn is_recording(&self) -> bool {
        self.with_recorder(|_| ()).is_some()
    }

    /// Whether another library is capturing it into a CUDA graph. A wait or a query would then
    /// invalidate the capture.
    pub(crate) fn is_captured(&self) -> bool {
        self.raw().is_some_and(RawStream::is_captured)
    }

    /// Whether its work goes into a graph, ours or another library's. Such work cannot copy from or
    /// to the host, because a replay would not repeat the copy.
    pub(crate) fn is_in_graph(&self) -> bool {
        self.is_recording() || self.is_captured()
    }

    /// The device that it belongs to.
    pub fn device(&self) -> Device {
        self.queue.device
    }

    /// The `CUstream`, which is also a `cudaStream_t`. It belongs to the device's primary context, and
    /// is valid while this stream lives. It is 0 for the default stream, and on `cpu` and `sim`.
    pub fn handle(&self) -> usize {
        self.raw().map_or(0, |raw| raw.handle)
    }

    /// Whether all work that was queued so far is complete.
    pub fn is_idle(&self) -> Result<bool> {
        self.observe(RawStream::is_idle)
    }

    /// Blocks until all work that was queued so far is complete, and notes that on the timeline.
    pub(super) fn drain_queue(&self) -> Result<()> {
        self.observe(|raw| raw.synchronize().map(|()| true)).map(drop)
    }

    fn observe(&self, is_done: impl FnOnce(RawStream) -> Result<bool>) -> Result<bool> {
        let Some(raw) = self.raw() else { return Ok(true) };
        let now = self.queue.timeline.now.load(Ordering::Acquire);
        let done = is_done(raw)?;
        if done {
            self.queue.completed.fetch_max(now, Ordering::AcqRel);
        }
        Ok(done)
    }

    /// Makes later work on this stream wait for all that `other` has queued so far. Unlike
    /// [`wait_for`](Self::wait_for), it does not make a panic on `other` an error of this stream.
    pub(crate) fn order_after(&self, other: &Self) -> Result<()> {
        match (self.raw(), other.raw()) {
            (Some(this), Some(that)) if self != other => this.wait(&that.record()?),
            _ => Ok(()),
        }
    }

    /// The position after all work that was queued so far.
    pub(crate) fn position(&self) -> StreamPosition {
        let tick = self.queue.timeline.now.fetch_add(1, Ordering::AcqRel) + 1;
        StreamPosition { stream: self.without_allocator(), tick }
    }

    /// The launches on other streams that its work depends on.
    pub(crate) fn lineage(&self) -> &Lineage {
        &self.queue.lineage
    }

    /// The driver's stream, or `None` on `cpu` and `sim`.
    pub(crate) fn raw(&self) -> Option<RawStream> {
        self.queue.raw
    }
}

impl Queue {
    fn new(device: Device, handle: usize, owner: Owner) -> Self {
        Self {
            device,
            raw: device.gpu().map(|gpu| RawStream { gpu, handle }),
            owner,
            timeline: Timeline::of(device),
            completed: AtomicU64::new(0),
            recorder: None,
            lineage: Lineage::default(),
        }
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        if let (Owner::Ours, Some(raw)) = (&self.owner, self.raw) {
            // SAFETY: `Owner::Ours` means that `RawStream::create` made it, and the last `Stream` that
            // could use it is gone.
            unsafe { raw.destroy() }
        }
    }
}

/// Remembers which stream a locked value holds, so that it can be recognised without the lock.
///
/// It compares addresses, so it must be set under that lock and before the earlier stream is dropped.
/// Two wrappers of one `CUstream` differ, which only sends their caller to the lock.
#[derive(Default)]
pub(crate) struct StreamHint(AtomicUsize);

impl StreamHint {
    pub fn set(&self, stream: Option<&Stream>) {
        self.0.store(stream.map_or(0, Self::address), Ordering::Release);
    }

    pub fn is_set(&self) -> bool {
        self.0.load(Ordering::Acquire) != 0
    }

    pub fn is(&self, stream: &Stream) -> bool {
        self.0.load(Ordering::Acquire) == Self::address(stream)
    }

    fn address(stream: &Stream) -> usize {
        Arc::as_ptr(&stream.queue).addr()
    }
}

impl PartialEq for Stream {
    fn eq(&self, other: &Self) -> bool {
        (self.device(), self.handle()) == (other.device(), other.handle())
    }
}

impl Eq for Stream {}

impl std::fmt::Debug for Stream {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Stream({}, {:#x})", self.device(), self.handle())
    }
}
