//! Orders work by the memory that it uses, and waits for work in a way that reports its panics.

use super::memory::{Access, DeferredDrops, Storage, order_unless_captured};
use super::panics::{PanicTracker, Scope};
use super::stream::Stream;
use crate::base::{Device, Result};

/// Calls `submit`, which queues work on `stream`, and orders that work after all earlier conflicting
/// uses of these storages. Their memory is not reused until the work is complete.
///
/// Under `FERROKERN_DEBUG` it then waits, so that an error comes from the call that caused it.
pub fn ordered<'a>(
    stream: &Stream,
    uses: impl Iterator<Item = (&'a Storage, Access)> + Clone,
    submit: impl FnOnce() -> Result<()>,
) -> Result<()> {
    if stream.raw().is_none() {
        return submit();
    }
    let device = stream.device();
    PanicTracker::of(device).inherit(stream, uses.clone())?;
    for (storage, access) in uses.clone() {
        let blockers = storage.blockers(Some(stream), access);
        blockers.iter().try_for_each(|other| order_unless_captured(stream, other))?;
    }
    let mut outcome = submit();
    let position = stream.position();
    let is_captured = stream.is_captured();
    for (storage, access) in uses {
        outcome = outcome.and(storage.record(&position, access));
        if is_captured {
            outcome = outcome.and(storage.note_capture(stream));
        }
    }
    if device.is_debugging() && outcome.is_ok() && !is_captured {
        return stream.finish_own(None);
    }
    let deferred = DeferredDrops::of(device);
    if deferred.are_due() && !is_captured {
        deferred.drop_finished();
    }
    outcome
}

impl Device {
    /// Waits for all work on the device, from every stream and library. A panic in that work is the
    /// error, unless another wait has returned it.
    pub fn synchronize(self) -> Result<()> {
        PanicTracker::of(self).wait(Scope::Device(self), || self.wait_ignoring_panics())
    }
}

impl Stream {
    /// Waits for all work that was queued so far. A panic in that work, or in work that it depends
    /// on, is the error, unless another wait has returned it.
    pub fn synchronize(&self) -> Result<()> {
        PanicTracker::of(self.device()).wait(Scope::Stream(self), || self.wait_ignoring_panics())
    }

    /// Like [`synchronize`](Self::synchronize), but a panic in another thread's launch is left for
    /// that thread, unless the contents of `storage` depend on the launch.
    pub(crate) fn finish_own(&self, storage: Option<&Storage>) -> Result<()> {
        let scope = Scope::Own(self, storage);
        PanicTracker::of(self.device()).wait(scope, || self.wait_ignoring_panics())
    }

    /// Makes later work on this stream wait until all that `other` has queued so far is complete.
    /// The calling thread does not wait.
    pub fn wait_for(&self, other: &Self) -> Result<()> {
        PanicTracker::of(self.device()).follow(self, other);
        self.order_after(other)
    }
}
