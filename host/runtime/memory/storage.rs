//! The allocation behind an array and all of its views.

use std::sync::{Mutex, PoisonError};

use super::deferred::{DeferredDrops, Owner};
use super::pool::{Block, Pool};
use super::sharing::Sharing;
use super::usage::{Access, Streams, Usage};
use crate::base::fork::lock;
use crate::base::{Device, Result};
use crate::runtime::lineage::Lineage;
use crate::runtime::stream::{Stream, StreamHint, StreamPosition};

/// The bytes behind an array and all of its views.
pub struct Storage {
    pub device: Device,
    origin: Origin,
    usage: Mutex<Usage>,
    /// The only stream in `usage`. More work on that stream has nothing to wait for.
    only_stream: StreamHint,
    pub sharing: Sharing,
    pub lineage: Lineage,
}

pub enum Origin {
    /// An array without elements, which has no memory.
    Empty,
    Pool(Block),
    /// Host memory that is not ours. An operation on any device accepts it, and copies it as
    /// needed.
    Host(#[expect(dead_code, reason = "only keeps the memory alive")] Owner),
    /// Another library's array.
    Borrowed {
        owner: Owner,
        bytes: usize,
        /// The stream on which that library uses it. Our work waits for that stream, and that
        /// stream for our work.
        producer: Option<Stream>,
        /// Whether the owner must be kept until our work on the memory is done.
        defer_drop: bool,
    },
}

impl Storage {
    /// Allocates from the stream's allocator, or else from the device's pool. Returns the address
    /// too.
    pub fn allocate(stream: &Stream, bytes: usize) -> Result<(Self, usize)> {
        let device = stream.device();
        if bytes == 0 {
            return Ok((Self::new(device, Origin::Empty), 0));
        }
        if let Some(allocator) = stream.allocator() {
            let (address, owner) = allocator.allocate(stream, bytes)?;
            let producer = Some(stream.without_allocator());
            let origin = Origin::Borrowed { owner, bytes, producer, defer_drop: false };
            return Ok((Self::new(device, origin), address));
        }
        let (block, usage) = Pool::of(device).allocate(stream, bytes)?;
        let address = block.address;
        let mut storage = Self::new(device, Origin::Pool(block));
        // The block's last owner may have work in flight, which the new one's must follow.
        storage.usage = Mutex::new(usage);
        Ok((storage, address))
    }

    #[inline]
    pub fn new(device: Device, origin: Origin) -> Self {
        let (usage, only_stream, sharing, lineage) = Default::default();
        Self { device, origin, usage, only_stream, sharing, lineage }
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

    pub fn producer(&self) -> Option<&Stream> {
        match &self.origin {
            Origin::Borrowed { producer, .. } => producer.as_ref(),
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

    /// The stream that the memory was exported for, unless that is `stream` or its producer.
    #[inline]
    fn consumer_beside(&self, stream: &Stream) -> Option<Stream> {
        self.sharing.consumer_beside(stream).filter(|consumer| Some(consumer) != self.producer())
    }

    /// Whether work on `stream` can be left out of `usage`. The producer's stream waits for all our
    /// work on the memory, and all that work waits for it, so only a deferred drop has to know.
    #[inline]
    fn needs_no_tracking(&self, stream: &Stream) -> bool {
        matches!(
            &self.origin,
            Origin::Borrowed { producer: Some(producer), defer_drop: false, .. } if producer == stream
        )
    }

    /// The streams that an access from `stream` must wait for. With no `stream`, the access is from
    /// the host.
    #[inline]
    pub fn blockers(&self, stream: Option<&Stream>, access: Access) -> Streams {
        let is_alone = stream
            .is_some_and(|stream| self.only_stream.is(stream) || self.needs_no_tracking(stream));
        let mut streams = match is_alone || self.device.gpu().is_none() {
            true => Streams::new(),
            false => lock(&self.usage).blockers(stream, access),
        };
        if let Some(producer) = self.producer().filter(|&producer| Some(producer) != stream) {
            streams.push(producer.clone());
        }
        let consumer = stream.and_then(|stream| self.consumer_beside(stream));
        if let Some(consumer) = consumer.filter(|consumer| !streams.contains(consumer)) {
            streams.push(consumer);
        }
        streams
    }

    /// Notes an access that was just queued, and orders the other libraries' streams after it.
    pub fn record(&self, position: &StreamPosition, access: Access) -> Result<()> {
        // Dropping a position can drop another library's stream, which must not happen under a lock.
        let superseded = (!self.needs_no_tracking(&position.stream)).then(|| {
            let mut usage = lock(&self.usage);
            let superseded = usage.record(position, access);
            self.only_stream.set(usage.only_stream());
            superseded
        });
        drop(superseded);
        if let Some(consumer) = self.consumer_beside(&position.stream) {
            consumer.order_after(&position.stream)?;
        }
        self.producer().map_or(Ok(()), |producer| producer.order_after(&position.stream))
    }
}

/// Dropping never waits, and makes no driver call that could invalidate a stream capture.
impl Drop for Storage {
    fn drop(&mut self) {
        let usage = std::mem::take(self.usage.get_mut().unwrap_or_else(PoisonError::into_inner));
        match std::mem::replace(&mut self.origin, Origin::Empty) {
            Origin::Pool(block) => {
                let pool = Pool::of(self.device);
                match self.device.gpu().is_some() && self.sharing.is_shared() {
                    true => pool.release_shared(block, self.sharing.take_graphs()),
                    false => pool.release(block, usage),
                }
            }
            Origin::Borrowed { owner, bytes, defer_drop: true, .. } => {
                DeferredDrops::of(self.device).drop_after(usage, owner, bytes);
            }
            _ => {}
        }
    }
}
