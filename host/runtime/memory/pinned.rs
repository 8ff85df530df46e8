//! Copies pageable host memory to and from a GPU, through a ring of pinned staging buffers.
//!
//! DMA reaches only pinned memory. The driver stages pageable memory on one thread, at an eighth of
//! the link's speed, and pinning the user's array would be slower still. Here several threads each
//! fill or drain one slot of the ring while DMA transfers the others.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::base::fork::{ForkSafeMutex, lock};
use crate::base::{Device, PerDevice, Result, threads};
use crate::driver::{Event, RawStream};

/// Slots are pinned as they are needed, and kept: at most 64 MiB for each GPU.
const MAX_SLOTS: usize = 32;

struct Slot {
    address: usize,
    /// It completes with the last copy that reads the slot.
    busy_until: Option<Event>,
}

/// The staging buffers of one GPU.
#[derive(Default)]
pub struct StagingBuffers {
    /// The slots that no thread is using, with the one that has been idle longest first.
    idle: ForkSafeMutex<VecDeque<Slot>>,
    count: AtomicUsize,
}

impl StagingBuffers {
    pub const SLOT_BYTES: usize = 2 << 20;
    /// More threads than this add nothing to the host's memory bandwidth.
    pub const MAX_THREADS: usize = 16;
    /// The driver stages a smaller copy just as fast.
    pub const MIN_BYTES: usize = Self::SLOT_BYTES / 4;

    pub fn of(device: Device) -> &'static Self {
        static ALL: PerDevice<StagingBuffers> = PerDevice::new();
        ALL.get_or_init(device, Self::default)
    }

    /// Queues a copy to the GPU. The host's memory has been read when this returns.
    ///
    /// # Safety
    /// `source` must be valid for `bytes`, and `target` until the stream has done the copy.
    pub unsafe fn upload(
        &self,
        stream: RawStream,
        source: usize,
        target: usize,
        bytes: usize,
    ) -> Result<()> {
        self.in_parts(stream, bytes, |part, slot| {
            let (source, target) = ((source + part.start) as *const u8, target + part.start);
            // SAFETY: the caller guarantees both ranges, and `part` lies inside them and fits a
            // slot. The event keeps the slot from being reused until the GPU has read it.
            unsafe {
                let Some(slot) = slot else { return stream.upload(source, target, part.len()) };
                source.copy_to_nonoverlapping(slot.address as *mut u8, part.len());
                stream.upload(slot.address as *const u8, target, part.len())?;
                slot.busy_until = Some(stream.record()?);
            }
            Ok(())
        })
    }

    /// Copies from the GPU, and waits for that.
    ///
    /// # Safety
    /// Both ranges must be valid for `bytes`.
    pub unsafe fn download(
        &self,
        stream: RawStream,
        source: usize,
        target: usize,
        bytes: usize,
    ) -> Result<()> {
        // Without this wait, every thread would occupy a slot for as long as earlier kernels run.
        stream.synchronize()?;
        self.in_parts(stream, bytes, |part, slot| {
            let (source, target) = (source + part.start, (target + part.start) as *mut u8);
            // SAFETY: the caller guarantees both ranges, and `part` lies inside them and fits a
            // slot. The slot is read only after the wait for the copy that fills it.
            unsafe {
                let Some(slot) = slot else { return stream.download(source, target, part.len()) };
                stream.download(source, slot.address as *mut u8, part.len())?;
                stream.record()?.synchronize()?;
                target.copy_from_nonoverlapping(slot.address as *const u8, part.len());
            }
            Ok(())
        })
    }

    /// Calls `copy` from several threads, with parts that together cover `0..bytes`. Where it gets
    /// no slot, it must leave the staging to the driver.
    fn in_parts(
        &self,
        stream: RawStream,
        bytes: usize,
        copy: impl Fn(Range<usize>, Option<&mut Slot>) -> Result<()> + Sync,
    ) -> Result<()> {
        let next = AtomicUsize::new(0);
        let outcome = Mutex::new(Ok(()));
        let work = || loop {
            let start = next.fetch_add(Self::SLOT_BYTES, Ordering::Relaxed);
            if start >= bytes {
                return Ok(());
            }
            let mut slot = self.take(stream)?;
            let copied = copy(start..bytes.min(start + Self::SLOT_BYTES), slot.as_mut());
            self.idle.with(|idle| idle.extend(slot));
            copied?;
        };
        threads::share_out(
            bytes.div_ceil(Self::SLOT_BYTES).min(Self::MAX_THREADS),
            Self::SLOT_BYTES,
            &|_| {
                if let Err(error) = work() {
                    *lock(&outcome) = Err(error);
                }
            },
        );
        lock(&outcome).clone()
    }

    /// A slot that no copy uses, unless other threads have them all or nothing can be pinned.
    fn take(&self, stream: RawStream) -> Result<Option<Slot>> {
        let oldest = self.idle.with(VecDeque::pop_front);
        let is_free = |slot: &Slot| {
            slot.busy_until.as_ref().is_none_or(|event| event.is_done().unwrap_or(false))
        };
        if !oldest.as_ref().is_some_and(is_free)
            && let Some(new) = self.grow(stream)
        {
            self.idle.with(|idle| oldest.into_iter().for_each(|slot| idle.push_front(slot)));
            return Ok(Some(new));
        }
        let Some(mut slot) = oldest else { return Ok(None) };
        slot.busy_until.take().map_or(Ok(()), |event| event.synchronize())?;
        Ok(Some(slot))
    }

    fn grow(&self, stream: RawStream) -> Option<Slot> {
        // A failure counts towards the limit too, so that a host that cannot pin memory is not
        // asked again and again.
        let one_more = |count| (count < MAX_SLOTS).then_some(count + 1);
        self.count.fetch_update(Ordering::Relaxed, Ordering::Relaxed, one_more).ok()?;
        stream.gpu.pin(Self::SLOT_BYTES).ok().map(|address| Slot { address, busy_until: None })
    }
}
