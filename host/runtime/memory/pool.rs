//! A caching allocator that respects stream order.
//!
//! The driver's allocation is slow, and its release waits for the GPU. So a released block is
//! kept, with the record of the work that may still use it. The same stream can have it again at
//! once, and another when that work is done.

use std::collections::BTreeMap;

use once_cell::race::OnceBox;

use super::sharing::CapturedGraphs;
use super::{Usage, system};
use crate::base::fork::ForkSafeMutex;
use crate::base::{Device, DeviceKind, Error, Result};
use crate::runtime::stream::Stream;

/// Sizes are rounded up to this.
const GRAIN: usize = 512;
/// The cache may grow to the most that was ever in use, or to this if that is more.
const SMALL_CACHE: usize = 64 << 20;
/// Exported blocks become usable by a wait for the whole GPU, once this many bytes or blocks have
/// gathered.
const QUARANTINE: (usize, usize) = (64 << 20, 256);

static FREE_OTHER_CACHES: OnceBox<fn(Device) -> Result<()>> = OnceBox::new();

/// Has `free_other_caches` called when a GPU is full, before a last try. It should make other
/// libraries give back the memory that they cache. Only the first such function counts.
pub fn on_out_of_memory(free_other_caches: fn(Device) -> Result<()>) {
    let _ = FREE_OTHER_CACHES.set(Box::new(free_other_caches));
}

/// What [`Device::memory_info`] reports, in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct MemoryInfo {
    /// Held by live arrays that this library allocated.
    pub used: usize,
    /// Kept for later arrays.
    pub cached: usize,
    /// What the device has left, for any program.
    pub free: usize,
    /// What the device has in all.
    pub total: usize,
    /// `FERROKERN_MEMORY_LIMIT`, which `used + cached` never passes.
    pub limit: Option<usize>,
}

/// Sorted by size, so that the best fit comes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Block {
    bytes: usize,
    pub address: usize,
}

pub struct Pool {
    limit: Option<usize>,
    books: ForkSafeMutex<Books>,
}

#[derive(Default)]
struct Books {
    reusable: BTreeMap<Block, Usage>,
    /// Blocks that another library had, and may have left work on.
    quarantined: Vec<Block>,
    /// Blocks that only other libraries' CUDA graphs still use. They count as used.
    captured: Vec<(Block, CapturedGraphs)>,
    used: usize,
    peak: usize,
    /// The bytes of both kinds of idle block.
    cached: usize,
}

impl Books {
    fn take(&mut self, stream: &Stream, bytes: usize) -> Option<(Block, Usage)> {
        let is_ready = |usage: &Usage| {
            usage
                .pending()
                .all(|mark| mark.stream == *stream || mark.stream.is_idle().unwrap_or(false))
        };
        let fits = self.reusable.range(Block { bytes, address: 0 }..);
        let mut fits = fits.take_while(|(block, _)| block.bytes - bytes <= bytes / 4);
        let block = *fits.find(|(_, usage)| is_ready(usage))?.0;
        self.cached -= block.bytes;
        self.add_used(block.bytes);
        self.reusable.remove_entry(&block)
    }

    fn add_used(&mut self, bytes: usize) {
        self.used += bytes;
        self.peak = self.peak.max(self.used);
    }

    /// Moves the blocks whose graphs are all gone to the quarantine.
    fn collect_captured(&mut self) {
        let is_free = |(_, graphs): &mut (Block, CapturedGraphs)| {
            graphs.iter().all(|graph| graph.strong_count() == 0)
        };
        for (block, _) in self.captured.extract_if(.., is_free) {
            self.used -= block.bytes;
            self.cached += block.bytes;
            self.quarantined.push(block);
        }
    }

    fn quarantine_is_full(&self) -> bool {
        let bytes: usize = self.quarantined.iter().map(|block| block.bytes).sum();
        bytes >= QUARANTINE.0 || self.quarantined.len() >= QUARANTINE.1
    }
}

impl Pool {
    pub fn new(limit: Option<usize>) -> Self {
        Self { limit, books: ForkSafeMutex::default() }
    }

    pub fn limit(&self) -> Option<usize> {
        self.limit
    }

    /// A block of at least `bytes`, which is not zero, and the work that may still use it.
    pub fn allocate(&self, stream: &Stream, bytes: usize) -> Result<(Block, Usage)> {
        let (device, rounded) = (stream.device(), bytes.next_multiple_of(GRAIN));
        let take = || self.books.with(|books| books.take(stream, rounded));
        let mut found = take();
        let is_full = |books: &mut Books| {
            books.collect_captured();
            books.quarantine_is_full()
        };
        // Ending the quarantine waits for the GPU, which would spoil a graph that is being captured.
        if found.is_none() && self.books.with(is_full) && !stream.is_captured() {
            self.end_quarantine(device)?;
            found = take();
        }
        let (block, usage) = match found {
            Some(found) => found,
            None => (
                self.grow(device, rounded)?.ok_or_else(|| self.refusal(device, bytes))?,
                Usage::default(),
            ),
        };
        if device.kind() == DeviceKind::Sim {
            // SAFETY: the block is host memory, and ours alone. As floats these bytes are NaN, so
            // an element that no kernel wrote shows.
            unsafe { (block.address as *mut u8).write_bytes(0xff, block.bytes) };
        }
        Ok((block, usage))
    }

    /// Takes a block back.
    pub fn release(&self, block: Block, usage: Usage) {
        self.books.with(|books| {
            books.used -= block.bytes;
            books.cached += block.bytes;
            books.reusable.insert(block, usage);
        });
    }

    /// Takes back a block that another library may still have work on, or replay in `graphs`.
    pub fn release_shared(&self, block: Block, graphs: CapturedGraphs) {
        self.books.with(|books| {
            if graphs.is_empty() {
                books.used -= block.bytes;
                books.cached += block.bytes;
                books.quarantined.push(block);
            } else {
                books.captured.push((block, graphs));
            }
        });
    }

    /// Frees every idle block.
    pub fn trim(&self, device: Device) -> Result<()> {
        // Returning a loan can release a block: the lender may have had it from us.
        device.wait()?;
        let (reusable, mut blocks) = self.books.with(|books| {
            books.collect_captured();
            books.cached = 0;
            (std::mem::take(&mut books.reusable), std::mem::take(&mut books.quarantined))
        });
        blocks.extend(reusable.into_keys());
        device.wait()?;
        // SAFETY: no array has these blocks, and all work from when one had is done.
        blocks
            .iter()
            .try_for_each(|block| unsafe { system::free(device, block.address, block.bytes) })
    }

    pub fn info(&self, device: Device) -> Result<MemoryInfo> {
        let (free, total) = system::capacity(device)?;
        let (used, cached) = self.books.with(|books| {
            books.collect_captured();
            (books.used, books.cached)
        });
        Ok(MemoryInfo { used, cached, free, total, limit: self.limit })
    }

    fn end_quarantine(&self, device: Device) -> Result<()> {
        let blocks = self.books.with(|books| std::mem::take(&mut books.quarantined));
        device.wait()?;
        self.books.with(|books| {
            // A trim in the meantime has not seen these blocks, and has zeroed the count.
            books.reusable.extend(blocks.into_iter().map(|block| (block, Usage::default())));
            let idle = books.reusable.keys().chain(&books.quarantined);
            books.cached = idle.map(|block| block.bytes).sum();
        });
        Ok(())
    }

    fn grow(&self, device: Device, bytes: usize) -> Result<Option<Block>> {
        let is_bloated = self.books.with(|books| books.cached > books.peak.max(SMALL_CACHE));
        if !is_bloated && let Some(block) = self.try_grow(device, bytes)? {
            return Ok(Some(block));
        }
        self.trim(device)?;
        let block = self.try_grow(device, bytes)?;
        // Other libraries' caches do not count towards our own limit.
        let is_allowed = |books: &mut Books| {
            self.limit.is_none_or(|most| books.used.saturating_add(bytes) <= most)
        };
        match FREE_OTHER_CACHES.get() {
            Some(free)
                if block.is_none()
                    && device.state().gpu.is_some()
                    && self.books.with(is_allowed) =>
            {
                free(device)?;
                self.try_grow(device, bytes)
            }
            _ => Ok(block),
        }
    }

    fn try_grow(&self, device: Device, bytes: usize) -> Result<Option<Block>> {
        // The bytes are booked first, so that threads cannot pass the limit together.
        let booked = self.books.with(|books| {
            let total = (books.used + books.cached).checked_add(bytes);
            let fits =
                total.is_some_and(|total| total <= self.limit.unwrap_or(isize::MAX as usize));
            books.used += if fits { bytes } else { 0 };
            fits
        });
        if !booked {
            return Ok(None);
        }
        let address = system::allocate(device, bytes);
        self.books.with(|books| {
            books.used -= bytes;
            if let Ok(Some(_)) = address {
                books.add_used(bytes);
            }
        });
        Ok(address?.map(|address| Block { bytes, address }))
    }

    #[cold]
    fn refusal(&self, device: Device, bytes: usize) -> Error {
        let reason = match self.info(device) {
            Ok(MemoryInfo { used, limit: Some(limit), .. })
                if used.saturating_add(bytes) + GRAIN > limit =>
            {
                format!("arrays hold {used} bytes, and FERROKERN_MEMORY_LIMIT is {limit}")
            }
            Ok(MemoryInfo { used, free, total, .. }) => {
                format!("arrays hold {used} bytes, and {free} of the device's {total} are free")
            }
            Err(error) => return error,
        };
        Error::OutOfMemory { device, bytes, reason }
    }
}
