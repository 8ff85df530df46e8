//! Queues of work, and how far each is known to have got.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use crate::base::fork::lock;
use crate::base::{Device, Result};
use crate::driver::RawStream;
use crate::runtime::array::DynArray;
use crate::runtime::graph::{Step, Tape};
use crate::runtime::memory::Allocator;
use crate::runtime::panics::{Lineage, Scope};

/// A queue of work on one device. Clones are the same queue.
///
/// Work on one stream runs in order. An array remembers the streams that use it, so work on it
/// from different streams is ordered too. On `cpu` and `sim`, work is done before a call returns.
#[derive(Clone)]
pub struct Stream(Arc<Queue>, Option<Arc<dyn Allocator>>);

struct Queue {
    device: Device,
    handle: usize,
    owner: Owner,
    /// The last tick of the device's timeline that this stream is known to have passed.
    passed: AtomicU64,
    /// Only a recording stream has the place, and only until its recording is over a tape in it.
    tape: Option<Mutex<Option<Tape>>>,
    lineage: Lineage,
}

enum Owner {
    Driver,
    Ours,
    Other(#[expect(dead_code, reason = "only keeps the stream alive")] Box<dyn Send + Sync>),
}

/// Numbers a device's submissions, so that finished work can be known without asking the driver.
#[derive(Default)]
pub(crate) struct Timeline {
    now: AtomicU64,
    passed_by_all: AtomicU64,
}

impl Timeline {
    fn now(&self) -> u64 {
        self.now.load(Ordering::Acquire)
    }

    /// `wait` must return only when all work submitted before it is done.
    pub fn wait_for_all(&self, wait: impl FnOnce() -> Result<()>) -> Result<()> {
        let now = self.now();
        wait()?;
        self.passed_by_all.fetch_max(now, Ordering::AcqRel);
        Ok(())
    }
}

/// A point in a stream.
#[derive(Clone)]
pub(crate) struct Mark {
    pub stream: Stream,
    tick: u64,
}

impl Mark {
    /// Whether the stream is known to have got this far.
    pub fn is_passed(&self) -> bool {
        self.tick <= self.stream.0.passed.load(Ordering::Acquire) || self.is_passed_by_all()
    }

    /// Whether every stream is known to have done what it had at this point.
    fn is_passed_by_all(&self) -> bool {
        self.tick <= self.stream.device().state().timeline.passed_by_all.load(Ordering::Acquire)
    }
}

impl Stream {
    /// A new stream, which runs beside the others.
    pub fn new(device: Device) -> Result<Self> {
        Ok(match device.state().gpu {
            Some(gpu) => Self::with(device, RawStream::create(gpu)?.handle, Owner::Ours),
            None => Self::default_of(device),
        })
    }

    /// Another library's stream. Handles 0, 1 and 2 give the default stream, which waits for the
    /// per-thread ones and is waited for by them.
    ///
    /// # Safety
    /// `handle` must be a `CUstream` of the device's primary context for as long as `owner` lives.
    pub unsafe fn borrowed(
        device: Device,
        handle: usize,
        owner: impl Send + Sync + 'static,
    ) -> Self {
        if handle <= 2 || device.state().gpu.is_none() {
            return device.default_stream();
        }
        Self::with(device, handle, Owner::Other(Box::new(owner)))
    }

    pub(crate) fn default_of(device: Device) -> Self {
        Self::with(device, 0, Owner::Driver)
    }

    fn with(device: Device, handle: usize, owner: Owner) -> Self {
        Self(Arc::new(Queue::new(device, handle, owner)), None)
    }

    /// The same queue, but the arrays that are made on it, temporary ones too, come from
    /// `allocator`.
    #[doc(hidden)]
    pub fn with_allocator(&self, allocator: impl Allocator + 'static) -> Self {
        Self(self.0.clone(), Some(Arc::new(allocator)))
    }

    pub(crate) fn allocator(&self) -> Option<&dyn Allocator> {
        self.1.as_deref()
    }

    /// What may be kept: an allocator can hold on to other arrays.
    pub(crate) fn without_allocator(&self) -> Self {
        Self(self.0.clone(), None)
    }

    /// The same queue, but its launches go to a tape until that is taken.
    pub(crate) fn recording_twin(&self) -> Self {
        let (device, handle, owner) =
            (self.device(), self.handle(), Owner::Other(Box::new(self.clone())));
        let mut queue = Queue::new(device, handle, owner);
        queue.tape = Some(Mutex::new(Some(Tape::default())));
        Self(Arc::new(queue), None)
    }

    pub(crate) fn take_tape(&self) -> Option<Tape> {
        lock(self.0.tape.as_ref()?).take()
    }

    /// Whether work on it is recorded for a [`Graph`](crate::Graph), rather than run.
    pub fn is_recording(&self) -> bool {
        self.0.tape.as_ref().is_some_and(|tape| lock(tape).is_some())
    }

    /// Whether another library has the driver capture it into a CUDA graph. Any wait, or question
    /// about progress, would then spoil that graph.
    pub(crate) fn is_captured(&self) -> bool {
        self.raw().is_some_and(RawStream::is_captured)
    }

    /// Whether its work goes into a graph, ours or another library's. A replay makes no copies.
    pub(crate) fn is_in_graph(&self) -> bool {
        self.is_recording() || self.is_captured()
    }

    /// Puts a step on the tape, and says whether there is one. If not, the caller does the work.
    pub(crate) fn record(
        &self,
        step: impl FnOnce() -> Step,
        reads: &[&DynArray],
        writes: &[&DynArray],
    ) -> bool {
        let Some(tape) = &self.0.tape else { return false };
        lock(tape).as_mut().map(|tape| tape.add(step(), reads, writes)).is_some()
    }

    /// The device that it belongs to.
    pub fn device(&self) -> Device {
        self.0.device
    }

    /// The `CUstream`, which is 0 for the default stream.
    pub fn handle(&self) -> usize {
        self.0.handle
    }

    /// Waits for all work that was queued so far. A panic in that work, or in work that it depends
    /// on, is the error, unless another wait has returned it.
    pub fn synchronize(&self) -> Result<()> {
        self.device().state().panics.wait(Scope::Stream(self), || self.wait())
    }

    /// As [`synchronize`](Self::synchronize), but it leaves other threads' panics to them, unless
    /// the contents of `array` depend on one.
    pub(crate) fn finish_own(&self, array: Option<&DynArray>) -> Result<()> {
        self.device()
            .state()
            .panics
            .wait(Scope::Own(self, array.map(DynArray::storage)), || self.wait())
    }

    /// The wait alone, for callers that could not pass a panic on.
    pub(crate) fn wait(&self) -> Result<()> {
        let outcome = self.observe(|raw| raw.synchronize().map(|()| true)).map(drop);
        self.device().state().loans.return_finished();
        outcome
    }

    /// Whether all work that was queued so far is done.
    pub fn is_idle(&self) -> Result<bool> {
        self.observe(RawStream::is_idle)
    }

    fn observe(&self, is_done: impl FnOnce(RawStream) -> Result<bool>) -> Result<bool> {
        let Some(raw) = self.raw() else { return Ok(true) };
        let now = self.device().state().timeline.now();
        let done = is_done(raw)?;
        if done {
            self.0.passed.fetch_max(now, Ordering::AcqRel);
        }
        Ok(done)
    }

    /// Holds back later work on this stream until all that `other` has queued so far is done.
    /// The caller does not wait.
    pub fn wait_for(&self, other: &Self) -> Result<()> {
        self.device().state().panics.follow(self, other);
        self.order_after(other)
    }

    /// As [`wait_for`](Self::wait_for), where later work need not use the results of `other`'s.
    pub(crate) fn order_after(&self, other: &Self) -> Result<()> {
        match (self.raw(), other.raw()) {
            (Some(this), Some(that)) if self != other => this.wait(&that.record()?),
            _ => Ok(()),
        }
    }

    /// The point after all that was queued so far.
    pub(crate) fn mark(&self) -> Mark {
        let tick = self.device().state().timeline.now.fetch_add(1, Ordering::AcqRel) + 1;
        Mark { stream: self.without_allocator(), tick }
    }

    /// The launches on other streams that its work depends on.
    pub(crate) fn lineage(&self) -> &Lineage {
        &self.0.lineage
    }

    pub(crate) fn raw(&self) -> Option<RawStream> {
        self.0.raw()
    }
}

impl Queue {
    fn new(device: Device, handle: usize, owner: Owner) -> Self {
        let (passed, lineage) = Default::default();
        Self { device, handle, owner, passed, tape: None, lineage }
    }

    fn raw(&self) -> Option<RawStream> {
        self.device.state().gpu.map(|gpu| RawStream { gpu, handle: self.handle })
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        if let (Owner::Ours, Some(raw)) = (&self.owner, self.raw()) {
            // SAFETY: we created it, and this was the last handle.
            unsafe { raw.destroy() }
        }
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
