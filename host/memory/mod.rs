//! Who owns an array's bytes, and when they may be used again.

mod allocator;
mod loans;
mod pinned;
mod pool;
mod sharing;
mod system;
mod usage;

use std::any::Any;
use std::sync::Mutex;

pub use allocator::Allocator;
pub use loans::Loans;
pub use pinned::Ring;
use pool::Block;
pub use pool::{MemoryInfo, Pool, on_out_of_memory};
use sharing::{Sharing, follow};
pub use usage::Access;
use usage::{Streams, Usage};

use crate::fork::lock;
use crate::panics::Lineage;
use crate::stream::Mark;
use crate::{Device, Result, Stream};

/// Whatever keeps borrowed memory alive.
pub type Owner = Box<dyn Any + Send + Sync>;

/// The bytes behind an array and all of its views.
pub struct Storage {
    pub device: Device,
    origin: Origin,
    usage: Mutex<Usage>,
    pub sharing: Sharing,
    pub lineage: Lineage,
}

pub enum Origin {
    /// No bytes.
    Empty,
    Pool(Block),
    /// Ordinary host memory, which any device may take a copy of.
    Host(#[expect(dead_code, reason = "only keeps the memory alive")] Owner),
    /// Another library's array.
    Borrowed {
        owner: Owner,
        bytes: usize,
        /// The stream on which that library uses it. Our work is ordered with it both ways.
        home: Option<Stream>,
        /// Whether the owner must be kept until our work on the memory is done.
        hold: bool,
    },
}

impl Storage {
    /// New memory, and its address.
    pub fn allocate(stream: &Stream, bytes: usize) -> Result<(Self, usize)> {
        let device = stream.device();
        if bytes == 0 {
            return Ok((Self::new(device, Origin::Empty), 0));
        }
        if let Some(allocator) = stream.allocator() {
            let (address, owner) = allocator.allocate(stream, bytes)?;
            let home = Some(stream.without_allocator());
            let origin = Origin::Borrowed { owner, bytes, home, hold: false };
            return Ok((Self::new(device, origin), address));
        }
        let (block, usage) = device.0.pool.allocate(stream, bytes)?;
        let (address, mut storage) = (block.address, Self::new(device, Origin::Pool(block)));
        // The block's last owner may have work in flight, which the new one's must follow.
        storage.usage = Mutex::new(usage);
        Ok((storage, address))
    }

    pub fn new(device: Device, origin: Origin) -> Self {
        let (usage, sharing, lineage) = Default::default();
        Self { device, origin, usage, sharing, lineage }
    }

    pub fn is_borrowed(&self) -> bool {
        matches!(self.origin, Origin::Host(_) | Origin::Borrowed { .. })
    }

    /// Whether another library can read it without our knowing.
    pub fn is_exposed(&self) -> bool {
        self.is_borrowed() || self.sharing.is_shared()
    }

    pub fn is_host(&self) -> bool {
        matches!(self.origin, Origin::Host(_))
    }

    pub fn home(&self) -> Option<&Stream> {
        match &self.origin {
            Origin::Borrowed { home, .. } => home.as_ref(),
            _ => None,
        }
    }

    pub fn owner(&self) -> Option<&Owner> {
        match &self.origin {
            Origin::Borrowed { owner, .. } => Some(owner),
            _ => None,
        }
    }

    /// Keeps our own memory for the CUDA graph that is being captured on `stream`, if there is one.
    pub fn note_capture(&self, stream: &Stream) -> Result<()> {
        match self.origin {
            Origin::Pool(_) => self.sharing.note_capture(stream),
            _ => Ok(()),
        }
    }

    /// The stream that the memory was exported for, unless that is `stream` or its home.
    fn consumer_beside(&self, stream: &Stream) -> Option<Stream> {
        self.sharing.consumer_beside(stream).filter(|consumer| Some(consumer) != self.home())
    }

    /// The streams that an access from `stream` must follow.
    pub fn blockers(&self, stream: Option<&Stream>, access: Access) -> Streams {
        let mut streams = match self.device.0.gpu {
            Some(_) => lock(&self.usage).blockers(stream, access),
            None => Streams::new(),
        };
        if let Some(home) = self.home().filter(|&home| Some(home) != stream) {
            streams.push(home.clone());
        }
        let consumer = stream.and_then(|stream| self.consumer_beside(stream));
        streams.extend(consumer.filter(|consumer| !streams.contains(consumer)));
        streams
    }

    fn record(&self, mark: &Mark, access: Access) -> Result<()> {
        // Dropping a mark can drop another library's stream, which must not happen under a lock.
        let superseded = lock(&self.usage).record(mark, access);
        drop(superseded);
        if let Some(consumer) = self.consumer_beside(&mark.stream) {
            consumer.order_after(&mark.stream)?;
        }
        self.home().map_or(Ok(()), |home| home.order_after(&mark.stream))
    }
}

/// Runs `submit`, which queues work on `stream`, in order with all other work on these storages.
/// Under `FERROKERN_DEBUG` it then waits, so that an error comes from the call that caused it.
pub fn ordered<'a>(
    stream: &Stream,
    uses: impl Iterator<Item = (&'a Storage, Access)> + Clone,
    submit: impl FnOnce() -> Result<()>,
) -> Result<()> {
    if stream.raw().is_none() {
        return submit();
    }
    let state = stream.device().0;
    state.panics.inherit(stream, uses.clone())?;
    for (storage, access) in uses.clone() {
        storage
            .blockers(Some(stream), access)
            .iter()
            .try_for_each(|other| follow(stream, other))?;
    }
    let mut outcome = submit();
    let mark = stream.mark();
    let is_captured = stream.is_captured();
    for (storage, access) in uses {
        outcome = outcome.and(storage.record(&mark, access));
        if is_captured {
            outcome = outcome.and(storage.note_capture(stream));
        }
    }
    if state.is_debugging && outcome.is_ok() && !is_captured {
        return stream.finish_own(None);
    }
    if state.loans.are_due() && !is_captured {
        state.loans.return_finished();
    }
    outcome
}

/// This never waits and makes no call that could disturb a stream capture: it only queues.
impl Drop for Storage {
    fn drop(&mut self) {
        let usage = std::mem::take(&mut *lock(&self.usage));
        match std::mem::replace(&mut self.origin, Origin::Empty) {
            Origin::Pool(block) => {
                let pool = &self.device.0.pool;
                match self.device.0.gpu.is_some() && self.sharing.is_shared() {
                    true => pool.release_shared(block, self.sharing.take_graphs()),
                    false => pool.release(block, usage),
                }
            }
            Origin::Borrowed { owner, bytes, hold: true, .. } => {
                self.device.0.loans.return_after(usage, owner, bytes);
            }
            _ => {}
        }
    }
}
